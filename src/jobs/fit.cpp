#include "jobs/fit.h"

#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "base/strings.h"
#include "chat/loss_mask.h"

namespace giveway::jobs {
namespace {

using train::Example;
using train::Sample;

int longest(const Example& example) {
  std::size_t tokens = 0;
  for (const Sample& sample : example) tokens = std::max(tokens, sample.tokens.size());
  return static_cast<int>(tokens);
}

bool trains_nothing(const Sample& sample) { return sample.tokens.size() < 2 || sample.trained_tokens() == 0; }

Sample part_of(const Sample& sample, std::ptrdiff_t first, std::ptrdiff_t end) {
  return {{sample.tokens.begin() + first, sample.tokens.begin() + end},
          {sample.trained.begin() + first, sample.trained.begin() + end}};
}

/// Keeps the leading system messages, and the exchange that holds the last trained turn.
bool drop_oldest(chat::Conversation& conversation) {
  std::vector<chat::Message>& messages = conversation.messages;
  const auto first =
      std::ranges::find_if(messages, [](const chat::Message& message) { return message.role != "system"; });
  const auto reply =
      std::find_if(first, messages.end(), [](const chat::Message& message) { return message.role == "assistant"; });
  const auto next =
      std::find_if(reply, messages.end(), [](const chat::Message& message) { return message.role == "user"; });
  if (std::none_of(next, messages.end(),
                   [](const chat::Message& message) { return message.role == "assistant" && message.trained; }))
    return false;
  messages.erase(first, next);
  return true;
}

bool drop_oldest(Row& row) {
  if (auto* pair = std::get_if<Pair>(&row)) return drop_oldest(pair->preferred) && drop_oldest(pair->other);
  auto* conversation = std::get_if<chat::Conversation>(&row);
  return conversation && drop_oldest(*conversation);
}

/// A pair's two sides lose the same start, so that they still share a prompt.
void keep_tail(Example& example, int limit, bool paired) {
  const std::ptrdiff_t shared_cut = longest(example) - limit;
  for (Sample& sample : example) {
    const std::ptrdiff_t size = std::ssize(sample.tokens);
    sample = part_of(sample, std::clamp<std::ptrdiff_t>(paired ? shared_cut : size - limit, 0, size), size);
  }
  if (paired && std::ranges::any_of(example, trains_nothing)) example.clear();
}

}  // namespace

Fitted Fitter::fit(const Row& row) const {
  Example example = tokenize(row);
  Fitted fitted{.full_tokens = longest(example)};
  if (fit_ == Fit::kSplit && fitted.full_tokens > limit_) {
    const Sample& whole = example.front();
    for (int first = 0; first + 1 < fitted.full_tokens; first += limit_ - 1) {
      fitted.examples.push_back({part_of(whole, first, std::min(first + limit_, fitted.full_tokens))});
    }
    fitted.fitted_tokens = limit_;
    return fitted;
  }
  if (fit_ == Fit::kDropOldest && fitted.full_tokens > limit_) example = newest_that_fit(row);
  if (fit_ == Fit::kKeepTail) keep_tail(example, limit_, std::holds_alternative<Pair>(row));
  if (example.empty() || longest(example) > limit_) return fitted;
  fitted.fitted_tokens = longest(example);
  fitted.examples.push_back(std::move(example));
  return fitted;
}

Example Fitter::newest_that_fit(const Row& row) const {
  int most = 0;
  for (Row rest = row; drop_oldest(rest);) ++most;
  const auto keeping = [&](int more) {
    Row rest = row;
    for (int i = more; i < most; ++i) drop_oldest(rest);
    return tokenize(rest);
  };
  const auto fits = [&](int more) { return longest(keeping(more)) <= limit_; };
  // From the short end, since a long conversation is slow to tokenize.
  int reach = 1;
  while (reach < most && fits(reach)) reach *= 2;
  const auto counts = std::views::iota(reach / 2 + 1, std::max(reach / 2 + 1, std::min(reach, most)));
  return keeping(reach / 2 + static_cast<int>(std::ranges::partition_point(counts, fits) - counts.begin()));
}

int Fitter::least_tokens(Row row) const {
  for (bool dropped = true; dropped;) dropped = drop_oldest(row);
  return longest(tokenize(row));
}

Example Fitter::tokenize(const Row& row) const {
  return std::visit([this](const auto& form) { return tokenize(form); }, row);
}

Example Fitter::tokenize(chat::Conversation conversation) const {
  if (std::ranges::count(conversation.messages, "assistant", &chat::Message::role) == 0)
    refuse("The row has no assistant's turn to learn from.");
  for (chat::Message& message : conversation.messages) {
    if (trim(message.content).empty() && !message.extras.contains("tool_calls")) message.trained = false;
  }
  Example example;
  for (chat::Masked& masked : chat::mask_replies(prompter_, conversation))
    example.push_back({std::move(masked.tokens), std::move(masked.trained)});
  std::erase_if(example, trains_nothing);
  return example;
}

Example Fitter::tokenize(const Plain& plain) const {
  if (trim(plain.text).empty()) return {};
  const text::Tokenizer& tokenizer = prompter_.tokenizer();
  const auto encode = [&](const std::string& text) {
    return tokenizer.encode_document(parse_special_ ? text : tokenizer.as_text(text));
  };
  Sample sample{.tokens = encode(plain.context + plain.text)};
  sample.trained.assign(std::ranges::mismatch(sample.tokens, encode(plain.context)).in1 - sample.tokens.begin(), 0);
  if (const std::optional<Token> eos = tokenizer.eos(); eos && (sample.tokens.empty() || sample.tokens.back() != *eos))
    sample.tokens.push_back(*eos);
  sample.trained.resize(sample.tokens.size(), 1);
  return trains_nothing(sample) ? Example() : Example{std::move(sample)};
}

Example Fitter::tokenize(const Pair& pair) const {
  Example example = tokenize(pair.preferred);
  std::ranges::move(tokenize(pair.other), std::back_inserter(example));
  return example.size() == 2 ? example : Example();
}

}  // namespace giveway::jobs
