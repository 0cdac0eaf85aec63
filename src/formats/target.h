#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace giveway::formats {

/// What LoRA can adapt: the projections of a layer, and the output layer.
enum Target : std::uint8_t { kQuery, kKey, kValue, kOutput, kGate, kUp, kDown, kLmHead };
/// Those of a layer.
inline constexpr std::array kTargets = {kQuery, kKey, kValue, kOutput, kGate, kUp, kDown};

struct TargetNames {
  std::string_view gguf;
  std::string_view module;  ///< What holds it, in Hugging Face's names.
  std::string_view peft;
};

constexpr std::array<TargetNames, kLmHead + 1> kTargetNames = {{
    {"attn_q", "self_attn", "q_proj"},
    {"attn_k", "self_attn", "k_proj"},
    {"attn_v", "self_attn", "v_proj"},
    {"attn_output", "self_attn", "o_proj"},
    {"ffn_gate", "mlp", "gate_proj"},
    {"ffn_up", "mlp", "up_proj"},
    {"ffn_down", "mlp", "down_proj"},
    {"output", "", "lm_head"},
}};

/// By GGUF's name or PEFT's.
constexpr std::optional<Target> target_named(std::string_view name) {
  for (std::size_t index = 0; index < kTargetNames.size(); ++index) {
    if (name == kTargetNames[index].gguf || name == kTargetNames[index].peft) return static_cast<Target>(index);
  }
  return std::nullopt;
}

inline std::vector<std::string_view> peft_names(std::span<const Target> targets) {
  std::vector<std::string_view> names;
  for (const Target target : targets) names.push_back(kTargetNames[target].peft);
  return names;
}

/// The way back, for names that we stored.
inline std::vector<Target> targets_named(const std::vector<std::string>& names) {
  std::vector<Target> targets;
  for (const std::string& name : names) {
    if (const std::optional<Target> target = target_named(name)) targets.push_back(*target);
  }
  return targets;
}

}  // namespace giveway::formats
