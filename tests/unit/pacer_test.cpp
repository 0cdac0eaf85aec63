// The pacer's rules in docs/slowdown.md, one by one. bound_test.cpp tests the promise that they keep.
#include <gtest/gtest.h>

#include <random>

#include "fake_engine.h"

namespace giveway::sched {
namespace {

constexpr Millis kSlice = FakeEngine::kSlice;
constexpr Millis kStep{8};
constexpr Pacing kTenth{Pacing::Kind::kMaxSlowdown, 100'000};
constexpr Pacing kQuarter{Pacing::Kind::kMaxSlowdown, 250'000};

constexpr Batch kBatch = 1;

bool opens(const Pacer& pacer) { return pacer.grant({}, {}, {}).has_value(); }

/// The decode steps that pass before a window may open.
int steps_until_window(Pacer& pacer) {
  int steps = 0;
  for (; !opens(pacer) && steps < 100'000; ++steps) pacer.decoded(kBatch, kStep, {});
  return steps;
}

/// A server that has been busy decoding for a long time.
Pacer busy_pacer(Pacing pacing) {
  Pacer pacer(kSlice);
  pacer.set(pacing);
  for (int i = 0; i < 1000; ++i) pacer.decoded(kBatch, kStep, {});
  return pacer;
}

struct Shares {
  double slowdown;
  double trained;
};

/// Over the next `ms`, in which `stream` decodes.
Shares measure(FakeEngine& engine, const FakeTurn& stream, double ms) {
  const int tokens = stream.tokens;
  const Millis trained = engine.trained;
  engine.run_for(ms);
  return {1 - (tokens - stream.tokens) * engine.step / Millis(ms), (engine.trained - trained) / Millis(ms)};
}

TEST(Average, BusyStreamsLoseTheBoundAndTrainingGetsIt) {
  for (const int ppm : {50'000, 100'000, 250'000}) {
    FakeEngine engine;
    engine.train({.ppm = ppm});
    const Shares shares = measure(engine, engine.arrive(0, 5, 1 << 20), 60'000);
    EXPECT_NEAR(shares.slowdown, ppm / 1e6, 0.002);
    EXPECT_NEAR(shares.trained, ppm / 1e6, 0.002);
    EXPECT_NEAR(engine.scheduler.record().figures().slowdown.value_or(1), shares.slowdown, 0.002);
  }
}

TEST(Average, TheColdStepAfterAWindowIsItsCost) {
  FakeEngine engine;
  engine.cold_step = Millis(2.5);
  engine.train(kTenth);
  const Shares shares = measure(engine, engine.arrive(0, 5, 1 << 20), 60'000);
  EXPECT_NEAR(shares.slowdown, 0.1, 0.002);
  EXPECT_NEAR(shares.trained, 0.1 * 5 / 7.5, 0.002);
  EXPECT_NEAR(engine.scheduler.record().figures().slowdown.value_or(1), 0.1, 0.002);
}

TEST(Interference, AMachineThatChangesIsNoWindowsFault) {
  for (const double change : {3.0, 1.0 / 3}) {
    Interference steps;
    Millis lost{};
    for (int i = 0; i < 400; ++i) {
      if (i % 4 == 0) steps.window();
      lost += steps.step(kBatch, kStep * (i < 200 ? 1 : change), false);
    }
    EXPECT_GE(lost, Millis{});
    EXPECT_LT(lost, Millis(1));
  }
}

TEST(Interference, ARunBesideTheSideLaneIsChargedWhatItCost) {
  for (const double stretch : {1.0, 1.2, 3.0}) {
    Interference steps;
    Millis lost = steps.step(kBatch, kStep, false);
    for (int i = 0; i < 5; ++i) lost += steps.step(kBatch, stretch * kStep, true);
    EXPECT_GE(lost.count(), 5 * (stretch - 1) * kStep.count() - 1e-9);
    for (int i = 0; i < 2; ++i) lost += steps.step(kBatch, kStep, false);
    EXPECT_NEAR(lost.count(), 5 * (stretch - 1) * kStep.count(), 1e-9);
    EXPECT_NEAR(steps.kept(), 1 / stretch, 1e-9);
  }
}

TEST(Interference, AnotherBatchIsNoMeasure) {
  Interference steps;
  for (Batch batch = 1; batch < 100; ++batch) {
    if (batch % 2 == 0) steps.window();
    EXPECT_EQ(steps.step(batch, kStep * (batch % 2 == 0 ? 1.5 : 1), false), Millis{});
    EXPECT_FALSE(steps.undisturbed(batch + 1));
  }
}

TEST(Average, TheBoundHoldsAgainWithinAMinuteOfAChange) {
  FakeEngine engine;
  engine.side = {1.3, 0.5};
  engine.train(kTenth);
  const FakeTurn& stream = engine.arrive(0, 5, 1 << 20);
  engine.run_for(600'000);
  engine.side = {1.5, 0.5};
  engine.run_for(60'000);
  EXPECT_LT(measure(engine, stream, 10'000).slowdown, 0.12);
}

TEST(Average, SomeStepsStayUndisturbed) {
  Pacer pacer = busy_pacer(kQuarter);
  int steps = 0;
  for (; opens(pacer) && steps < 1000; ++steps) {
    pacer.trained_alone(kSlice, kSlice, kSlice);
    pacer.decoded(kBatch, 25 * kStep, {});
  }
  EXPECT_EQ(steps, 16);
  EXPECT_EQ(steps_until_window(pacer), 1);
}

TEST(Average, OnlyALongGapReleasesADebt) {
  const auto steps_owed = [](Millis gap) {
    Pacer pacer = busy_pacer(kTenth);
    pacer.trained_alone(8 * kSlice, 8 * kSlice, kSlice);
    pacer.idled(gap);
    return steps_until_window(pacer);
  };
  EXPECT_GT(steps_owed(Millis(240)), 40);
  EXPECT_LT(steps_owed(Millis(260)), 8);
}

TEST(Average, AShareIsTakenWhateverItCosts) {
  FakeEngine engine;
  engine.train({Pacing::Kind::kShare, 400'000});
  engine.arrive(0, 60'000);
  engine.run_for(50'000);
  EXPECT_NEAR(engine.trained / Millis(50'000), 0.4, 0.005);
}

TEST(Average, NewPacingTakesEffectAtOnce) {
  FakeEngine engine;
  engine.train({.ppm = 1});
  const FakeTurn& stream = engine.arrive(0, 5, 1 << 20);
  engine.run_for(10'000);
  engine.scheduler.pacer().set(kQuarter);
  EXPECT_NEAR(measure(engine, stream, 2000).slowdown, 0.25, 0.01);
}

TEST(EachTurn, TheBudgetHoldsOneWindow) {
  Pacer pacer = busy_pacer(kTenth);
  ASSERT_TRUE(opens(pacer));
  pacer.trained_alone(kSlice, kSlice, kSlice);
  EXPECT_FALSE(opens(pacer));
}

TEST(EachTurn, WindowsInARowHaveACeiling) {
  FakeEngine engine;
  engine.train({Pacing::Kind::kShare, 999'999});
  const FakeTurn& stream = engine.arrive(0, 5, 50);
  engine.finish();
  EXPECT_EQ(stream.longest_gap, Millis(100) + engine.step);
}

TEST(EachTurn, AnAgentsPausesAreUsedAndCostItNothingMore) {
  FakeEngine engine;
  engine.train(kTenth);
  for (int i = 0; i < 100; ++i) {
    const FakeTurn& turn = engine.arrive(engine.ms() + 151, 20, 60);
    engine.finish();
    EXPECT_LT(turn.receipt.slowdown(), 0.11);
  }
  EXPECT_GT(engine.trained.count() / engine.ms(), 0.27);
}

TEST(EachTurn, AnIdleServerTrainsAllTheTime) {
  FakeEngine engine;
  engine.train({.ppm = 1});
  engine.run_for(10'000);
  EXPECT_EQ(engine.trained, Millis(10'000));
}

TEST(EachTurn, TheShareShrinksAsQueuesGrow) {
  const auto total_time = [](bool training) {
    std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): both runs need the same arrivals.
    FakeEngine engine;
    if (training) engine.train(kTenth);
    double at = 0;
    for (int i = 0; i < 2000; ++i) engine.arrive(at -= 1000 * std::log((random() + 1.0) / 4294967296.0), 600);
    engine.finish();
    Millis total{};
    for (const FakeTurn& turn : engine.turns) total += turn.receipt.total;
    return std::pair(total, engine.scheduler.record().figures().slowdown);
  };
  const auto [with, reported] = total_time(true);
  const double slowdown = 1 - total_time(false).first / with;
  EXPECT_LT(slowdown, 0.12);
  EXPECT_NEAR(reported.value_or(1), slowdown, 0.03);
}

TEST(SideLane, IsUsedWhereItTrainsMore) {
  FakeEngine engine;
  engine.side = {1.4, 0.5};
  engine.train(kQuarter);
  const Shares shares = measure(engine, engine.arrive(0, 5, 1 << 20), 120'000);
  EXPECT_NEAR(shares.slowdown, 0.25, 0.01);
  EXPECT_GT(shares.trained, 0.41);
}

TEST(SideLane, IsLeftWhereTakingTurnsTrainsMore) {
  FakeEngine engine;
  engine.side = {1.9, 0.3};
  engine.train(kQuarter);
  const Shares shares = measure(engine, engine.arrive(0, 5, 1 << 20), 120'000);
  EXPECT_NEAR(shares.slowdown, 0.25, 0.01);
  EXPECT_GT(shares.trained, 0.24);
}

TEST(Clock, AJumpMakesNeitherALongDebtNorALongWindow) {
  constexpr Millis kHour{3'600'000};
  Pacer pacer = busy_pacer(kTenth);
  pacer.trained_alone(kHour, kHour, kSlice);
  EXPECT_LT(steps_until_window(pacer) * kStep, Millis(600));

  pacer.decoded(kBatch, kHour, {});
  int windows = 0;
  for (steps_until_window(pacer); opens(pacer); ++windows) pacer.trained_alone(kSlice, kSlice, kSlice);
  EXPECT_LE(windows, 3);
}

TEST(Record, HasNoFigureWithoutASample) {
  const TrainingFigures figures = TrainingRecord().figures();
  EXPECT_FALSE(figures.slowdown || figures.window_ms || figures.turn_slowdown || figures.decode_tps_no_window);
}

}  // namespace
}  // namespace giveway::sched
