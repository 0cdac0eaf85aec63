#include "device/lane.h"

#include <ggml-cpu.h>
#ifdef __x86_64__
#include <pmmintrin.h>
#endif

#include "base/error.h"
#include "device/device.h"

namespace giveway::device {
namespace {

/// A function of the CPU back end, which may be a library that was loaded at run time.
template <typename Function>
Function* cpu_function(const char* name) {
  void* address = ggml_backend_reg_get_proc_address(ggml_backend_dev_backend_reg(cpu()), name);
  if (!address) fail("This ggml lacks {}. Giveway needs ggml 1.1.1 or a later 1.x.", name);
  return reinterpret_cast<Function*>(address);
}

/// While it lasts, this thread and those that it starts take denormal numbers as 0. A confident model's probabilities
/// are full of them, and Intel's CPUs are tens of times slower on each.
class FlushDenormals {
#ifdef __x86_64__
 public:
  FlushDenormals() { _mm_setcsr(before_ | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON); }
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;
  ~FlushDenormals() { _mm_setcsr(before_); }

 private:
  unsigned before_ = _mm_getcsr();
#endif
};

ggml_threadpool* new_pool(int threads) {
  [[maybe_unused]] const FlushDenormals flush;
  ggml_threadpool_params params = ggml_threadpool_params_default(threads);
  params.poll = 1;  // Long enough to span the gap between stages. The default spins for over 100 ms.
  return cpu_function<decltype(ggml_threadpool_new)>("ggml_threadpool_new")(&params);
}

}  // namespace

Scratch::Scratch() : allocator_(ggml_gallocr_new(ggml_backend_dev_buffer_type(cpu()))) {}

void Scratch::allocate(ggml_cgraph* graph) {
  // Left alone, the allocator reuses its last plan for any graph with as many nodes.
  if (!ggml_gallocr_reserve(allocator_.get(), graph) || !ggml_gallocr_alloc_graph(allocator_.get(), graph)) {
    fail("There is not enough memory for the scratch space of a stage.");
  }
}

Lane::Lane(int threads)
    : pool_(new_pool(threads), cpu_function<decltype(ggml_threadpool_free)>("ggml_threadpool_free")),
      backend_(ggml_backend_dev_init(cpu(), nullptr)) {
  cpu_function<decltype(ggml_backend_cpu_set_n_threads)>("ggml_backend_set_n_threads")(backend_.get(), threads);
  cpu_function<decltype(ggml_backend_cpu_set_threadpool)>("ggml_backend_cpu_set_threadpool")(backend_.get(),
                                                                                             pool_.get());
}

void Lane::compute(ggml_cgraph* graph) {
  [[maybe_unused]] const FlushDenormals flush;
  const ggml_status status = ggml_backend_graph_compute(backend_.get(), graph);
  if (status != GGML_STATUS_SUCCESS) fail("The device failed: {}.", ggml_status_to_string(status));
}

void Lane::rest() {
  static auto* const pause = cpu_function<decltype(ggml_threadpool_pause)>("ggml_threadpool_pause");
  pause(pool_.get());
}

}  // namespace giveway::device
