#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace giveway::chat {

/// A stretch of a reply. Every dialect writes its replies from these.
struct Part {
  enum Kind : std::uint8_t {
    kThought,
    kText,
    kCall,          ///< Begins a call. Its text is the tool's name, and its arguments are JSON.
    kFreeformCall,  ///< The same, with arguments that are plain text.
    kArguments,     ///< Of the last call.
  };

  Kind kind;
  std::string text;

  bool begins_call() const { return kind == kCall || kind == kFreeformCall; }
  bool operator==(const Part&) const = default;
};

using Parts = std::vector<Part>;

/// Joins the text to the last part where that is of the same kind.
inline void append(Parts& parts, Part::Kind kind, std::string_view text) {
  if (text.empty()) return;
  if (parts.empty() || parts.back().kind != kind || parts.back().begins_call()) parts.push_back({kind, ""});
  parts.back().text += text;
}

}  // namespace giveway::chat
