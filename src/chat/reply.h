#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace giveway::chat {

/// Turns a reply's bytes into pieces that can be sent. It holds back the start of a character or of a stop string.
class ReplyText {
 public:
  explicit ReplyText(std::vector<std::string> stops) : stops_(std::move(stops)) {}

  /// What can be sent now. Once a stop string has matched, that is everything before it, and then nothing.
  std::string add(std::string_view bytes);
  /// What was held back when the reply ended.
  std::string finish() { return std::exchange(held_, {}); }
  /// The stop string that matched.
  const std::optional<std::string>& stop() const { return stop_; }

 private:
  std::vector<std::string> stops_;
  std::string held_;
  std::optional<std::string> stop_;
};

}  // namespace giveway::chat
