#pragma once

#include <cstdint>
#include <string_view>

namespace giveway::chat {

/// How a model writes a call of a tool.
enum class CallFormat : std::uint8_t {
  kGeneric,       ///< As kTagged, for a template that has no format of its own. The prompt explains it.
  kTagged,        ///< Qwen2.5 and Qwen3: <tool_call>{"name": "f", "arguments": {"k": 1}}</tool_call>
  kXml,           ///< Qwen3.5 and Qwen3-Coder: <tool_call><function=f><parameter=k>1</parameter></function></tool_call>
  kBareJson,      ///< Llama 3, as the whole reply: {"name": "f", "parameters": {"k": 1}}
  kMistralList,   ///< [TOOL_CALLS] [{"name": "f", "arguments": {"k": 1}}]
  kMistralNamed,  ///< [TOOL_CALLS]f[ARGS]{"k": 1}
};

// Each may be a control token, an ordinary one, or plain text.
constexpr std::string_view kCallTag = "<tool_call>";
constexpr std::string_view kCallEndTag = "</tool_call>";
constexpr std::string_view kPythonTag = "<|python_tag|>";
constexpr std::string_view kMistralCalls = "[TOOL_CALLS]";
constexpr std::string_view kMistralId = "[CALL_ID]";
constexpr std::string_view kMistralArguments = "[ARGS]";
constexpr std::string_view kThinkTag = "<think>";
constexpr std::string_view kThinkEndTag = "</think>";

constexpr bool is_mistral(CallFormat format) {
  return format == CallFormat::kMistralList || format == CallFormat::kMistralNamed;
}

/// What comes before a call. Llama 3 often leaves its own out.
constexpr std::string_view opener_of(CallFormat format) {
  return is_mistral(format) ? kMistralCalls : format == CallFormat::kBareJson ? kPythonTag : kCallTag;
}

}  // namespace giveway::chat
