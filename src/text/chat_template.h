#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/json.h"

namespace giveway::formats {
class ModelFiles;
}

namespace giveway::text {

/// A Jinja chat template, rendered as transformers renders it. Any thread may use it.
class ChatTemplate {
 public:
  explicit ChatTemplate(std::string_view source);

  const std::string& source() const { return source_; }
  /// A template that raises, or runs out of fuel, is a refusal.
  std::string render(const Json& variables) const;

 private:
  struct Crate;

  std::string source_;
  std::shared_ptr<const Crate> crate_;
};

/// The source of a model's own template, if it has one.
std::optional<std::string> template_of(const formats::ModelFiles& files);

}  // namespace giveway::text
