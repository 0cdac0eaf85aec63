#pragma once

#include <string>
#include <vector>

#include "api/context.h"
#include "base/fields.h"
#include "http/message.h"

namespace giveway::api {

/// A turn as a dialect asks for it.
struct Turn {
  engine::TurnRequest request;
  std::string model;  ///< The name that answers.
  std::vector<std::string> stops;
  bool starts_text = false;  ///< The reply is a text of its own, so the space that a tokenizer puts first is dropped.
};

/// Reads what every dialect spells alike: the model, adapters, priority, sampling, stops and the reply's length.
Turn read_turn(const Context& context, const http::Request& request, const Fields& body);

/// Refuses anything in the array but the ids of the model's tokens.
Tokens read_tokens(const Context& context, const Fields& body, std::string_view key, const Json& array);

}  // namespace giveway::api
