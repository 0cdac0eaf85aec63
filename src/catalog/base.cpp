#include "catalog/base.h"

#include "base/error.h"
#include "catalog/identity.h"
#include "sched/turn.h"

namespace giveway::catalog {
namespace {

/// 0 for a file that has just been deleted.
std::uint64_t size_of(const Path& file) {
  std::error_code gone;
  const std::uint64_t size = std::filesystem::file_size(file, gone);
  return gone ? 0 : size;
}

/// Of the files that lie directly in it.
std::uint64_t size_of_folder(const Path& folder) {
  std::uint64_t size = 0;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(folder, ignored)) size += size_of(entry.path());
  return size;
}

}  // namespace

int kept_pages(int context) { return infer::KvPool::pages_for(std::min(sched::kShortTokens, context)); }

int least_pages(int context) { return infer::KvPool::pages_for(context) + kept_pages(context); }

sched::ReadCost Costs::reading() const {
  sched::ReadCost cost;
  for (const auto& [key, work] : read_work.per_token) cost.per_token += stages.predict(key, work);
  for (const auto& [key, work] : read_work.per_key) cost.per_key += stages.predict(key, work);
  return cost;
}

Base::Runtime::Runtime(const model::Model& model, const Limits& limits)
    : pool(model, limits.pages, limits.cache_type, states_for(limits.parallel)),
      decoder(model, pool),
      costs{model::read_work(model)} {}

Base::Base(LoadedModel loaded, const Limits& limits, const Path& state_root)
    : loaded_(std::move(loaded)),
      limits_(limits),
      store_(find_state_folder(state_root, loaded_)),
      adapters_(loaded_.model, loaded_.sketch, store_),
      exports_(loaded_.model, store_, adapters_),
      runtime_(loaded_.model, limits) {
  invariant(limits.pages >= least_pages(limits.context), "the pool cannot hold the longest turn");
  record_base(store_, loaded_);
}

DiskUse Base::disk_use() const {
  DiskUse use{.files = size_of_folder(store_.files_folder()),
              .adapters = size_of_folder(store_.adapters_folder()),
              .resume_files = size_of_folder(store_.resume_folder()),
              .database = size_of_folder(store_.folder())};
  for (const std::string& file : adapters_.stored().checkpoint_files())
    use.checkpoints += size_of(store_.adapter_path(file));
  use.adapters -= std::min(use.adapters, use.checkpoints);
  return use;
}

}  // namespace giveway::catalog
