#include "api/openai/writer.h"

#include "base/strings.h"

namespace giveway::api {
namespace {

Json choice_of(int index, const Json& fields, const Ending* ending = nullptr) {
  Json choice = {{"index", index}};
  choice.update(fields);
  choice["finish_reason"] = ending ? Json(ending->finish_reason()) : Json();
  return choice;
}

}  // namespace

int read_choices(const Fields& body) { return body.integer("n", 1, kMostChoices).value_or(1); }

OpenAiWriter::OpenAiWriter(Kind kind, std::shared_ptr<http::Exchange> exchange, const Fields& body,
                           const std::vector<Turn>& turns)
    : exchange_(std::move(exchange)),
      stream_(body.boolean("stream").value_or(false)),
      usage_chunk_(body.object("stream_options").boolean("include_usage").value_or(false)),
      per_prompt_(read_choices(body)),
      envelope_({{"id", random_id(kind.id_prefix)},
                 {"object", stream_ ? kind.chunk_object : kind.whole_object},
                 {"created", unix_seconds()},
                 {"model", turns.front().model},
                 {"system_fingerprint", "giveway-" GIVEWAY_VERSION},
                 {"choices", Json::array()}}),
      replies_(turns.size()) {}

void OpenAiWriter::begin() {
  if (!stream_) return;
  exchange_->begin_stream(nullptr);
  const Json fields = opening();
  for (int choice = 0; choice < std::ssize(replies_) && !fields.is_null(); ++choice) emit(choice_of(choice, fields));
}

void OpenAiWriter::add(int choice, const Piece& piece) {
  stream_ ? emit(choice_of(choice, chunk(choice, piece))) : replies_[choice].append(piece);
}

void OpenAiWriter::end(int choice, const Ending& ending) {
  endings_[choice] = ending;
  if (stream_) emit(choice_of(choice, chunk(choice, {}), &ending), ending.figures());
  if (endings_.size() < replies_.size()) return;
  if (stream_) {
    if (usage_chunk_) emit(nullptr, {{"usage", usage()}});
    exchange_->write("data: [DONE]\n\n");
    return exchange_->end_stream();
  }
  for (const auto& [index, each] : endings_)
    envelope_["choices"].push_back(choice_of(index, whole(index, replies_[index]), &each));
  envelope_["usage"] = usage();
  envelope_.update(ending.figures());  // The client waited for the one that ended last.
  exchange_->send({.body = to_text(envelope_)});
}

void OpenAiWriter::fail(const Failure& failure) {
  http::Response response = error_response(exchange_->request(), failure);
  if (!stream_) return exchange_->send(std::move(response));
  exchange_->write("data: " + response.body + "\n\n");
  exchange_->end_stream();
}

Json OpenAiWriter::usage() const {
  Ending sum;
  for (const auto& [choice, ending] : endings_) {
    sum.reply_tokens += ending.reply_tokens;
    sum.thought_tokens += ending.thought_tokens;
    if (choice % per_prompt_ != 0) continue;
    sum.prompt_tokens += ending.prompt_tokens;
    sum.turn.cached_tokens += ending.turn.cached_tokens;
  }
  return {{"prompt_tokens", sum.prompt_tokens},
          {"completion_tokens", sum.reply_tokens},
          {"total_tokens", sum.prompt_tokens + sum.reply_tokens},
          {"prompt_tokens_details", {{"cached_tokens", sum.turn.cached_tokens}}},
          {"completion_tokens_details", {{"reasoning_tokens", sum.thought_tokens}}}};
}

void OpenAiWriter::emit(const Json& choice, const Json& beside) const {
  Json event = envelope_;
  if (!choice.is_null()) event["choices"].push_back(choice);
  event.update(beside);
  exchange_->write("data: " + to_text(event) + "\n\n");
}

}  // namespace giveway::api
