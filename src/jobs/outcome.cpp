#include "jobs/outcome.h"

#include <fmt/format.h>

#include <cmath>
#include <numeric>

namespace giveway::jobs {
namespace {

/// A mean loss under this gives each trained token a probability of about 0.97.
constexpr double kLearned = 0.03;
/// Falls in one epoch, as shares of the loss. Held-out loss has a floor, so it falls less.
constexpr double kFastFall = 0.15;
constexpr double kFastHeldOutFall = 0.05;
/// Under this, a fall is no reason to train on.
constexpr double kLowLoss = 0.1;
constexpr std::ptrdiff_t kEpochsWithoutGain = 3;

double mean(std::span<const double> values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

auto best_held_out(std::span<const Checkpoint> epochs) {
  return std::ranges::min_element(epochs, {}, [](const Checkpoint& epoch) { return epoch.valid_loss.value_or(0); });
}

/// The training loss over the last stretch, and over the one before it. A stretch is an epoch, or a third of the only
/// one.
struct LastStretches {
  std::optional<double> earlier;
  double last;
};

LastStretches last_stretches(const LossHistory& losses) {
  if (losses.epochs.size() > 1) return {losses.epochs.end()[-2].train_loss, losses.epochs.back().train_loss};
  constexpr std::size_t kLeastSteps = 8;  // Fewer say more of their rows than of training.
  const std::span steps(losses.steps);
  const std::size_t third = std::max<std::size_t>(1, steps.size() / 3);
  if (third < kLeastSteps) return {std::nullopt, mean(steps.last(third))};
  return {mean(steps.last(2 * third).first(third)), mean(steps.last(third))};
}

std::string lower_rate(const Settings& settings) {
  const double rate = std::min(settings.learning_rate * settings.multiplier / 4, Settings().learning_rate);
  return fmt::format("Train again with a lower --learning-rate, such as {:.2g}.", rate);
}

std::string still_falling(const Settings& settings, const char* which, double from, double to) {
  return fmt::format(
      "The {} loss was still falling fast, from {:.3g} to {:.3g} at the end, so the adapter has more to learn. Train "
      "again with {}.",
      which, from, to, settings.epochs ? "--epochs enough" : "a larger number of --epochs");
}

std::optional<std::string> held_out_warning(const Settings& settings, std::span<const Checkpoint> epochs, double before,
                                            double after) {
  const Checkpoint& best = *best_held_out(epochs);
  const double least = best.valid_loss.value_or(after);
  if (after > before && least >= before) {
    return fmt::format(
        "The held-out loss rose from {:.3g} to {:.3g}, so the adapter is worse than its start on rows that it has not "
        "seen. {} "
        "If that does not help, give more rows, and check that the held-out rows are of their kind.",
        before, after, lower_rate(settings));
  }
  if (after > before || after > 1.1 * least + kLearned) {
    return fmt::format(
        "The held-out loss rose again after epoch {0}, from {1:.3g} to {2:.3g}: the adapter is learning its rows by "
        "heart. "
        "Use that epoch's checkpoint, {3}, or train again with --epochs {0}.",
        best.epoch, least, after, best.adapter);
  }
  const double earlier = epochs.size() > 1 ? epochs.end()[-2].valid_loss.value_or(after) : after;
  if (after > kLowLoss && after < (1 - kFastHeldOutFall) * earlier)
    return still_falling(settings, "held-out", earlier, after);
  return std::nullopt;
}

}  // namespace

int most_epochs(std::int64_t steps_per_epoch) {
  constexpr std::int64_t kStepsWanted = 120;
  constexpr std::int64_t kMostEpochs = 60;
  if (steps_per_epoch > 5000) return 1;
  if (steps_per_epoch > 1000) return 2;
  return static_cast<int>(std::clamp<std::int64_t>(
      kernels::divide_up(kStepsWanted, std::max<std::int64_t>(1, steps_per_epoch)), 3, kMostEpochs));
}

bool has_trained_enough(std::span<const Checkpoint> epochs) {
  if (epochs.empty()) return false;
  if (epochs.back().train_loss < kLearned) return true;
  return epochs.back().valid_loss && epochs.end() - best_held_out(epochs) > kEpochsWithoutGain;
}

double likely_share_left(const Settings& settings, std::int64_t step, std::int64_t steps) {
  // A small file is planned for about 120 steps, over many epochs. A larger one has so few epochs that all are run.
  constexpr std::int64_t kMostStepsOfSmallFile = 160;
  // The share of its plan that such a job is taken to need at least. The example's file needs about 0.4.
  constexpr double kEarliestStop = 0.25;
  if (settings.epochs || steps > kMostStepsOfSmallFile || step >= steps) return 1;
  const auto done = static_cast<double>(step);
  const auto planned = static_cast<double>(steps);
  // The geometric mean of the earliest and the latest end, which is within a factor of 2 of both.
  const double likely_end = std::sqrt(std::max(done, kEarliestStop * planned) * planned);
  return (likely_end - done) / (planned - done);
}

Outcome outcome_of(const Settings& settings, const LossHistory& losses) {
  const double first = losses.steps.front();
  const auto [earlier, last] = last_stretches(losses);
  const std::optional<double> before = losses.held_out_before;
  std::optional<double> after;
  if (!losses.epochs.empty()) after = losses.epochs.back().valid_loss;

  Outcome outcome;
  outcome.summary = fmt::format("The training loss went from {:.3g} to {:.3g}.", first, last);
  if (before && after) {
    outcome.summary +=
        fmt::format(" On held-out rows, the validation loss went from {:.4g} to {:.4g}.", *before, *after);
  } else if (!before) {
    outcome.summary +=
        " No rows were held out, so this does not show how the adapter does on new ones. --holdout 10% would.";
  }

  // One step's rows may be easier than the rest, so only a large rise counts.
  if (last > 1.25 * first + 0.25) {
    outcome.warning =
        fmt::format("The training loss rose from {:.3g} to {:.3g}, so the adapter is worse than its start. {}", first,
                    last, lower_rate(settings));
  } else if (before && after) {
    outcome.warning = held_out_warning(settings, losses.epochs, *before, *after);
  }
  const bool held_out_decides = after && losses.epochs.size() > 1;
  if (!outcome.warning && !held_out_decides && !settings.round && earlier && last > kLowLoss &&
      last < (1 - kFastFall) * *earlier)
    outcome.warning = still_falling(settings, "training", *earlier, last);
  return outcome;
}

}  // namespace giveway::jobs
