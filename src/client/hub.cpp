#include "client/hub.h"

#include <algorithm>
#include <cctype>
#include <set>

#include "base/error.h"
#include "base/strings.h"
#include "client/hub_cache.h"
#include "client/hub_files.h"
#include "client/hub_remote.h"
#include "client/reply.h"

namespace giveway::client {
namespace {

bool is_hub_name(std::string_view name) {
  const auto allowed = [](unsigned char c) { return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.'; };
  return !name.empty() && name.front() != '.' && std::ranges::all_of(name, allowed);
}

std::set<std::string> shards_in(const Path& index_file) {
  const Json index = parse_json(read_file(index_file), kWeightsIndex);
  std::set<std::string> shards;
  for (const Json& shard : field(index, "weight_map")) {
    if (shard.is_string()) shards.insert(shard.get<std::string>());
  }
  return shards;
}

/// The model's path, if each of its files is in the snapshot or `obtain` puts it there.
std::optional<Path> assemble(const HubCache& cache, const std::string& commit, const ModelFiles& model,
                             const std::function<bool(const std::string&)>& obtain) {
  const auto have = [&](const std::string& name) {
    return std::filesystem::exists(cache.file(commit, name)) || obtain(name);
  };
  if (!std::ranges::all_of(model.names, have)) return std::nullopt;
  if (model.is_gguf) return cache.file(commit, model.names.front());
  const bool sharded = model.names.back() == kWeightsIndex;
  if (sharded && !std::ranges::all_of(shards_in(cache.file(commit, model.names.back())), have)) return std::nullopt;
  return cache.snapshot(commit);
}

std::optional<Path> find_cached(const HubCache& cache, const std::string& quant) {
  const std::optional<Revision> revision = cache.main_revision();
  if (!revision) return std::nullopt;
  const std::optional<ModelFiles> model = choose_files(revision->files, quant);
  if (!model) return std::nullopt;
  return assemble(cache, revision->commit, *model, [](const std::string&) { return false; });
}

void download(const HubRemote& remote, const HubCache& cache, const std::string& commit, const std::string& name) {
  const RemoteFile file = remote.describe(commit, name);
  cache.store(commit, name, file.etag, [&](const Path& partial) { remote.download(file, partial); });
}

}  // namespace

bool is_hub_id(std::string_view text) {
  const std::vector<std::string> tagged = split(text, ':');
  const std::vector<std::string> names = split(tagged.front(), '/');
  return names.size() == 2 && std::ranges::all_of(names, is_hub_name) &&
         (tagged.size() == 1 || (tagged.size() == 2 && is_hub_name(tagged.back())));
}

std::optional<Path> cached_model(const std::string& id) {
  if (!is_hub_id(id) || id.find(':') != std::string::npos) return std::nullopt;
  return find_cached(HubCache(HubSettings::from_environment().cache, id), "");
}

Path fetch_model(const std::string& id) {
  if (!is_hub_id(id)) refuse("'{}' is not a hub id. Write owner/name, or owner/name:Q4_K_M for a GGUF file.", id);
  const std::vector<std::string> tagged = split(id, ':');
  const std::string& repository = tagged.front();
  const std::string quant = tagged.size() == 2 ? tagged.back() : "";

  const HubSettings settings = HubSettings::from_environment();
  const HubCache cache(settings.cache, repository);
  if (const std::optional<Path> path = find_cached(cache, quant)) return *path;
  if (settings.offline) refuse("{} is not in {}. Unset HF_HUB_OFFLINE to download it.", id, settings.cache.string());

  const HubRemote remote(settings, repository);
  const Revision revision = remote.main_revision();
  const std::optional<ModelFiles> model = choose_files(revision.files, quant);
  if (!model) refuse("{} {}", repository, explain_no_model(revision.files, quant));
  const std::optional<Path> path = assemble(cache, revision.commit, *model, [&](const std::string& name) {
    if (std::ranges::find(revision.files, name) == revision.files.end()) return false;
    download(remote, cache, revision.commit, name);
    return true;
  });
  if (!path) refuse("{} lacks some shards of its weights. Choose another repository.", repository);
  cache.set_main_revision(revision);
  return *path;
}

}  // namespace giveway::client
