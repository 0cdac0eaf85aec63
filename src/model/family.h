#pragma once

#include <string>
#include <string_view>

namespace giveway::model {

/// How a reply is sampled where its request does not say.
struct UsualSampling {
  double temperature = 1;
  int top_k = 0;
  double top_p = 1;
  double min_p = 0;
  double repeat_penalty = 1;
};

/// What sets a family of models apart. The mixers and feeds read it; no family has code of its own.
struct Family {
  std::string_view model_type;          ///< In config.json.
  std::string_view architecture;        ///< In GGUF.
  std::string_view class_name;          ///< In transformers.
  bool gguf_interleaves_heads = false;  ///< See formats::interleaved_row.
  bool qkv_bias = false;
  bool head_norms = false;     ///< On queries and keys.
  bool post_norms = false;     ///< On what each half of a layer adds to the stream.
  bool norms_add_one = false;  ///< To their gains, in Hugging Face's files.
  bool scales_embedding = false;
  bool gelu = false;
  bool overflows_f16 = false;  ///< Its activations do, in programs that compute in the weights' type.
  bool experts = false;
  bool gated_attention = false;  ///< Each head of the query projection is followed by a gate for its result.
  bool recurrent = false;        ///< Its layers that are not global are delta nets. Else they have a sliding window.
  int global_every = 1;          ///< Where the files do not list the layers' kinds.
  std::string_view gguf_feed_norm = "ffn_norm";  ///< The name of the norm before the feed.
  /// Where PEFT finds the layers of a checkpoint that also has a vision tower.
  std::string_view peft_root_with_vision = "model.language_model.";
  std::string_view defaults = "{}";  ///< What transformers takes for keys that config.json leaves out.
  UsualSampling sampling;            ///< Its makers' advice, for files that carry none.
};

/// Refuses an unknown name, and lists the known ones.
const Family& family_named(std::string_view Family::* field, const std::string& name);

}  // namespace giveway::model
