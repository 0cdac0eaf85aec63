#include "infer/kv_pool.h"

#include "model/stages.h"

namespace giveway::infer {
namespace {

using kernels::kPageCells;

CacheKey key_of(const Sequence& sequence) {
  CacheKey key;
  for (const model::AdapterUse& use : sequence.adapters) key.emplace_back(use.adapter->serial(), use.scale);
  return key;
}

}  // namespace

KvPool::KvPool(const model::Model& model, int pages)
    : storage_(2 * model.layers.size()), layers_(model.layers.size()), table_(pages) {
  for (kernels::KvLayer& layer : layers_) layer = model.add_kv(storage_, pages);
  storage_.allocate("the KV pool (--cache-mib)", device::Storage::Use::kSparse);
}

PageTable::Match KvPool::match(const Sequence& sequence) const {
  if (!sequence.use_cache) return {};
  return table_.find(key_of(sequence), std::span(sequence.tokens).first(sequence.size() - 1));
}

KvPool::Need KvPool::need(const Sequence& sequence) const {
  const PageTable::Match found = match(sequence);
  const auto shared = std::span(found.pages).first(found.tokens / kPageCells);
  const auto held = std::ranges::count_if(shared, [&](Page page) { return table_.is_held(page); });
  return {found.tokens, pages_for(sequence.size()) - static_cast<int>(held)};
}

void KvPool::resume(Sequence& sequence, device::Lane& lane) {
  const PageTable::Match found = match(sequence);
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
  if (!gains) return;
  if (whole < found.pages.size()) copy_page(found.pages[whole], sequence.pages[whole], lane);
  sequence.filled = found.tokens;
}

void KvPool::publish(Sequence& sequence) {
  table_.publish(key_of(sequence), std::span(sequence.tokens).first(sequence.filled / kPageCells * kPageCells),
                 sequence.pages);
}

void KvPool::release(Sequence& sequence) {
  table_.publish(key_of(sequence), std::span(sequence.tokens).first(sequence.filled), sequence.pages);
  for (; !sequence.pages.empty(); sequence.pages.pop_back()) table_.release(sequence.pages.back());
  sequence.filled = 0;
}

void KvPool::copy_page(Page from, Page to, device::Lane& lane) const {
  if (from == to) return;
  model::run_graph(lane, 8 * layers_.size(), [&](kernels::Graph& graph) {
    for (const kernels::KvLayer& layer : layers_) {
      for (kernels::Tensor* cells : {layer.keys, layer.values}) {
        const auto view = [&](Page page) {
          return ggml_view_2d(graph.context(), cells, cells->ne[0] * kPageCells, cells->ne[2], cells->nb[2],
                              page * kPageCells * cells->nb[1]);
        };
        graph.copy(view(from), view(to));
      }
    }
  });
}

}  // namespace giveway::infer
