#include "jobs/outcome.h"

#include <gtest/gtest.h>

#include "data/holdout.h"

namespace giveway::jobs {
namespace {

LossHistory history_of(const std::vector<double>& training, const std::vector<double>& held_out) {
  LossHistory losses;
  losses.steps = training;
  losses.held_out_before = held_out.front();
  for (std::size_t epoch = 1; epoch < held_out.size(); ++epoch) {
    Checkpoint& checkpoint = losses.epochs.emplace_back();
    checkpoint.adapter = "checkpoint-" + std::to_string(epoch);
    checkpoint.epoch = static_cast<std::int64_t>(epoch);
    checkpoint.train_loss = training[epoch - 1];
    checkpoint.valid_loss = held_out[epoch];
  }
  return losses;
}

bool warns_of(const std::vector<double>& training, const std::vector<double>& held_out, const std::string& words) {
  return outcome_of({}, history_of(training, held_out)).warning.value_or("").find(words) != std::string::npos;
}

TEST(Outcome, TheHeldOutLossDecidesTheWarning) {
  EXPECT_TRUE(warns_of({3, 2, 1}, {3, 2, 1, 1.5}, "checkpoint-2"));
  EXPECT_TRUE(warns_of({3, 2, 1}, {3, 2, 1, 4}, "--epochs 2"));
  EXPECT_TRUE(warns_of({3, 2, 1}, {3, 3.5, 4, 5}, "lower --learning-rate"));
  EXPECT_TRUE(warns_of({3, 2, 1}, {3, 2.5, 2, 1.5}, "still falling"));
  EXPECT_FALSE(outcome_of({}, history_of({3, 2, 1}, {3, 2, 1.5, 1.49})).warning);
}

TEST(Outcome, EnoughIsThreeEpochsWithoutAGain) {
  EXPECT_FALSE(has_trained_enough(history_of({3, 2, 1, 1}, {3, 2, 1, 1.1, 1.2}).epochs));
  EXPECT_TRUE(has_trained_enough(history_of({3, 2, 1, 1, 1}, {3, 2, 1, 1.1, 1.2, 1.1}).epochs));
}

TEST(Outcome, TheLikelyEndIsWithinAFactorOfTwoOfAnyEndFromAQuarterOfThePlanOn) {
  constexpr int kSteps = 120;
  Settings enough;
  enough.epochs.reset();
  for (int step = 0; step < kSteps; ++step) {
    const double likely_end = step + likely_share_left(enough, step, kSteps) * (kSteps - step);
    EXPECT_GT(likely_end, step);
    EXPECT_LE(likely_end, 2 * std::max(step, kSteps / 4));
    EXPECT_GE(likely_end, kSteps / 2);
  }
  EXPECT_EQ(likely_share_left(enough, kSteps, kSteps), 1);
  EXPECT_EQ(likely_share_left(enough, 0, 3000), 1);
  EXPECT_EQ(likely_share_left({}, 0, kSteps), 1);
}

TEST(Holdout, TakesItsShareAndEachRowAsOften) {
  constexpr int kRows = 100;
  constexpr int kSeeds = 2000;
  for (const double fraction : {0.1, 0.25, 0.5}) {
    std::vector<int> times(kRows);
    for (int seed = 0; seed < kSeeds; ++seed) {
      int held = 0;
      for (int row = 0; row < kRows; ++row) {
        const int holds = data::Holdout{fraction, seed}.holds(row) ? 1 : 0;
        held += holds;
        times[row] += holds;
      }
      ASSERT_EQ(held, std::lround(fraction * kRows));
    }
    for (const int count : times) EXPECT_NEAR(count / double{kSeeds}, fraction, 0.05);
  }
}

}  // namespace
}  // namespace giveway::jobs
