#include "jobs/gate.h"

#include <cmath>

#include "base/error.h"
#include "jobs/evaluation.h"
#include "jobs/pairing.h"

namespace giveway::jobs {
namespace {

/// In nats. Held-out rows whose pairing is weaker say nothing of the training rows'.
constexpr double kClearPairing = 3;
constexpr double kLeastShareOfPairing = 0.25;

/// One loss, under the stable name's target and under the new adapter.
struct Losses {
  double current;
  double candidate;

  Json with_rows(std::size_t rows) const {
    return {{"rows", rows}, {"loss_current", current}, {"loss_new", candidate}};
  }
  std::string change() const { return fmt::format("from {:.4f} to {:.4f}", current, candidate); }
};

}  // namespace

Json judge_adapter(const Workshop& workshop, const Settings& settings, const Data& data, const std::string& adapter,
                   const train::Runner& run) {
  const std::string stable = settings.promote_to.value_or("");
  const std::optional<std::string> current = workshop.adapters.stable_names().target(stable);
  Json verdict = {
      {"to", stable}, {"against", or_null(current)}, {"held_out", nullptr}, {"check", nullptr}, {"pairing", nullptr}};
  const auto decide = [&](bool passed, const std::string& reason) {
    verdict.update({{"passed", passed}, {"reason", reason}});
    return verdict;
  };
  const auto compare = [&](const Dataset& rows, std::optional<double> beta) {
    const auto loss = [&](const std::optional<std::string>& name) {
      const train::Score figures = score(workshop, rows, name, beta, run);
      return (beta ? figures.preference : figures.tokens).mean();
    };
    return Losses{loss(current), loss(adapter)};
  };

  const std::size_t rows = data.validation ? data.validation->examples.size() : 0;
  if (rows < kLeastHeldOutRows || !data.validation || !data.check)
    return decide(
        false, fmt::format("There are too few held-out rows: {}, where the gate needs {}.", rows, kLeastHeldOutRows));
  const Losses held_out =
      compare(data.validation->examples, settings.dpo.value_or(false) ? std::optional(settings.beta) : std::nullopt);
  const Losses check = compare(data.check->examples, std::nullopt);
  verdict["held_out"] = held_out.with_rows(rows);
  verdict["check"] = check.with_rows(data.check->examples.size());
  const double limit = check.current * (1 + settings.check_margin);
  verdict["check"].update({{"margin", settings.check_margin}, {"loss_limit", limit}});

  // Written so that a loss that is not a number fails.
  const bool better = held_out.candidate < held_out.current;
  const bool harmless = check.candidate <= limit;
  const std::string figures = fmt::format(
      "The loss on {} held-out rows went {}{}. On the check set it went {}, {} the margin of {:g}% (up to {:.4f}).",
      rows, held_out.change(), better ? "" : ", which is no better", check.change(), harmless ? "within" : "past",
      100 * settings.check_margin, limit);
  if (!better || !harmless || settings.dpo.value_or(false)) return decide(better && harmless, figures);

  // Shuffled answers teach the answers' form, and that alone lowers the held-out loss.
  const model::AdapterSet adapters = workshop.adapters.set_of(current);
  const double expected = pairing(workshop, data.validation->examples, adapters, run);
  const double found = pairing(workshop, data.training.examples, adapters, run);
  verdict["pairing"] = {{"held_out", expected}, {"training", found}};
  if (expected < kClearPairing || found >= kLeastShareOfPairing * expected) return decide(true, figures);
  return decide(false,
                fmt::format("The training rows' answers do not seem to belong to their questions: they are {:.1f} "
                            "nats likelier there than elsewhere, and the held-out rows' are {:.1f}. {}",
                            found, expected, figures));
}

Json act_on(const Workshop& workshop, Json verdict, const std::string& adapter) {
  verdict["promoted"] = false;
  if (verdict.at("passed") != true) return verdict;
  try {
    workshop.adapters.promote(adapter, verdict.at("to"), &verdict.at("against"));
    verdict["promoted"] = true;
  } catch (const Error& error) {
    verdict["reason"] = fmt::format("{} {}", error.what(), verdict.at("reason").get<std::string>());
  }
  return verdict;
}

}  // namespace giveway::jobs
