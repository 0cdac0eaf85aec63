#pragma once

#include <optional>

#include "api/turn_relay.h"

namespace giveway::api {

/// What OpenAI's chat completions and completions share: the envelope, usage, and the framing of a stream.
class OpenAiWriter : public ReplyWriter {
 public:
  struct Kind {
    const char* id_prefix;
    const char* whole_object;
    const char* chunk_object;
  };

  OpenAiWriter(Kind kind, std::shared_ptr<http::Exchange> exchange, const Fields& body, const std::string& model);

  void begin() override;
  void add(const Piece& piece) override;
  void end(const Ending& ending) override;
  void fail(const std::string& message) override;

 protected:
  // A choice's fields, less its index and finish_reason: in a stream's first chunk, if it has one before the first
  // token; in a later chunk; and in a whole reply.
  virtual Json opening() { return nullptr; }
  virtual Json chunk(const Piece& piece) = 0;
  virtual Json whole(const Piece& piece) = 0;

 private:
  Json with_choice(const Json& fields, const Json& finish_reason) const;
  void emit(const Json& event) const;

  std::shared_ptr<http::Exchange> exchange_;
  bool stream_;
  bool usage_chunk_;
  Json envelope_;
  Piece reply_;
};

}  // namespace giveway::api
