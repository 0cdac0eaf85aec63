#include "data/class_spellings.h"

#include <fmt/ranges.h>

#include "base/strings.h"

namespace giveway::data {

void ClassSpellings::add(const Row& row, std::int64_t line) {
  constexpr std::size_t kLongestClass = 40;
  constexpr std::size_t kMostSpellings = 2000;
  const auto* conversation = std::get_if<chat::Conversation>(&row);
  is_classifier_ = is_classifier_ && conversation && conversation->messages.back().content.size() <= kLongestClass &&
                   spellings_ < kMostSpellings;
  if (!is_classifier_ || !conversation || !conversation->messages.back().trained) return;
  const std::string& answer = conversation->messages.back().content;
  std::string_view name = trim(answer);
  if (name.ends_with('.')) name.remove_suffix(1);
  spellings_ += classes_[to_lower(name)].emplace(answer, line).second ? 1 : 0;
}

std::optional<std::string> ClassSpellings::remark() const {
  constexpr std::size_t kMostShown = 5;
  std::vector<std::string> mixed;
  for (const auto& [name, spellings] : classes_) {
    const auto [first, second] = std::minmax(spellings.begin()->second, spellings.rbegin()->second);
    if (spellings.size() > 1 && mixed.size() < kMostShown) mixed.push_back(fmt::format("{} and {}", first, second));
  }
  if (!is_classifier_ || mixed.empty()) return std::nullopt;
  return fmt::format(
      "answers that differ only in letter case, outer space or a full stop, and are learned as different classes, as "
      "on lines {}",
      fmt::join(mixed, "; "));
}

}  // namespace giveway::data
