#pragma once

#include "base/error.h"
#include "base/fields.h"
#include "jobs/context.h"

namespace giveway::api {

/// The file in --train-dir that the field `key` names. Refuses anything but a bare name that ends in .gguf.
inline Path in_train_dir(const jobs::JobContext& context, const Fields& body, std::string_view key) {
  const std::string name = body.required_string(key);
  const auto forbidden = [](unsigned char c) { return c < ' ' || c == '/' || c == '\\'; };
  if (!name.ends_with(".gguf") || name.starts_with('.') || name.size() > 200 || std::ranges::any_of(name, forbidden)) {
    body.reject(key, "must be a bare file name that ends in .gguf, with no folder in it");
  }
  if (!context.train_dir) refuse("This route needs a folder for its files. Start the server with --train-dir.");
  return *context.train_dir / name;
}

}  // namespace giveway::api
