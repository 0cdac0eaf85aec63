#pragma once

#include <ggml-cpp.h>

#include <memory>

namespace giveway::device {

/// Threads and scratch memory that run one graph at a time. One thread drives a lane; lanes are independent.
class Lane {
 public:
  explicit Lane(int threads);

  /// Places the graph's tensors in scratch memory, where they last until the next call.
  void allocate(ggml_cgraph* graph);
  void compute(ggml_cgraph* graph);
  /// Puts the workers to sleep until the next graph. They would spin for a while, on cores that another lane needs.
  void rest();

 private:
  std::unique_ptr<ggml_threadpool, void (*)(ggml_threadpool*)> pool_;
  ggml_backend_ptr backend_;
  ggml_gallocr_ptr scratch_;
};

}  // namespace giveway::device
