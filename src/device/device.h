#pragma once

#include <ggml-backend.h>
#include <ggml-cpp.h>

#include <cstdint>
#include <string_view>

namespace giveway::device {

/// The CPU, through ggml's registry. The first call loads the back ends.
ggml_backend_dev_t cpu();

/// A group of tensors in one allocation on the device. Its memory becomes resident only as it is written.
class Storage {
 public:
  enum class Use : std::uint8_t {
    kWhole,   ///< All of it is used, so huge pages cost nothing and save address translations.
    kSparse,  ///< Huge pages would make most of it resident at the first touch.
  };

  explicit Storage(std::size_t max_tensors);

  ggml_tensor* add(ggml_type type, std::int64_t ne0, std::int64_t ne1 = 1, std::int64_t ne2 = 1);
  /// A matrix within the f32 tensor `whole`, from its element `first` on.
  ggml_tensor* add_view(ggml_tensor* whole, std::int64_t first, std::int64_t ne0, std::int64_t ne1) const;
  /// Gives every added tensor its memory, or fails with a message that names `what`.
  void allocate(std::string_view what, Use use = Use::kWhole);
  void zero() const;
  /// What allocate() takes.
  std::size_t bytes() const { return bytes_; }

 private:
  ggml_context_ptr context_;
  ggml_backend_buffer_ptr buffer_;
  std::size_t bytes_ = 0;
};

}  // namespace giveway::device
