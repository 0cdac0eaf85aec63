#include "infer/kv_pool.h"

#include "model/stages.h"

namespace giveway::infer {
namespace {

using kernels::kPageCells;

/// A snapshot cuts a batch and takes a state's memory, so it must save at least this many tokens.
constexpr int kLeastSnapshotGain = 64;

CacheKey key_of(const Sequence& sequence) {
  CacheKey key;
  for (const model::AdapterUse& use : sequence.adapters) key.emplace_back(use.adapter->digest(), use.scale);
  return key;
}

void copy_cells(kernels::Graph& graph, kernels::Tensor* cells, Page from, Page to) {
  // A GPU copies quantized values only where they are contiguous.
  const std::int64_t heads = ggml_is_quantized(cells->type) ? 1 : cells->ne[2];
  for (std::int64_t head = 0; head < cells->ne[2]; head += heads) {
    const auto view = [&](Page page) {
      return ggml_view_2d(graph.context(), cells, cells->ne[0] * kPageCells, heads, cells->nb[2],
                          head * cells->nb[2] + page * kPageCells * cells->nb[1]);
    };
    graph.copy(view(from), view(to));
  }
}

}  // namespace

KvPool::KvPool(const model::Model& model, int pages, ggml_type type, int states) : model_(model), table_(pages) {
  for (int layer = 0; layer < model.config.layers; ++layer) {
    model::Workspace own(storage_, pages * kPageCells);
    layers_.push_back(model.add_kv(own, layer, type));
  }
  const auto floats = static_cast<std::int64_t>(model.state_floats());
  const kernels::Tensor* memory = floats > 0 ? storage_.on(device::cpu()).add(GGML_TYPE_F32, floats, states) : nullptr;
  storage_.allocate("the KV pool (--cache-mib)", device::Storage::Use::kSparse);
  if (memory) states_ = States(kernels::rows_at(memory).data, floats, states);
}

KvPool::Match KvPool::match(const Sequence& sequence) const {
  if (!sequence.use_cache) return {};
  Match found{table_.find(key_of(sequence), std::span(sequence.tokens).first(sequence.size() - 1))};
  if (states_.empty()) return found;
  const States::Snapshot snapshot = states_.find(key_of(sequence), std::span(sequence.tokens).first(found.tokens));
  found.state = snapshot.state;
  found.shared = std::exchange(found.tokens, snapshot.tokens);
  found.pages.resize(pages_for(found.tokens));
  return found;
}

KvPool::Need KvPool::need(const Sequence& sequence) const {
  const Match found = match(sequence);
  const auto shared = std::span(found.pages).first(found.tokens / kPageCells);
  const auto held = std::ranges::count_if(shared, [&](Page page) { return table_.is_held(page); });
  return {found.tokens, pages_for(sequence.size()) - static_cast<int>(held)};
}

void KvPool::resume(Sequence& sequence, device::Lane& lane) {
  const Match found = match(sequence);
  const bool gains = found.tokens > sequence.filled;
  const std::size_t whole = gains ? found.tokens / kPageCells : 0;
  for (std::size_t i = 0; i < whole; ++i) {
    table_.hold(found.pages[i]);
    if (i < sequence.pages.size()) {
      table_.release(std::exchange(sequence.pages[i], found.pages[i]));
    } else {
      sequence.pages.push_back(found.pages[i]);
    }
  }
  while (lacks_page(sequence)) grow(sequence);
  if (found.shared > sequence.filled) sequence.branches.insert(found.shared);  // Two prompts part there.
  if (!gains) return;
  if (whole < found.pages.size()) copy_page(found.pages[whole], sequence.pages[whole], lane);
  sequence.filled = sequence.last_snapshot = found.tokens;
  sequence.state = found.state;
}

int KvPool::tokens_to_snapshot(const Sequence& sequence) const {
  const auto next =
      sequence.branches.lower_bound(std::max(sequence.filled + 1, sequence.last_snapshot + kLeastSnapshotGain));
  return states_.empty() || next == sequence.branches.end() ? sequence.unread() : *next - sequence.filled;
}

void KvPool::publish(Sequence& sequence) {
  table_.publish(key_of(sequence), std::span(sequence.tokens).first(sequence.filled / kPageCells * kPageCells),
                 sequence.pages);
  if (sequence.state && sequence.branches.contains(sequence.filled)) {
    states_.keep(key_of(sequence), std::span(sequence.tokens).first(sequence.filled), sequence.state);
    sequence.last_snapshot = sequence.filled;
  }
}

void KvPool::release(Sequence& sequence) {
  table_.publish(key_of(sequence), std::span(sequence.tokens).first(sequence.filled), sequence.pages);
  for (; !sequence.pages.empty(); sequence.pages.pop_back()) table_.release(sequence.pages.back());
  if (sequence.state)
    states_.keep(key_of(sequence), std::span(sequence.tokens).first(sequence.filled), std::move(sequence.state));
  sequence.filled = sequence.last_snapshot = 0;
}

void KvPool::copy_page(Page from, Page to, device::Lane& lane) const {
  if (from == to) return;
  for (auto first = layers_.begin(); const auto& [device, count] : model_.layers_by_device()) {
    const std::span layers(std::exchange(first, first + count), count);
    model::run_graph(lane, *device, [&](kernels::Graph& graph) {
      for (const kernels::KvLayer& layer : layers) {
        if (!layer.keys) continue;
        copy_cells(graph, layer.keys, from, to);
        copy_cells(graph, layer.values, from, to);
      }
    });
  }
}

}  // namespace giveway::infer
