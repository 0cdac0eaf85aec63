#pragma once

#include <ggml-cpp.h>

#include <memory>

namespace giveway::device {

/// Memory for the tensors of one graph at a time.
class Scratch {
 public:
  Scratch();

  /// Places the graph's tensors, which last until the next call.
  void allocate(ggml_cgraph* graph);

 private:
  ggml_gallocr_ptr allocator_;
};

/// Threads and scratch memory that run one graph at a time. One thread drives a lane; lanes are independent.
class Lane {
 public:
  explicit Lane(int threads);

  Scratch& scratch() { return scratch_; }
  void compute(ggml_cgraph* graph);
  /// Puts the workers to sleep until the next graph. They would spin for a while, on cores that another lane needs.
  void rest();

 private:
  std::unique_ptr<ggml_threadpool, void (*)(ggml_threadpool*)> pool_;
  ggml_backend_ptr backend_;
  Scratch scratch_;
};

}  // namespace giveway::device
