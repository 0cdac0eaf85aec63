#include "formats/safetensors.h"

#include <array>

#include "base/error.h"
#include "base/json.h"

namespace giveway::formats {
namespace {

constexpr std::uint64_t kLongestHeader = 100'000'000;  // The format's own limit.

StoredTensor describe(const std::shared_ptr<const File>& file, std::uint64_t data_start, const std::string& name,
                      const Json& entry) {
  static const std::map<std::string, ggml_type> types = {
      {"F32", GGML_TYPE_F32}, {"F16", GGML_TYPE_F16}, {"BF16", GGML_TYPE_BF16}};
  const std::string dtype = entry.at("dtype");
  if (!types.contains(dtype)) {
    refuse("{}: the tensor {} has the type {}. F32, F16 and BF16 are supported.", file->name(), name, dtype);
  }
  StoredTensor tensor{.file = file, .name = name, .type = types.at(dtype)};
  const std::array<std::uint64_t, 2> span = entry.at("data_offsets");
  double elements = 1;
  for (const Json& size : entry.at("shape")) {
    elements *= size.get<double>();
    if (elements < 1 || elements > 1e15) refuse("{}: the tensor {} has an impossible shape.", file->name(), name);
    tensor.rows *= tensor.columns;
    tensor.columns = size;
  }
  if (span[0] > span[1] || span[1] > UINT64_MAX - data_start || span[1] - span[0] != tensor.rows * tensor.row_bytes()) {
    refuse("{}: the size of the tensor {} does not match its shape.", file->name(), name);
  }
  tensor.offset = data_start + span[0];
  return tensor;
}

}  // namespace

Metadata index_safetensors(const Path& path, TensorIndex& index) {
  const auto file = std::make_shared<const File>(File::open(path));
  std::uint64_t length = 0;
  file->read_at(0, &length, sizeof length);
  if (length > kLongestHeader)
    refuse("{} is not a safetensors file: its header claims {} bytes.", file->name(), length);
  std::string text(length, '\0');
  file->read_at(sizeof length, text.data(), length);

  const Json header = parse_json(text, "The header of " + file->name());
  Metadata metadata;
  try {
    for (const auto& [name, entry] : header.items()) {
      if (name == "__metadata__") {
        if (!entry.is_null()) entry.get_to(metadata);
      } else {
        add_checked(index, describe(file, sizeof length + length, name, entry));
      }
    }
  } catch (const Json::exception& error) {
    refuse("The header of {} is damaged: {}.", file->name(), parse_failure(error));
  }
  return metadata;
}

void write_safetensors(std::span<const FloatTensor> tensors, const Metadata& metadata, const Sink& sink) {
  Json header = {{"__metadata__", metadata}};
  std::size_t offset = 0;
  for (const FloatTensor& tensor : tensors) {
    header[tensor.name] = {{"dtype", "F32"},
                           {"shape", {tensor.rows, std::ssize(tensor.values) / tensor.rows}},
                           {"data_offsets", {offset, offset + tensor.values.size_bytes()}}};
    offset += tensor.values.size_bytes();
  }
  std::string text = to_text(header);
  text.resize((text.size() + 7) / 8 * 8, ' ');
  sink(bytes_of(std::array<std::uint64_t, 1>{text.size()}));
  sink(text);
  for (const FloatTensor& tensor : tensors) sink(bytes_of(tensor.values));
}

}  // namespace giveway::formats
