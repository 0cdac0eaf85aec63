#pragma once

#include "catalog/base.h"

namespace giveway::api {

/// What a request's `model` stands for.
struct ModelRef {
  catalog::Base& base;
  std::optional<std::string> adapter;  ///< Its full name.

  const std::string& name() const { return adapter ? *adapter : base.name(); }
  /// The adapter's default system message.
  std::optional<std::string> instruction() const {
    return adapter ? base.adapters().get(*adapter).instruction : std::nullopt;
  }
};

/// What a request's `model` can be: the base, an adapter, or an alias of either.
class Names {
 public:
  struct Listed {
    std::string name;
    std::int64_t created_at;
    std::optional<std::string> parent;  ///< Its base's name, unless it is a base.
    bool is_checkpoint = false;
  };

  /// Each alias is PATTERN or PATTERN=ADAPTER, with a shell's wildcards. Real names come before them.
  Names(catalog::Base& base, const std::vector<std::string>& aliases);

  /// An unknown name fails with kNotFound.
  ModelRef resolve(const std::optional<std::string>& model) const { return {base_, adapter_for(model)}; }
  /// Every name that is not a pattern.
  std::vector<Listed> list() const;

 private:
  struct Alias {
    std::string pattern;
    std::optional<std::string> adapter;
  };

  std::optional<std::string> adapter_for(const std::optional<std::string>& model) const;
  [[noreturn]] void refuse_unknown(const std::string& model) const;

  catalog::Base& base_;
  std::vector<Alias> aliases_;
  std::int64_t created_;
};

}  // namespace giveway::api
