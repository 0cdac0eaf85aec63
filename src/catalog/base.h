#pragma once

#include "adapters/exports.h"
#include "catalog/load.h"
#include "infer/decode.h"
#include "model/read_work.h"
#include "sched/costs.h"
#include "train/memory_plan.h"

namespace giveway::catalog {

/// How much of the machine one base may take.
struct Limits {
  int context = 0;  ///< The longest turn, in tokens.
  int pages = 0;    ///< At least least_pages(context).
  ggml_type cache_type = GGML_TYPE_F16;
  int parallel = 8;  ///< Turns in progress.
  train::MemoryBudget training{};
};

/// The pages that are kept free for short turns.
int kept_pages(int context);
/// The smallest pool that holds the longest turn beside those.
int least_pages(int context);
/// The recurrent states in the pool: two for each place, the kept one included, and two more that are always snapshots.
constexpr int states_for(int parallel) { return 2 * (parallel + 1) + 2; }

/// What a base's work takes on this machine, as learned from the slices that have run.
struct Costs {
  model::ReadWork read_work;
  sched::StageRates stages;
  sched::StageRates side_lane_stages;

  sched::ReadCost reading() const;
};

/// The bytes in a base's state folder.
struct DiskUse {
  std::uint64_t files = 0;
  std::uint64_t adapters = 0;
  std::uint64_t checkpoints = 0;
  std::uint64_t resume_files = 0;
  std::uint64_t database = 0;

  std::uint64_t total() const { return files + adapters + checkpoints + resume_files + database; }
  std::array<std::pair<const char*, std::uint64_t>, 5> by_kind() const {
    return {{{"files", files},
             {"adapters", adapters},
             {"checkpoints", checkpoints},
             {"resume", resume_files},
             {"database", database}}};
  }
};

/// One model and all that goes with it. The engine, the jobs and the routes reach a model only through this.
/// Any thread may use it, apart from runtime().
class Base {
 public:
  /// What changes as the base runs. Only the engine's threads may touch it.
  struct Runtime {
    infer::KvPool pool;
    infer::Decoder decoder;
    Costs costs;

    Runtime(const model::Model& model, const Limits& limits);
  };

  /// Opens the model's folder under `state_root`, and allocates its pool.
  Base(LoadedModel loaded, const Limits& limits, const Path& state_root);
  Base(const Base&) = delete;
  Base& operator=(const Base&) = delete;

  const std::string& name() const { return loaded_.model.name; }
  const model::Model& model() const { return loaded_.model; }
  const model::Config& config() const { return loaded_.model.config; }
  const chat::Prompter& prompter() const { return loaded_.prompter; }
  const text::Tokenizer& tokenizer() const { return loaded_.prompter.tokenizer(); }
  const LoadedModel& loaded() const { return loaded_; }
  const Limits& limits() const { return limits_; }

  store::Store& store() { return store_; }
  adapters::Registry& adapters() { return adapters_; }
  adapters::Exports& exports() { return exports_; }
  DiskUse disk_use() const;

  Runtime& runtime() { return runtime_; }

 private:
  const LoadedModel loaded_;
  const Limits limits_;
  store::Store store_;
  adapters::Registry adapters_;
  adapters::Exports exports_;
  Runtime runtime_;
};

}  // namespace giveway::catalog
