#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace giveway::formats {

/// The projections of a layer, each of which LoRA can adapt.
enum Target : std::uint8_t { kQuery, kKey, kValue, kOutput, kGate, kUp, kDown };
constexpr std::array kTargets = {kQuery, kKey, kValue, kOutput, kGate, kUp, kDown};

struct TargetNames {
  std::string_view gguf;
  std::string_view module;  ///< What holds it, in Hugging Face's names.
  std::string_view peft;
};

constexpr std::array<TargetNames, kTargets.size()> kTargetNames = {{
    {"attn_q", "self_attn", "q_proj"},
    {"attn_k", "self_attn", "k_proj"},
    {"attn_v", "self_attn", "v_proj"},
    {"attn_output", "self_attn", "o_proj"},
    {"ffn_gate", "mlp", "gate_proj"},
    {"ffn_up", "mlp", "up_proj"},
    {"ffn_down", "mlp", "down_proj"},
}};

/// By GGUF's name or PEFT's.
constexpr std::optional<Target> target_named(std::string_view name) {
  for (const Target target : kTargets) {
    if (name == kTargetNames[target].gguf || name == kTargetNames[target].peft) return target;
  }
  return std::nullopt;
}

}  // namespace giveway::formats
