#pragma once

#include <string_view>
#include <vector>

#include "formats/target.h"

namespace giveway::formats {
class ModelFiles;
}

namespace giveway::model {

using formats::Target;

/// What sets a family of models apart. The blocks and the loader read it; no family has code of its own.
struct Family {
  std::string_view model_type;    ///< In config.json.
  std::string_view architecture;  ///< In GGUF.
  bool gguf_interleaves_heads;    ///< See formats::interleaved_row.
};

struct Config {
  Family family;
  int layers = 0;
  int width = 0;
  int ffn_width = 0;
  int heads = 0;
  int kv_heads = 0;
  int head_dim = 0;
  int vocabulary = 0;
  int context = 0;  ///< The longest sequence that the model was trained for.
  bool tied_head = false;
  float norm_epsilon = 0;
  float rope_base = 0;
  std::vector<float> rope_divisors;  ///< One for each of a head's frequencies.

  int query_width() const { return heads * head_dim; }
  int kv_width() const { return kv_heads * head_dim; }
  int qkv_width() const { return query_width() + 2 * kv_width(); }
  int inputs(Target target) const;
  int outputs(Target target) const;
};

/// Refuses, by name, any family or setting that would change the numbers and is not implemented.
Config read_config(const formats::ModelFiles& files);

}  // namespace giveway::model
