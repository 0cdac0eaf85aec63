#pragma once

#include <ggml-cpp.h>

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

namespace giveway::kernels {

/// Memory for the descriptions of a graph's tensors and for its list of nodes. A ggml context has a fixed size and
/// aborts when it is full, so this is a chain of them that grows. A tensor never moves.
class Arena {
 public:
  /// Where the next few tensors go. Ask again for each call into ggml.
  ggml_context* context();
  /// A graph that computes `roots` in order. Call it once, after the last tensor is made.
  ggml_cgraph* link(std::span<ggml_tensor* const> roots);

  /// Forgets every tensor, and keeps the memory.
  void clear();
  std::size_t bytes() const;

 private:
  /// A context with its memory. ggml would abort where it cannot allocate that, and this throws.
  struct Block {
    std::unique_ptr<std::max_align_t[]> memory;
    ggml_context_ptr context;
    std::size_t bytes = 0;

    static Block of(std::size_t bytes);
  };

  /// A bound on the tensors that can be reached from this arena's.
  std::size_t reachable_tensors() const;

  std::vector<Block> blocks_;
  std::size_t current_ = 0;  ///< The blocks after it are empty.
  Block graph_;
};

/// Stands for a `ggml_context*` that is never full. Hand it straight to ggml's functions: the pointer that it converts
/// to is good for one call.
class Context {
 public:
  explicit Context(Arena& arena) : arena_(&arena) {}

  operator ggml_context*() const { return arena_->context(); }

 private:
  Arena* arena_;
};

}  // namespace giveway::kernels
