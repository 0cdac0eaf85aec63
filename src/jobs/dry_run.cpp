#include "jobs/dry_run.h"

#include "base/error.h"
#include "base/image_tokens.h"
#include "engine/background_task.h"
#include "jobs/memory.h"
#include "jobs/outcome.h"
#include "train/plan_stages.h"

namespace giveway::jobs {
namespace {

constexpr int kProbeTokens = 97;
constexpr int kProbeLayers = 4;
constexpr std::size_t kBatchesSampled = 16;
/// In copies of the adapter. Each resume file has the weights and two moments. While one is written there are three.
constexpr int kCopiesInResumeFiles = 9;

/// A dry run encodes no image. An image's tokens take as long to train on as those of text.
train::Example with_images_as_text(train::Example example) {
  for (train::Sample& sample : example) std::ranges::replace_if(sample.tokens, is_image_token, 0);
  return example;
}

/// The idle time of one pass over `examples`, from the stages of some batches.
Seconds pass_time(const JobContext& context, const Settings& settings, const data::Dataset& examples, bool learn) {
  const sched::StageRates rates = context.engine.rates(context.base);
  const train::MemoryPlan plan = plan_for(context.base, settings);
  const std::size_t count = std::min(examples.size(), kBatchesSampled * settings.batch_size);
  Seconds time{};
  double tokens = 0;
  std::vector<train::Example> batch;
  for (std::size_t i = 0; i < count; ++i) {
    batch.push_back(with_images_as_text(examples.at(i * examples.size() / count)));
    tokens += examples.tokens(i * examples.size() / count);
    if (std::ssize(batch) < settings.batch_size && i + 1 < count) continue;
    train::plan_stages(context.base.model(), plan, settings.objective, batch, learn,
                       [&](const model::Stages& stages) { time += engine::predicted_time(stages, rates); });
    batch.clear();
  }
  return tokens > 0 ? time * static_cast<double>(examples.tokens()) / tokens : time;
}

void add_disk_use(catalog::Base& base, DryRun& report) {
  const std::uint64_t adapter = sizeof(float) * shape_for(base, report.settings).parameters(base.config());
  report.disk_bytes = (report.epochs + 1) * adapter;
  report.peak_disk_bytes = report.disk_bytes + kCopiesInResumeFiles * adapter;
  std::error_code unknown;
  const std::uint64_t free = std::filesystem::space(base.store().folder(), unknown).available;
  if (unknown || free >= report.peak_disk_bytes) return;
  report.findings.warnings.push_back(
      fmt::format("The job needs up to {} MiB of disk, and {} MiB are free. `giveway prune` deletes old checkpoints.",
                  (report.peak_disk_bytes >> 20) + 1, free >> 20));
}

}  // namespace

void learn_rates(const JobContext& context, const std::function<void()>& between) {
  const model::Model& model = context.base.model();
  const train::MemoryBudget budget{context.base.limits().training.limit, 0};
  model::AdapterShape shape = adapters::LoraConfig{.top_layers = kProbeLayers}.shape(model.config);
  if (train::MemoryPlan(model, shape, budget).longest(1, kProbeTokens) < kProbeTokens) shape.rank = 1;
  const int tokens = train::MemoryPlan(model, shape, budget).longest(1, kProbeTokens);
  if (tokens == 0) return;  // The rates are then learned from the first job's own slices.

  engine::BackgroundTask task(context.engine, context.base, engine::TaskKind::kAwaited);
  train::Trainer trainer(model, train::new_adapter(model, shape, 0), train::Supervised(), {}, budget,
                         task.runner(between));
  const std::vector<train::Example> examples = {{{Tokens(tokens, 0), std::vector<std::uint8_t>(tokens, 1)}}};
  trainer.step(examples, 0);
}

DryRun report_on(const JobContext& context, const Settings& settings, const JobData& job) {
  DryRun report;
  report.settings = settings;
  report.findings = job.findings;
  report.epochs = job.epochs;
  report.steps = job.epochs * job.steps_per_epoch;
  report.memory_bytes = job.memory_bytes;
  report.training = data::report_on(job.training, context.base.tokenizer(), settings.objective);
  report.expected = job.epochs * pass_time(context, settings, job.training.examples, true);
  if (job.validation) {
    report.validation = data::report_on(*job.validation, context.base.tokenizer(), settings.objective);
    report.expected += (job.epochs + 1) * pass_time(context, settings, job.validation->examples, false);
  }
  report.likely = report.expected * likely_share_left(settings, 0, report.steps);
  add_disk_use(context.base, report);
  return report;
}

}  // namespace giveway::jobs
