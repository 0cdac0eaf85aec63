#include "adapters/stable_names.h"

#include <algorithm>

#include "base/clock.h"
#include "base/error.h"

namespace giveway::adapters {
namespace {

StableName stable_name_in(const Json& document) {
  StableName stable{document.at("id"), document.at("created_at")};
  document.at("history").get_to(stable.history);
  document.value("rolled_back", Json::array()).get_to(stable.rolled_back);  // Early ones lack it.
  return stable;
}

}  // namespace

std::optional<StableName> StableNames::find(const std::string& name) const {
  const std::optional<Json> document = database_.get(store::Table::kNames, name);
  return document ? std::optional(stable_name_in(*document)) : std::nullopt;
}

std::vector<StableName> StableNames::list() const {
  std::vector<StableName> names;
  for (const Json& document : database_.list(store::Table::kNames)) names.push_back(stable_name_in(document));
  return names;
}

std::optional<std::string> StableNames::target(const std::string& name) const {
  const std::optional<StableName> stable = find(name);
  return stable ? stable->target() : std::nullopt;
}

StableName StableNames::push(const std::string& name, const std::optional<std::string>& adapter) {
  StableName stable;
  database_.sql().transaction([&] {
    stable = find(name).value_or(StableName{name, unix_seconds()});
    if (adapter && adapter != stable.target()) stable.history.push_back(*adapter);
    save(stable);
  });
  return stable;
}

StableName StableNames::roll_back(const std::string& name) {
  StableName stable;
  database_.sql().transaction([&] {
    const std::optional<StableName> found = find(name);
    if (!found)
      throw Error(Fault::kNotFound, fmt::format("There is no stable name '{}'. Promoting an adapter makes one.", name));
    stable = *found;
    if (stable.history.empty()) refuse("'{}' points to the base already.", name);
    stable.rolled_back.push_back(stable.history.back());
    stable.history.pop_back();
    save(stable);
  });
  return stable;
}

void StableNames::forget(const std::string& adapter) {
  database_.sql().transaction([&] {
    for (StableName& stable : list()) {
      if (std::erase(stable.history, adapter) == 0) continue;
      stable.history.erase(std::ranges::unique(stable.history).begin(), stable.history.end());
      save(stable);
    }
  });
}

void StableNames::save(const StableName& stable) {
  database_.put(store::Table::kNames, {{"id", stable.name},
                                       {"object", "stable_name"},
                                       {"created_at", stable.created_at},
                                       {"history", stable.history},
                                       {"rolled_back", stable.rolled_back},
                                       {"target", or_null(stable.target())}});
}

}  // namespace giveway::adapters
