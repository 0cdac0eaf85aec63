#pragma once

#include "api/turns/relay.h"

namespace giveway::api {

/// What OpenAI's chat completions and completions share: the envelope, usage, and the framing of a stream.
class OpenAiWriter : public ReplyWriter {
 public:
  struct Kind {
    const char* id_prefix;
    const char* whole_object;
    const char* chunk_object;
  };

  /// The turns of one prompt are neighbours, and `n` of them share it.
  OpenAiWriter(Kind kind, std::shared_ptr<http::Exchange> exchange, const Fields& body, const std::vector<Turn>& turns);

  std::string id() const override { return envelope_.at("id"); }
  void begin() override;
  void add(int choice, const Piece& piece) override;
  void end(int choice, const Ending& ending) override;
  void fail(const Failure& failure) override;

 protected:
  // A choice's fields, less its index and finish_reason: in a stream's first chunk, if it has one before the first
  // token; in a later chunk; and in a whole reply.
  virtual Json opening() { return nullptr; }
  virtual Json chunk(int choice, const Piece& piece) = 0;
  virtual Json whole(int choice, const Piece& piece) = 0;

 private:
  Json usage() const;
  void emit(const Json& choice, const Json& beside = Json::object()) const;

  std::shared_ptr<http::Exchange> exchange_;
  bool stream_;
  bool usage_chunk_;
  int per_prompt_;
  Json envelope_;
  std::vector<Piece> replies_;
  std::map<int, Ending> endings_;
};

/// OpenAI's `n`.
int read_choices(const Fields& body);

}  // namespace giveway::api
