#include "model/batch.h"

namespace giveway::model {

void Batch::add(int position, int rows, std::span<const std::int32_t> pages, const AdapterSet& adapters) {
  segments_.push_back({this->rows(), rows, position, pages});
  adapters_.push_back(&adapters);
}

Batch Batch::part(int first, int count) const {
  Batch part;
  for (std::size_t i = 0; i < segments_.size(); ++i) {
    const kernels::Segment& segment = segments_[i];
    const int from = std::max(first, segment.row);
    const int to = std::min(first + count, segment.row + segment.rows);
    if (from < to) part.add(segment.position + from - segment.row, to - from, segment.pages, *adapters_[i]);
  }
  return part;
}

void Batch::clear() {
  segments_.clear();
  adapters_.clear();
}

double Batch::keys_seen(int first, int count) const {
  double keys = 0;
  const Batch rows = part(first, count);
  for (const kernels::Segment& segment : rows.segments_)
    keys += segment.rows * (segment.position + (segment.rows + 1) / 2.0);
  return keys;
}

std::size_t Batch::nodes_per_layer() const {
  std::size_t nodes = 96;
  for (const AdapterSet* adapters : adapters_) nodes += 16 + 64 * adapters->size();
  return nodes;
}

}  // namespace giveway::model
