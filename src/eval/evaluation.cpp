#include "eval/evaluation.h"

#include "adapters/lora_config.h"
#include "base/error.h"
#include "engine/background_task.h"
#include "engine/host_throttle.h"
#include "eval/score.h"

namespace giveway::eval {
namespace {

/// Rows may be as long as those that the smallest adapter could be trained on.
int longest_scored_row(const catalog::Base& base, const train::Objective& objective) {
  const train::MemoryBudget budget = base.limits().training;
  const train::MemoryPlan plan(base.model(), adapters::LoraConfig{.rank = 1}.shape(base.config()), budget);
  const int tokens = plan.longest(train::samples_together(objective), base.config().context);
  if (tokens == 0) refuse("No row can be scored in {} MiB (--train-mib). Raise it.", budget.limit >> 20);
  return tokens;
}

}  // namespace

Evaluation evaluate(engine::Engine& engine, catalog::Base& base, sched::Pacing pacing, const data::Source& source,
                    const std::vector<std::optional<std::string>>& adapters, const std::function<void()>& between) {
  Evaluation evaluation;
  if (data::starts_with_pair(source)) evaluation.objective = train::Dpo();
  const data::FitOptions options{.max_tokens = longest_scored_row(base, evaluation.objective), .fit = data::Fit::kSkip};
  const data::Prepared file = data::prepare(base.prompter(), source, evaluation.objective, options,
                                            base.store().scratch(), engine::HostThrottle(engine, pacing, between));
  data::Findings findings;
  data::review(file, options, findings);
  if (findings.obstacle) refuse("{}", *findings.obstacle);
  evaluation.rows = file.examples.size();
  evaluation.warnings = std::move(findings.warnings);

  engine::BackgroundTask task(engine, base, engine::TaskKind::kAwaited, pacing);
  for (const std::optional<std::string>& adapter : adapters) {
    evaluation.scores.push_back(score(base.model(), file.examples, base.adapters().set_of(adapter),
                                      evaluation.objective, task.runner(between)));
  }
  return evaluation;
}

}  // namespace giveway::eval
