#include "device/storage.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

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

Storage& Storage::on(const Device& device) {
  device_ = &device;
  return *this;
}

Storage::Part& Storage::current() {
  const auto found = std::ranges::find(parts_, device_, &Part::device);
  if (found != parts_.end()) return *found;
  ggml_context* context = ggml_init({.mem_size = (max_tensors_ + 1) * ggml_tensor_overhead(), .no_alloc = true});
  return parts_.emplace_back(Part{device_, ggml_context_ptr(context)});
}

ggml_tensor* Storage::add(ggml_type type, std::int64_t ne0, std::int64_t ne1, std::int64_t ne2) {
  Part& part = current();
  ggml_tensor* tensor = ggml_new_tensor_3d(part.context.get(), type, ne0, ne1, ne2);
  part.bytes += ggml_nbytes(tensor);
  return tensor;
}

ggml_tensor* Storage::add_view(ggml_tensor* whole, std::int64_t first, std::int64_t ne0, std::int64_t ne1) {
  return ggml_view_2d(current().context.get(), whole, ne0, ne1, ne0 * sizeof(float), first * sizeof(float));
}

void Storage::allocate(std::string_view what, Use use) {
  for (Part& part : parts_) {
    const Device& device = *part.device;
    part.buffer.reset(
        ggml_backend_alloc_ctx_tensors_from_buft(part.context.get(), ggml_backend_dev_buffer_type(device.handle)));
    if (!part.buffer && device.is_cpu()) fail("There is not enough memory for {}: {} MiB.", what, part.bytes >> 20);
    if (!part.buffer) {
      fail("{} has {} MiB free, and needs {} MiB for {}. Lower that, or put fewer layers there with -ngl.", device.name,
           device.free_bytes() >> 20, part.bytes >> 20, what);
    }
    if (device.is_cpu()) advise(part.buffer.get(), use);
  }
}

void Storage::zero() const {
  for (const Part& part : parts_) ggml_backend_buffer_clear(part.buffer.get(), 0);
}

std::size_t Storage::bytes() const {
  std::size_t bytes = 0;
  for (const Part& part : parts_) bytes += part.bytes;
  return bytes;
}

std::size_t Storage::bytes_on(const Device& device) const {
  const auto found = std::ranges::find(parts_, &device, &Part::device);
  return found == parts_.end() ? 0 : found->bytes;
}

}  // namespace giveway::device
