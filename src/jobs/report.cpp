#include "jobs/report.h"

#include <algorithm>
#include <cmath>

#include "train/trainer.h"

namespace giveway::jobs {
namespace {

constexpr int kProbeTokens = 97;
constexpr int kProbeLayers = 4;
constexpr std::size_t kBatchesSampled = 16;

/// The idle time of one pass over `examples`, from the stages of some batches, which are planned and not run.
Seconds pass_time(const Workshop& workshop, const Settings& settings, const Dataset& examples, bool learn) {
  Seconds time{};
  const auto predict = [&](model::Stages& stages, double) { time += workshop.engine.predict(stages); };
  std::optional<train::Preference> preference;
  if (settings.dpo.value_or(false)) preference = {settings.beta, {}};
  train::Trainer trainer(workshop.model, std::make_shared<model::Adapter>(workshop.model, workshop.shape_for(settings)),
                         preference, workshop.memory_for(settings), predict);
  const std::size_t count = std::min(examples.size(), kBatchesSampled * settings.batch_size);
  std::vector<train::Example> batch;
  double tokens = 0;
  for (std::size_t i = 0; i < count; ++i) {
    batch.push_back(examples.at(i * examples.size() / count));
    tokens += examples.tokens(i * examples.size() / count);
    if (std::ssize(batch) < settings.batch_size && i + 1 < count) continue;
    learn ? trainer.accumulate(batch) : trainer.evaluate(batch);
    batch.clear();
  }
  return tokens > 0 ? time * static_cast<double>(examples.tokens()) / tokens : time;
}

Json spread_of(std::vector<int> lengths) {
  std::erase(lengths, 0);
  if (lengths.empty()) return nullptr;
  std::ranges::sort(lengths);
  const auto percentile = [&](std::size_t percent) { return lengths[(lengths.size() * percent - 1) / 100]; };
  return {{"min", lengths.front()}, {"p50", percentile(50)}, {"p95", percentile(95)}, {"max", lengths.back()}};
}

Json sample_of(const Prepared& file, const text::Tokenizer& tokenizer) {
  if (file.examples.size() == 0) return nullptr;
  const train::Sample sample = file.examples.at(0).front();
  Json parts = Json::array();
  for (std::size_t i = 0; i < sample.tokens.size(); ++i) {
    const bool trained = i > 0 && sample.trained[i] != 0;
    if (parts.empty() || parts.back()["trained"] != trained) parts.push_back({{"text", ""}, {"trained", trained}});
    parts.back()["text"].get_ref<std::string&>() += tokenizer.bytes(sample.tokens[i]);
  }
  return {{"line", file.first_line}, {"parts", parts}};
}

}  // namespace

void learn_rates(const Workshop& workshop) {
  const Settings probe{.top_layers = kProbeLayers};
  const train::MemoryBudget any{SIZE_MAX, 0};
  train::Trainer trainer(workshop.model, train::new_adapter(workshop.model, probe.shape(workshop.model.config), 0),
                         std::nullopt, any, [&](model::Stages& stages, double) { workshop.engine.train(stages, 0); });
  const std::vector<train::Example> examples = {
      {{Tokens(kProbeTokens, 0), std::vector<std::uint8_t>(kProbeTokens, 1)}}};
  workshop.engine.begin_job(workshop.pacing);
  const std::unique_ptr<engine::Engine, void (*)(engine::Engine*)> ender(
      &workshop.engine, [](engine::Engine* engine) { engine->end_job(); });
  trainer.step(examples, 0);
}

Json report_on(const Workshop& workshop, const Settings& settings, const Data& data) {
  const Prepared& file = data.training;
  Seconds expected = settings.epochs * pass_time(workshop, settings, file.examples, true);
  Json validation;
  if (const auto& held = data.validation) {
    expected += (settings.epochs + 1) * pass_time(workshop, settings, held->examples, false);
    validation = {{"rows", held->lengths.size()},
                  {"tokens", held->examples.tokens()},
                  {"trained_tokens", held->examples.trained_tokens()},
                  {"rows_too_long", held->too_long.count}};
  }
  std::vector<std::string> warnings = data.warnings;
  if (data.obstacle) warnings.push_back("The job would fail. " + *data.obstacle);
  return {{"object", "fine_tuning.report"},
          {"method", settings.dpo.value_or(false) ? "dpo" : "supervised"},
          {"would_train", !data.obstacle},
          {"rows", file.lengths.size()},
          {"rows_kept", std::ssize(file.lengths) - file.truncated - std::ssize(file.skipped)},
          {"rows_truncated", file.truncated},
          {"rows_skipped", file.skipped.size()},
          {"rows_too_long", file.too_long.count},
          {"too_long_lines", file.too_long.first},
          {"fit", name_of(settings.fit)},
          {"max_seq_len", or_null(settings.max_seq_len)},
          {"tokens", file.examples.tokens()},
          {"trained_tokens", file.examples.trained_tokens()},
          {"row_tokens", spread_of(file.lengths)},
          {"epochs", settings.epochs},
          {"steps", settings.epochs * data.steps_per_epoch},
          {"memory_mib", (data.memory_bytes >> 20) + 1},
          {"expected_s", std::ceil(expected.count())},
          {"warnings", warnings},
          {"sample", sample_of(file, workshop.prompter.tokenizer())},
          {"validation", validation}};
}

}  // namespace giveway::jobs
