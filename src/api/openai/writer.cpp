#include "api/openai/writer.h"

#include "api/wire.h"
#include "base/strings.h"

namespace giveway::api {

OpenAiWriter::OpenAiWriter(Kind kind, std::shared_ptr<http::Exchange> exchange, const Fields& body,
                           const std::string& model)
    : exchange_(std::move(exchange)),
      stream_(body.boolean("stream").value_or(false)),
      usage_chunk_(body.object("stream_options").boolean("include_usage").value_or(false)),
      envelope_({{"id", random_id(kind.id_prefix)},
                 {"object", stream_ ? kind.chunk_object : kind.whole_object},
                 {"created", unix_seconds()},
                 {"model", model},
                 {"system_fingerprint", "giveway-" GIVEWAY_VERSION},
                 {"choices", Json::array()}}) {}

void OpenAiWriter::begin() {
  if (!stream_) return;
  exchange_->begin_stream();
  if (const Json fields = opening(); !fields.is_null()) emit(with_choice(fields, nullptr));
}

void OpenAiWriter::add(const Piece& piece) {
  stream_ ? emit(with_choice(chunk(piece), nullptr)) : reply_.append(piece);
}

void OpenAiWriter::end(const Ending& ending) {
  const Json usage = {{"prompt_tokens", ending.prompt_tokens},
                      {"completion_tokens", ending.reply_tokens},
                      {"total_tokens", ending.prompt_tokens + ending.reply_tokens},
                      {"prompt_tokens_details", {{"cached_tokens", ending.turn.cached_tokens}}}};
  Json last = with_choice(stream_ ? chunk({}) : whole(reply_), ending.by_length ? "length" : "stop");
  if (!stream_) last["usage"] = usage;
  last.update(ending.figures());
  if (!stream_) return exchange_->send({.body = to_text(last)});
  emit(last);
  if (usage_chunk_) {
    envelope_["usage"] = usage;
    emit(envelope_);
  }
  exchange_->write("data: [DONE]\n\n");
  exchange_->end_stream();
}

void OpenAiWriter::fail(const std::string& message) {
  http::Response response = error_response(500, message);
  if (!stream_) return exchange_->send(std::move(response));
  exchange_->write("data: " + response.body + "\n\n");
  exchange_->end_stream();
}

Json OpenAiWriter::with_choice(const Json& fields, const Json& finish_reason) const {
  Json choice = {{"index", 0}};
  choice.update(fields);
  choice["finish_reason"] = finish_reason;
  Json event = envelope_;
  event["choices"].push_back(std::move(choice));
  return event;
}

void OpenAiWriter::emit(const Json& event) const { exchange_->write("data: " + to_text(event) + "\n\n"); }

}  // namespace giveway::api
