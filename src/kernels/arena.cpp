#include "kernels/arena.h"

namespace giveway::kernels {
namespace {

constexpr std::size_t kBlockTensors = 512;
/// A block counts as full while it still has space for this many. In `ggml_add(context, f(), g())` the context may be
/// converted before f and g fill its block, so each call that is pending in an expression adds its tensor late.
constexpr std::size_t kPendingTensors = 64;

}  // namespace

Arena::Block Arena::Block::of(std::size_t bytes) {
  Block block;
  block.memory = std::make_unique_for_overwrite<std::max_align_t[]>(bytes / sizeof(std::max_align_t) + 1);
  block.context.reset(ggml_init({.mem_size = bytes, .mem_buffer = block.memory.get(), .no_alloc = true}));
  block.bytes = bytes;
  return block;
}

ggml_context* Arena::context() {
  static const std::size_t tensor_bytes = ggml_tensor_overhead();
  if (current_ < blocks_.size()) {
    ggml_context* context = blocks_[current_].context.get();
    if (ggml_used_mem(context) < (kBlockTensors - kPendingTensors) * tensor_bytes) return context;
    ++current_;
  }
  if (current_ == blocks_.size()) blocks_.push_back(Block::of(kBlockTensors * tensor_bytes));
  return blocks_[current_].context.get();
}

std::size_t Arena::reachable_tensors() const {
  std::size_t count = 0;
  for (const Block& block : blocks_) {
    const ggml_context* context = block.context.get();
    for (ggml_tensor* tensor = ggml_get_first_tensor(context); tensor; tensor = ggml_get_next_tensor(context, tensor)) {
      ++count;
      // A source from outside the arena is a stored tensor, or a view of one.
      for (const ggml_tensor* source : tensor->src) count += source ? 2 : 0;
    }
  }
  return count;
}

ggml_cgraph* Arena::link(std::span<ggml_tensor* const> roots) {
  const std::size_t size = 1 + reachable_tensors() + 2 * roots.size();  // A root may be from outside too.
  const std::size_t needed = ggml_graph_overhead_custom(size, false);
  if (needed > graph_.bytes) graph_ = Block::of(needed);
  ggml_cgraph* graph = ggml_new_graph_custom(graph_.context.get(), size, false);
  for (ggml_tensor* root : roots) ggml_build_forward_expand(graph, root);
  return graph;
}

void Arena::clear() {
  for (const Block& block : blocks_) ggml_reset(block.context.get());
  if (graph_.context) ggml_reset(graph_.context.get());
  current_ = 0;
}

std::size_t Arena::bytes() const {
  std::size_t bytes = graph_.bytes;
  for (const Block& block : blocks_) bytes += block.bytes;
  return bytes;
}

}  // namespace giveway::kernels
