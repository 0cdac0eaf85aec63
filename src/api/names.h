#pragma once

#include <optional>
#include <string>
#include <vector>

#include "jobs/adapters.h"

namespace giveway::api {

/// What a request's `model` can be: the base, an adapter, or an alias of either.
class Names {
 public:
  /// Each alias is PATTERN or PATTERN=ADAPTER, with a shell's wildcards. Real names come before them.
  Names(std::string base, const std::vector<std::string>& aliases, const jobs::Adapters& adapters);

  const std::string& base() const { return base_; }
  /// An adapter's full name, or nothing for the base. An unknown name fails with kNotFound.
  std::optional<std::string> adapter_for(const std::optional<std::string>& model) const;
  /// OpenAI's object for every name that is not a pattern.
  std::vector<Json> list() const;

 private:
  struct Alias {
    std::string pattern;
    std::optional<std::string> adapter;
  };

  std::string base_;
  std::vector<Alias> aliases_;
  const jobs::Adapters& adapters_;
  std::int64_t created_;
};

}  // namespace giveway::api
