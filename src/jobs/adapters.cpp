#include "jobs/adapters.h"

#include <algorithm>
#include <set>

#include "base/clock.h"
#include "base/error.h"
#include "base/strings.h"

namespace giveway::jobs {
namespace {

using store::Table;

/// Adapters that stay in memory when no turn is using them.
constexpr std::size_t kRecent = 8;
constexpr int kMostInMemory = 64;
constexpr std::size_t kLongestName = 64;

Json object_for(const std::string& name, const Adapters::Origin& origin, const model::AdapterShape& shape,
                const model::Config& config) {
  std::set<formats::Target> targets;
  for (const auto& place : shape.places) targets.insert(place.second);
  Json names = Json::array();
  for (const formats::Target target : targets) names.push_back(formats::kTargetNames[target].peft);
  return {{"id", name},
          {"object", "adapter"},
          {"created_at", unix_seconds()},
          {"source", origin.source},
          {"short_name", or_null(origin.short_name)},
          {"rank", shape.rank},
          {"alpha", shape.alpha},
          {"targets", names},
          {"bytes", sizeof(float) * shape.parameters(config)}};
}

}  // namespace

void Adapters::check_name(const std::string& name, const std::string& field) const {
  const auto forbidden = [](unsigned char c) { return c < ' ' || c == 0x7F || c == '/' || c == '\\' || c == '"'; };
  const auto reject = [&](std::string_view problem) {
    throw Error(Fault::kInvalid, fmt::format("'{}' {}.", field, problem), field);
  };
  if (name.empty() || name.size() > kLongestName || name != trim(name) || name.front() == '.' ||
      std::ranges::any_of(name, forbidden) || Json::parse(to_text(name)) != name) {
    reject(fmt::format(
        "must be 1 to {} bytes of text, with no slash or quote, no dot at its start and no space at its ends",
        kLongestName));
  }
  if (name.starts_with("ft:")) reject("must not start with 'ft:', as the names of jobs' adapters do");
  if (name == Path(model_.name).filename()) reject("must not be the base model's name");
}

Json Adapters::add(const std::string& name, const Origin& origin, const formats::AdapterFile& file,
                   const std::function<void()>& pause) {
  const bool upload = origin.source == "upload";
  Json object = object_for(name, origin, model::checked_shape(model_, file), model_.config);
  const std::string stored = random_id("adapter-") + ".gguf";
  object["internal"] = {{"file", stored}};
  formats::AdapterFile stamped = file;
  stamped.architecture = model_.config.family.architecture;
  stamped.base_name = model_.name;
  stamped.base_fingerprint = model_.fingerprint;
  AtomicFile out(store_.adapter_path(stored));
  formats::write_gguf_adapter(stamped, model_.config.interleaved_head(), [&](std::string_view bytes) {
    out.append(bytes);
    if (pause) pause();
  });

  const std::scoped_lock lock(writing_);
  // A job that was cut off may write its own adapter a second time.
  const std::optional<Json> old = find(name);
  if (upload && (old || stable_.find(name)))
    throw Error(Fault::kInvalid,
                fmt::format("There is already an adapter called '{}'. Delete it, or use another name.", name), "name");
  out.commit();
  store_.database().put(Table::kAdapters, object, origin.short_name.value_or(""));
  if (old) std::filesystem::remove(store_.adapter_path(old->at("internal").at("file")));
  return object;
}

void Adapters::lend(const std::string& name, std::shared_ptr<const model::Adapter> adapter) {
  check_name(name, "--lora");
  if (lent_.contains(name)) refuse("--lora gives the name '{}' twice.", name);
  if (stable_.find(name)) refuse("--lora gives the name '{}', which is a stable name.", name);
  lent_[name] = {object_for(name, {"flag", {}}, adapter->shape(), model_.config), std::move(adapter)};
}

void Adapters::remove(const std::string& name) {
  if (lent_.contains(name))
    refuse("The adapter '{}' comes from --lora. Start the server without that flag to remove it.", name);
  const std::scoped_lock lock(writing_, loading_, mutex_);
  if (stable_.find(name)) return stable_.remove(name);
  const Json object = describe(name);
  if (const std::vector<std::string> names = stable_.pointing_to(object.at("id")); !names.empty())
    refuse("The stable name '{}' points to this adapter. Promote another, or roll it back, first.", names.front());
  const std::string stored = object.at("internal").at("file");
  store_.database().sql().transaction([&] {
    stable_.forget(object.at("id"));
    store_.database().remove(Table::kAdapters, object.at("id"));
  });
  std::erase(recent_, loaded_[stored].lock());
  loaded_.erase(stored);
  std::error_code ignored;
  std::filesystem::remove(store_.adapter_path(stored), ignored);
}

void Adapters::check_stable(const std::string& name, const std::string& field) const {
  check_name(name, field);
  if (stable_.find(name) || !find(name)) return;
  throw Error(Fault::kInvalid,
              fmt::format("'{}' is '{}', which is an adapter's name. A stable name needs one of its own.", field, name),
              field);
}

void Adapters::reserve_stable(const std::string& name, const std::string& field) {
  const std::scoped_lock lock(writing_);
  check_stable(name, field);
  stable_.push(name, std::nullopt);
}

Json Adapters::promote(const std::string& name, const std::string& stable, const Json* from) {
  if (lent_.contains(name)) refuse("The adapter '{}' comes from --lora, and is not stored. Upload it first.", name);
  const std::scoped_lock lock(writing_);
  check_stable(stable, "to");
  const std::string id = describe(name).at("id");
  if (const Json now = or_null(stable_.target(stable)); from && now != *from && now != id)
    refuse("'{}' was moved while the gate ran.", stable);
  return stable_.push(stable, id);
}

Json Adapters::roll_back(const std::string& stable) {
  const std::scoped_lock lock(writing_);
  return stable_.roll_back(stable);
}

std::vector<Json> Adapters::list() const {
  std::vector<Json> objects = store_.database().list(Table::kAdapters);
  for (const auto& entry : lent_) objects.push_back(entry.second.object);
  return objects;
}

std::optional<Json> Adapters::find(const std::string& name) const {
  if (name.empty()) return std::nullopt;
  if (lent_.contains(name)) return std::optional<Json>(std::in_place, lent_.at(name).object);
  if (std::optional<Json> exact = store_.database().get(Table::kAdapters, stable_.target(name).value_or(name)))
    return exact;
  const std::vector<Json> newest = store_.database().list(Table::kAdapters, {.owner = name, .limit = 1});
  return newest.empty() ? std::nullopt : std::optional<Json>(std::in_place, newest.front());
}

Json Adapters::describe(const std::string& name) const {
  std::optional<Json> object = find(name);
  if (!object && stable_.find(name)) refuse("'{}' points to the base, and so has no adapter.", name);
  if (!object) throw Error(Fault::kNotFound, fmt::format("There is no adapter '{}'. /v1/adapters lists them.", name));
  return std::move(*object);
}

std::shared_ptr<const model::Adapter> Adapters::load(const std::string& name) {
  if (lent_.contains(name)) return lent_.at(name).adapter;
  const std::string stored = describe(name).at("internal").at("file");
  const auto keep = [&](std::shared_ptr<const model::Adapter> fresh) {
    const std::scoped_lock lock(mutex_);
    std::shared_ptr<const model::Adapter> adapter = fresh ? std::move(fresh) : loaded_[stored].lock();
    if (!adapter) return adapter;
    loaded_[stored] = adapter;
    std::erase(recent_, adapter);
    recent_.push_front(adapter);
    if (recent_.size() > kRecent) recent_.pop_back();
    return adapter;
  };
  if (auto adapter = keep(nullptr)) return adapter;
  const std::scoped_lock lock(loading_);  // Turns on adapters that are in memory do not wait for this one.
  if (auto adapter = keep(nullptr)) return adapter;
  {
    const std::scoped_lock counting(mutex_);
    std::erase_if(loaded_, [](const auto& entry) { return entry.second.expired(); });
    if (std::ssize(loaded_) >= kMostInMemory)
      throw Error(Fault::kBusy, fmt::format("Turns are using {} adapters already. Try again shortly.", kMostInMemory));
  }
  return keep(std::make_shared<model::Adapter>(
      model_, formats::read_gguf_adapter(store_.adapter_path(stored), model_.config.interleaved_head())));
}

}  // namespace giveway::jobs
