#include "jobs/stable_names.h"

#include "base/clock.h"
#include "base/error.h"

namespace giveway::jobs {

std::optional<std::string> StableNames::target(const std::string& name) const {
  const std::optional<Json> stable = find(name);
  return stable && !stable->at("target").is_null() ? std::optional(stable->at("target").get<std::string>())
                                                   : std::nullopt;
}

std::vector<std::string> StableNames::pointing_to(const std::string& adapter) const {
  std::vector<std::string> names;
  for (const Json& stable : list()) {
    if (stable.at("target") == adapter) names.push_back(stable.at("id"));
  }
  return names;
}

Json StableNames::push(const std::string& name, const std::optional<std::string>& adapter) {
  Json stable;
  database_.sql().transaction([&] {
    stable = find(name).value_or(
        Json({{"id", name}, {"object", "stable_name"}, {"created_at", unix_seconds()}, {"history", Json::array()}}));
    std::vector<std::string> history = stable.at("history");
    if (adapter && adapter != target(name)) history.push_back(*adapter);
    stable = save(stable, history);
  });
  return stable;
}

Json StableNames::roll_back(const std::string& name) {
  Json stable;
  database_.sql().transaction([&] {
    stable = find(name).value_or(Json());
    if (stable.is_null())
      throw Error(Fault::kNotFound, fmt::format("There is no stable name '{}'. Promoting an adapter makes one.", name));
    std::vector<std::string> history = stable.at("history");
    if (history.empty()) refuse("'{}' points to the base already.", name);
    history.pop_back();
    stable = save(stable, history);
  });
  return stable;
}

void StableNames::forget(const std::string& adapter) {
  database_.sql().transaction([&] {
    for (const Json& stable : list()) {
      std::vector<std::string> history = stable.at("history");
      if (std::erase(history, adapter) == 0) continue;
      history.erase(std::ranges::unique(history).begin(), history.end());
      save(stable, history);
    }
  });
}

Json StableNames::save(Json stable, const std::vector<std::string>& history) {
  stable.update({{"history", history}, {"target", history.empty() ? Json() : Json(history.back())}});
  database_.put(store::Table::kNames, stable);
  return stable;
}

}  // namespace giveway::jobs
