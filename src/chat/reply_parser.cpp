#include "chat/reply_parser.h"

#include "base/strings.h"

namespace giveway::chat {

using enum CallFormat;

ReplyParser::ReplyParser(std::shared_ptr<const ReplyShape> shape) : shape_(std::move(shape)), until_(kThinkEndTag) {
  skips_spaces_ = shape_->thinking == Thinking::kBegun;
  if (shape_->thinking != Thinking::kMayBegin) state_ = skips_spaces_ ? State::kThought : State::kAnswerStart;
}

bool ReplyParser::reads(std::string_view control) const {
  if (control == kThinkTag || control == kThinkEndTag) return shape_->thinking != Thinking::kOff;
  return shape_->may_call() && (control == opener_of(shape_->format) || control == kCallEndTag ||
                                control == kMistralId || control == kMistralArguments);
}

Parts ReplyParser::add(std::string_view text) {
  for (const char byte : text) take(byte);
  return std::exchange(out_, {});
}

Parts ReplyParser::finish() {
  if (state_ == State::kThought) {
    say(Part::kThought, until_.held());
  } else if (state_ == State::kCall && named_) {
    end_call();
  } else if (state_ != State::kAfterCall) {
    say(Part::kText, held_ + (state_ == State::kText ? until_.held() : ""));
    if (calls_ == 0) append(out_, Part::kText, spaces_);
  }
  return std::exchange(out_, {});
}

void ReplyParser::take(char byte) {
  switch (state_) {
    case State::kStart:
    case State::kAnswerStart:
      return take_at_start(byte);
    case State::kThought:
      say(Part::kThought, until_.add(byte));
      if (!until_.found()) return;
      spaces_.clear();
      skips_spaces_ = true;
      return enter(State::kAnswerStart);
    case State::kText:
      return take_text(byte);
    case State::kCall:
      return take_in_call(byte);
    case State::kAfterCall:
      return take_after_call(byte);
    case State::kComplete:
      return;
  }
}

void ReplyParser::take_at_start(char byte) {
  held_ += byte;
  const std::string_view word =
      std::string_view(held_).substr(std::min(held_.find_first_not_of(" \t\r\n"), held_.size()));
  if (state_ == State::kStart) {
    if (word == kThinkTag) {
      held_.clear();
      skips_spaces_ = true;
      return enter(State::kThought, kThinkEndTag);
    }
    if (kThinkTag.starts_with(word)) return;
    enter(State::kAnswerStart);
    return retake(std::exchange(held_, {}));
  }
  const bool bare = shape_->may_call() && shape_->format == kBareJson;
  if (bare && word.empty()) return;
  if (bare && word == "{") {
    held_.pop_back();
    begin_call(std::exchange(held_, {}));
    return take(byte);
  }
  enter(State::kText, opener_of(shape_->format));
  retake(std::exchange(held_, {}));
}

void ReplyParser::take_text(char byte) {
  if (!shape_->may_call()) {
    skips_spaces_ = skips_spaces_ && is_space(byte);
    return append(out_, Part::kText, {&byte, skips_spaces_ ? 0U : 1U});
  }
  say(Part::kText, until_.add(byte));
  if (until_.found()) begin_call(until_.held());
}

void ReplyParser::begin_call(std::string opener) {
  held_ = std::move(opener);
  named_ = false;
  reader_ = shape_->format == kXml ? xml_call_reader(shape_->tools)
            : shape_->format == kMistralNamed
                ? named_call_reader()
                : json_call_reader(shape_->format == kBareJson ? &shape_->tools : nullptr);
  enter(State::kCall);
}

void ReplyParser::take_in_call(char byte) {
  const bool opens_list = shape_->format == kMistralList && byte == '[' && trim(held_) == kMistralCalls;
  if (!named_) held_ += byte;
  if (opens_list) return;
  Parts read;
  const CallReader::Step step = reader_->add(byte, read);
  for (const Part& part : read) {
    if (part.begins_call()) {
      const Tool* tool = find_tool(shape_->tools, part.text);
      if (tool && tool->freeform) freeform_.emplace();
      append(out_, freeform_ ? Part::kFreeformCall : Part::kCall, part.text);
      held_.clear();
      spaces_.clear();
      named_ = true;
      ++calls_;
    } else if (freeform_) {
      *freeform_ += part.text;
    } else {
      append(out_, part.kind, part.text);
    }
  }
  if (step == CallReader::Step::kDone) end_call();
  if (step != CallReader::Step::kNotACall) return;
  held_.pop_back();  // It may begin another opener.
  say(Part::kText, std::exchange(held_, {}));
  enter(State::kText, opener_of(shape_->format));
  take(byte);
}

void ReplyParser::end_call() {
  if (freeform_) {
    const Json arguments = parsed_arguments(*freeform_);
    const bool whole = arguments.contains(kFreeformInput) && arguments[kFreeformInput].is_string();
    append(out_, Part::kArguments, whole ? arguments[kFreeformInput].get<std::string>() : *freeform_);
    freeform_.reset();
  }
  enter(shape_->may_call_again() ? State::kAfterCall : State::kComplete);
}

void ReplyParser::take_after_call(char byte) {
  if (held_.empty() && is_space(byte)) return;
  if (shape_->format == kMistralList && byte == ',') return begin_call({});
  const std::string_view closer = shape_->format == kMistralList ? "]" : kCallEndTag;
  held_ += byte;
  if (held_ != closer && closer.starts_with(held_)) return;
  if (held_ == closer) held_.clear();
  skips_spaces_ = true;
  enter(State::kText, opener_of(shape_->format));
  retake(std::exchange(held_, {}));
}

void ReplyParser::enter(State state, std::string_view marker) {
  state_ = state;
  until_ = Until(marker);
}

void ReplyParser::retake(const std::string& bytes) {
  for (const char byte : bytes) take(byte);
}

void ReplyParser::say(Part::Kind kind, std::string_view text) {
  for (const char byte : text) {
    skips_spaces_ = skips_spaces_ && is_space(byte);
    if (!skips_spaces_) spaces_ += byte;
    if (!is_space(byte)) append(out_, kind, std::exchange(spaces_, {}));
  }
}

}  // namespace giveway::chat
