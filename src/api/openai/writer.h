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
  OpenAiWriter(Kind kind, std::shared_ptr<http::Exchange> exchange, const Fields& body,
               const std::vector<ParsedTurn>& turns);

  std::string id() const override { return envelope_.at("id"); }
  void begin() override;
  void add(int choice, const Piece& piece) override;
  void end(int choice, const Ending& ending) override;
  void fail(const Failure& failure) override;

 protected:
  using Sink = std::function<void(std::string_view text)>;

  // A choice's fields, less its index, logprobs and finish_reason: in a stream's first chunk, if it has one before the
  // first token; in a later chunk; and in a whole reply.
  virtual Json opening() { return nullptr; }
  virtual Json chunk(int choice, const Piece& piece) = 0;
  virtual Json whole(int choice, const Piece& piece) = 0;
  /// Its `logprobs`, if they were asked for. They are written as text, since as one value they could take gigabytes.
  /// It is called after chunk() or whole().
  virtual void write_logprobs(int choice, const Piece& piece, const Sink& out) = 0;

  bool streams() const { return stream_; }
  /// An array of `count` values, each of which is made only when it is written.
  static void write_array(std::size_t count, const std::function<Json(std::size_t)>& value_at, const Sink& out);

 private:
  Json usage() const;
  void write_choice(int choice, const Json& fields, const Piece& piece, const Ending* ending, const Sink& out);
  /// The text of a reply or a chunk before its choices, and after them.
  std::string before_choices() const;
  static std::string after_choices(const Json& more);
  void emit(int choice, const Json& fields, const Piece& piece, const Ending* ending = nullptr);
  void emit_usage() const;
  /// Writes the choices that have ended, as far as they are in order, and sends the reply after the last.
  void write_ended(const Ending& latest);

  std::shared_ptr<http::Exchange> exchange_;
  bool stream_;
  bool usage_chunk_;
  bool scored_;
  int per_prompt_;
  Json envelope_;               ///< Without the choices.
  std::vector<Piece> replies_;  ///< Unless it streams. Each is emptied as it is written to `body_`.
  std::shared_ptr<http::ReplyBuffer> body_;
  int written_ = 0;
  bool failed_ = false;
  std::map<int, Ending> endings_;
};

/// OpenAI's `n`.
int read_choices(const Fields& body);

}  // namespace giveway::api
