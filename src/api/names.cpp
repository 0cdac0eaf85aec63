#include "api/names.h"

#include <fmt/ranges.h>
#include <fnmatch.h>

#include <set>

#include "base/clock.h"
#include "base/error.h"

namespace giveway::api {

Names::Names(catalog::Base& base, const std::vector<std::string>& aliases) : base_(base), created_(unix_seconds()) {
  for (const std::string& alias : aliases) {
    const std::size_t equals = alias.find('=');
    if (equals == 0 || alias.empty() || equals + 1 == alias.size())
      refuse("--alias takes PATTERN or PATTERN=ADAPTER, not '{}'.", alias);
    aliases_.push_back({alias.substr(0, equals),
                        equals == std::string::npos ? std::nullopt : std::optional(alias.substr(equals + 1))});
  }
}

std::optional<std::string> Names::adapter_for(const std::optional<std::string>& model) const {
  if (!model || model->empty() || *model == base_.name() || *model == Path(base_.name()).filename())
    return std::nullopt;
  const adapters::Registry& registry = base_.adapters();
  if (const auto stable = registry.stable_names().find(*model)) return stable->target();
  if (const auto record = registry.find(*model)) return record->name;
  for (const Alias& alias : aliases_) {
    if (::fnmatch(alias.pattern.c_str(), model->c_str(), 0) != 0) continue;
    if (!alias.adapter) return std::nullopt;
    if (const auto stable = registry.stable_names().find(*alias.adapter)) return stable->target();
    return registry.get(*alias.adapter).name;
  }
  refuse_unknown(*model);
}

void Names::refuse_unknown(const std::string& model) const {
  constexpr std::size_t kMostShown = 12;
  const std::vector<Listed> all = list();
  std::vector<std::string> names;
  // The names that people chose come before those that jobs made up.
  for (const bool made_up : {false, true}) {
    for (const Listed& each : all) {
      if (!each.is_checkpoint && each.name.starts_with("ft:") == made_up) names.push_back(each.name);
    }
  }
  names.resize(std::min(names.size(), kMostShown));
  const std::string more =
      all.size() > names.size() ? fmt::format(", and {} more that /v1/models lists", all.size() - names.size()) : "";
  throw Error(
      Fault::kNotFound,
      fmt::format(
          "There is no model '{:.200}'. There are: {}{}. To answer to other names, start the server with --alias.",
          model, fmt::join(names, ", "), more),
      "model", "model_not_found");
}

std::vector<Names::Listed> Names::list() const {
  std::vector<Listed> models = {{base_.name(), created_, std::nullopt}};
  std::set<std::string> seen = {base_.name()};
  const auto add = [&](const std::string& name, std::int64_t created_at, bool is_checkpoint = false) {
    if (seen.insert(name).second) models.push_back({name, created_at, base_.name(), is_checkpoint});
  };
  for (const adapters::StableName& stable : base_.adapters().stable_names().list()) add(stable.name, stable.created_at);
  for (const adapters::Record& record : base_.adapters().list()) {
    if (record.origin.suffix) add(*record.origin.suffix, record.created_at);
    add(record.name, record.created_at, record.origin.source == adapters::Source::kCheckpoint);
  }
  for (const Alias& alias : aliases_) {
    if (alias.pattern.find_first_of("*?[") == std::string::npos) add(alias.pattern, created_);
  }
  return models;
}

}  // namespace giveway::api
