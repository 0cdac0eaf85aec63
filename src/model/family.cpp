#include "model/family.h"

#include <fmt/ranges.h>

#include <array>
#include <set>

#include "base/error.h"

namespace giveway::model {
namespace {

constexpr std::array<Family, 7> kFamilies = {{
    {.model_type = "llama", .architecture = "llama", .class_name = "LlamaForCausalLM", .gguf_interleaves_heads = true},
    {.model_type = "mistral",
     .architecture = "llama",
     .class_name = "MistralForCausalLM",
     .gguf_interleaves_heads = true,
     .defaults = R"({"use_sliding_window": true, "max_window_layers": 0, "sliding_window": 4096})"},
    {.model_type = "qwen2",
     .architecture = "qwen2",
     .class_name = "Qwen2ForCausalLM",
     .qkv_bias = true,
     .defaults = R"({"max_window_layers": 28})",
     .sampling = {0.7, 20, 0.8}},
    {.model_type = "qwen3",
     .architecture = "qwen3",
     .class_name = "Qwen3ForCausalLM",
     .head_norms = true,
     .defaults = R"({"head_dim": 128, "max_window_layers": 28})",
     .sampling = {0.6, 20, 0.95}},
    {.model_type = "qwen3_moe",
     .architecture = "qwen3moe",
     .class_name = "Qwen3MoeForCausalLM",
     .head_norms = true,
     .experts = true,
     .sampling = {0.6, 20, 0.95}},
    {.model_type = "qwen3_5_text",
     .architecture = "qwen35",
     .class_name = "Qwen3_5ForCausalLM",
     .head_norms = true,
     .norms_add_one = true,
     .gated_attention = true,
     .recurrent = true,
     .global_every = 4,
     .gguf_feed_norm = "post_attention_norm",
     .peft_root_with_vision = "model.",
     .defaults = R"({"head_dim": 256, "partial_rotary_factor": 0.25})",
     .sampling = {1, 20, 0.95}},
    {.model_type = "gemma3_text",
     .architecture = "gemma3",
     .class_name = "Gemma3ForCausalLM",
     .head_norms = true,
     .post_norms = true,
     .norms_add_one = true,
     .scales_embedding = true,
     .gelu = true,
     .overflows_f16 = true,
     .global_every = 6,
     .defaults = R"({"vocab_size": 262208, "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256,
                     "max_position_embeddings": 131072, "tie_word_embeddings": true, "query_pre_attn_scalar": 256,
                     "sliding_window": 4096, "rope_theta": 1e6, "rope_local_base_freq": 1e4})",
     .sampling = {1, 64, 0.95}},
}};

}  // namespace

const Family& family_named(std::string_view Family::* field, const std::string& name) {
  std::set<std::string_view> known;
  for (const Family& family : kFamilies) {
    if (family.*field == name) return family;
    known.insert(family.*field);
  }
  refuse("The architecture '{}' is not supported. Supported: {}.", name, fmt::join(known, ", "));
}

}  // namespace giveway::model
