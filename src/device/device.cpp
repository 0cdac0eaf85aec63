#include "device/device.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/error.h"

namespace giveway::device {
namespace {

void advise([[maybe_unused]] ggml_backend_buffer_t buffer, [[maybe_unused]] Storage::Use use) {
#ifdef MADV_HUGEPAGE
  auto* base = static_cast<char*>(ggml_backend_buffer_get_base(buffer));
  const std::size_t into_page = reinterpret_cast<std::uintptr_t>(base) % static_cast<std::size_t>(getpagesize());
  madvise(base - into_page, ggml_backend_buffer_get_size(buffer),
          use == Storage::Use::kWhole ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
#endif
}

}  // namespace

ggml_backend_dev_t cpu() {
  static ggml_backend_dev_t device = [] {
    // A ggml that is linked in has registered itself. A packaged one keeps its back ends in loadable libraries.
    if (ggml_backend_reg_count() == 0) ggml_backend_load_all();
    return ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU);
  }();
  if (!device) fail("ggml has no CPU back end here. Install its CPU libraries beside it.");
  return device;
}

Storage::Storage(std::size_t max_tensors)
    : context_(ggml_init({.mem_size = (max_tensors + 1) * ggml_tensor_overhead(), .no_alloc = true})) {}

ggml_tensor* Storage::add(ggml_type type, std::int64_t ne0, std::int64_t ne1, std::int64_t ne2) {
  ggml_tensor* tensor = ggml_new_tensor_3d(context_.get(), type, ne0, ne1, ne2);
  bytes_ += ggml_nbytes(tensor);
  return tensor;
}

ggml_tensor* Storage::add_view(ggml_tensor* whole, std::int64_t first, std::int64_t ne0, std::int64_t ne1) const {
  return ggml_view_2d(context_.get(), whole, ne0, ne1, ne0 * sizeof(float), first * sizeof(float));
}

void Storage::allocate(std::string_view what, Use use) {
  buffer_.reset(ggml_backend_alloc_ctx_tensors_from_buft(context_.get(), ggml_backend_dev_buffer_type(cpu())));
  if (!buffer_) fail("There is not enough memory for {}: {} MiB.", what, bytes_ >> 20);
  advise(buffer_.get(), use);
}

void Storage::zero() const { ggml_backend_buffer_clear(buffer_.get(), 0); }

}  // namespace giveway::device
