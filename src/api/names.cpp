#include "api/names.h"

#include <fnmatch.h>

#include <set>

#include "base/clock.h"
#include "base/error.h"

namespace giveway::api {

Names::Names(std::string base, const std::vector<std::string>& aliases, const jobs::Adapters& adapters)
    : base_(std::move(base)), adapters_(adapters), created_(unix_seconds()) {
  for (const std::string& alias : aliases) {
    const std::size_t equals = alias.find('=');
    if (equals == 0 || alias.empty() || equals + 1 == alias.size())
      refuse("--alias takes PATTERN or PATTERN=ADAPTER, not '{}'.", alias);
    aliases_.push_back({alias.substr(0, equals),
                        equals == std::string::npos ? std::nullopt : std::optional(alias.substr(equals + 1))});
  }
}

std::optional<std::string> Names::adapter_for(const std::optional<std::string>& model) const {
  if (!model || model->empty() || *model == base_ || *model == Path(base_).filename()) return std::nullopt;
  if (adapters_.stable_names().find(*model)) return adapters_.stable_names().target(*model);
  if (const auto adapter = adapters_.find(*model)) return adapter->at("id").get<std::string>();
  for (const Alias& alias : aliases_) {
    if (::fnmatch(alias.pattern.c_str(), model->c_str(), 0) != 0) continue;
    if (alias.adapter && adapters_.stable_names().find(*alias.adapter))
      return adapters_.stable_names().target(*alias.adapter);
    return alias.adapter ? std::optional(adapters_.describe(*alias.adapter).at("id").get<std::string>()) : std::nullopt;
  }
  std::string known;
  for (const Json& object : list()) known += (known.empty() ? "" : ", ") + object.at("id").get<std::string>();
  throw Error(
      Fault::kNotFound,
      fmt::format("There is no model '{}'. There are: {}. To answer to other names, start the server with --alias.",
                  *model, known),
      "model", "model_not_found");
}

std::vector<Json> Names::list() const {
  std::vector<Json> models;
  std::set<std::string> seen;
  const auto add = [&](const std::string& id, const Json& created, const Json& parent) {
    if (seen.insert(id).second)
      models.push_back(
          {{"id", id}, {"object", "model"}, {"created", created}, {"owned_by", "giveway"}, {"parent", parent}});
  };
  add(base_, created_, nullptr);
  for (const Json& stable : adapters_.stable_names().list()) add(stable.at("id"), stable.at("created_at"), base_);
  for (const Json& adapter : adapters_.list()) {
    if (!adapter.at("short_name").is_null()) add(adapter.at("short_name"), adapter.at("created_at"), base_);
    add(adapter.at("id"), adapter.at("created_at"), base_);
  }
  for (const Alias& alias : aliases_) {
    if (alias.pattern.find_first_of("*?[") == std::string::npos) add(alias.pattern, created_, base_);
  }
  return models;
}

}  // namespace giveway::api
