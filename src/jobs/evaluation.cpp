#include "jobs/evaluation.h"

#include "base/error.h"
#include "jobs/courtesy.h"

namespace giveway::jobs {
namespace {

/// Short rows go through the model together, up to this many tokens.
constexpr int kPackTokens = 384;

}  // namespace

train::Score score(const Workshop& workshop, const Dataset& examples, const std::optional<std::string>& adapter,
                   std::optional<double> beta, const train::Runner& run) {
  const model::AdapterSet adapters = workshop.adapters.set_of(adapter);
  train::Scorer scorer(workshop.model, run);
  train::Score score;
  for (std::size_t next = 0; next < examples.size();) {
    std::vector<train::Example> pack;
    for (int tokens = 0; next < examples.size() && (pack.empty() || tokens + examples.tokens(next) <= kPackTokens);
         ++next) {
      tokens += examples.tokens(next);
      pack.push_back(examples.at(next));
    }
    scorer.add(pack, adapters, beta, score);
  }
  return score;
}

Json evaluate(const Workshop& workshop, const std::string& file, const std::vector<Candidate>& candidates,
              const std::function<void()>& between) {
  Settings settings{.training_file = file, .rank = 1, .fit = Fit::kSkip};
  settle(workshop, settings);
  const Data data = prepare(workshop, settings, [&, pause = Courtesy(workshop.engine, workshop.pacing)]() mutable {
    between();
    pause();
  });
  if (data.obstacle) refuse("{}", *data.obstacle);

  const std::optional<double> beta = settings.dpo.value_or(false) ? std::optional(settings.beta) : std::nullopt;
  Json results = Json::array();
  for (const auto& [name, adapter] : candidates) {
    const train::Score figures =
        score(workshop, data.training.examples, adapter, beta, [&](model::Stages& stages, double) {
          between();
          workshop.engine.evaluate(stages, workshop.pacing);
        });
    results.push_back({{"model", name},
                       {"adapter", or_null(adapter)},
                       {"loss", figures.tokens.mean()},
                       {"exact_match", static_cast<double>(figures.exact) / figures.rows},
                       {"exact_rows", figures.exact},
                       {"preference_loss", beta ? Json(figures.preference.mean()) : Json()}});
  }
  return {{"object", "evaluation"},
          {"file", file},
          {"rows", data.training.examples.size()},
          {"warnings", data.warnings},
          {"results", results}};
}

}  // namespace giveway::jobs
