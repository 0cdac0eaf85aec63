#pragma once

#include <string>
#include <vector>

#include "formats/safetensors.h"
#include "formats/target.h"

namespace giveway::formats {

/// The version of our keys in an adapter's GGUF file.
constexpr int kAdapterFormat = 1;

/// One adapted projection, in Hugging Face's order of rows.
struct LoraPair {
  int layer = 0;  ///< 0 for kLmHead.
  Target target = kQuery;
  std::vector<float> a;  ///< [rank][inputs]
  std::vector<float> b;  ///< [outputs][rank]
};

/// An adapter as files hold it. It adds alpha / rank * B A to each of its projections.
struct AdapterFile {
  int rank = 0;
  float alpha = 0;
  std::vector<LoraPair> pairs;  ///< By layer, then target. The output layer is last.
  std::string architecture;     ///< GGUF's name, or empty if the file does not say.
  std::string base_name;
  std::string base_fingerprint;            ///< Only in our own files.
  std::string base_sketch;                 ///< Likewise: a WeightSketch as text. Early files lack it.
  std::string peft_root = "model.";        ///< What holds the layers, in the model that PEFT would load.
  std::optional<std::string> instruction;  ///< The system message of conversations that start with none.
};

/// `head_dim` says how the base's GGUF interleaves the rows of q and k. It is 0 for a family that it leaves alone.
AdapterFile read_gguf_adapter(const Path& path, int head_dim);
void write_gguf_adapter(const AdapterFile& adapter, int head_dim, const Sink& sink);

AdapterFile read_peft_adapter(std::string_view config_json, const Path& weights);
std::string peft_config(const AdapterFile& adapter);
void write_peft_weights(const AdapterFile& adapter, const Sink& sink);

/// A GGUF file or a PEFT folder.
AdapterFile read_adapter(const Path& path, int head_dim);

}  // namespace giveway::formats
