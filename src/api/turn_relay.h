#pragma once

#include <memory>
#include <string>
#include <vector>

#include "api/turn_request.h"

namespace giveway::api {

/// Some more of a reply.
struct Piece {
  std::string text;                   ///< Whole characters.
  std::vector<infer::Choice> tokens;  ///< Picked since the last piece. Their text may still be held back.
  std::vector<infer::Choice> prompt_scores;

  void append(const Piece& more);
};

struct Ending {
  bool by_length = false;
  int prompt_tokens = 0;
  int reply_tokens = 0;
  engine::TurnEnd turn;

  /// llama-server's `timings`, and the receipt under `giveway`.
  Json figures() const;
};

/// Writes a reply in one dialect. It is called on the network's thread: begin(), any add(), then end() or fail().
class ReplyWriter {
 public:
  virtual ~ReplyWriter() = default;

  virtual void begin() = 0;
  virtual void add(const Piece& piece) = 0;
  virtual void end(const Ending& ending) = 0;
  virtual void fail(const std::string& message) = 0;
};

/// Submits a turn, and passes its reply to `writer` as it comes. The turn stops if its client leaves. If the engine
/// refuses it, this throws and nothing has been written.
void start_turn(const Context& context, const std::shared_ptr<http::Exchange>& exchange, Turn turn,
                std::unique_ptr<ReplyWriter> writer);

}  // namespace giveway::api
