#include <gtest/gtest.h>

#include <random>

#include "fake_engine.h"
#include "sched/costs.h"

namespace giveway::sched {
namespace {

TEST(GivingWay, BasesTakeTurnsAtDecodingWithinTheStreamsFloor) {
  FakeEngine engine;
  std::vector<const FakeTurn*> streams;
  for (const BaseId base : {2, 0, 0, 0, 1}) {
    FakeTurn& stream = engine.arrive(0, 1, 10'000);
    stream.base = base;
    streams.push_back(&stream);
  }
  engine.run_for(100);
  const FakeTurn& read = engine.arrive(engine.ms(), 100'000);
  engine.run_for(9000);
  // A third of the time is 375 steps, and each base has a third of those, however many streams it has.
  for (const FakeTurn* stream : streams) EXPECT_NEAR(10'000 - stream->tokens, 130, 10);
  EXPECT_NEAR((read.read - read.remaining).count(), 6000, 200);
}

TEST(GivingWay, AShortRequestWaitsForOneSliceAtAnyDelay) {
  for (const double delay : {1.0, 777.0, 5001.0, 9900.0}) {
    FakeEngine engine;
    const FakeTurn& read = engine.arrive(0, 10'000);
    const FakeTurn& request = engine.arrive(delay, 20);
    engine.finish();
    EXPECT_LT(first_token_ms(request), 25) << delay;
    EXPECT_EQ(request.receipt.boundaries_missed, 0);
    EXPECT_EQ(read.receipt.gave_way, 1);
    EXPECT_EQ(read.receipt.gave_way_for, Millis(20));
    EXPECT_EQ(first_token_ms(read), 10'020);
  }
}

TEST(GivingWay, ARequestJustBeforeTheLastBoundaryIsNotLate) {
  FakeEngine engine;
  const FakeTurn& read = engine.arrive(0, 10'000);
  const FakeTurn& request = engine.arrive(9994.9, 20);
  engine.finish();
  EXPECT_EQ(read.receipt.gave_way, 0);
  EXPECT_EQ(request.receipt.boundaries_missed, 0);
  EXPECT_NEAR(first_token_ms(request), 25.1, 1e-6);
}

TEST(GivingWay, ARequestAboutAsLongAsWhatRemainsDoesNotInterrupt) {
  FakeEngine engine;
  const FakeTurn& read = engine.arrive(0, 3000);
  engine.arrive(1000, 1900);
  engine.finish();
  EXPECT_EQ(first_token_ms(read), 3000);
}

TEST(GivingWay, ReadsNest) {
  FakeEngine engine;
  const FakeTurn& outer = engine.arrive(0, 20'000);
  const FakeTurn& middle = engine.arrive(100, 2000);
  const FakeTurn& inner = engine.arrive(600, 20);
  engine.finish();
  EXPECT_LE(first_token_ms(inner), 25);
  EXPECT_LE(first_token_ms(middle), 2020 / 0.8 + 5);
  EXPECT_EQ(middle.receipt.gave_way, 1);
  EXPECT_EQ(first_token_ms(outer), 22'020);
}

TEST(GivingWay, PriorityComesBeforeLength) {
  FakeEngine engine;
  const FakeTurn& urgent = engine.arrive(0, 3000, 1, -1);
  const FakeTurn& request = engine.arrive(100, 20);
  engine.finish();
  EXPECT_EQ(first_token_ms(urgent), 3000);
  EXPECT_EQ(request.receipt.boundaries_missed, 0);
}

TEST(Floors, TheOldestReadKeepsAFifthOfAnEndlessFlood) {
  for (const int priority : {0, -1}) {
    FakeEngine engine;
    const FakeTurn& read = engine.arrive(0, 4000);
    for (int at = 1; at < 30'000; at += 20) engine.arrive(at, 20, 1, priority);
    engine.run_for(30'000);
    EXPECT_LT(first_token_ms(read), 5.5 * 4000);
    EXPECT_GT(first_token_ms(read), 4.5 * 4000);
  }
}

TEST(Floors, StreamsKeepAThirdOfARead) {
  FakeEngine engine;
  const FakeTurn& stream = engine.arrive(0, 5, 10'000);
  engine.run_for(100);
  const int before = stream.tokens;
  engine.arrive(engine.ms(), 60'000);
  engine.run_for(24'000);
  EXPECT_NEAR(before - stream.tokens, 1000, 10);
  EXPECT_LE(stream.longest_gap, 4 * engine.step);
}

TEST(Floors, OnlyTheLongestGapInterruptsAShortRequest) {
  for (const double max_gap : {1.0, 60.0, 1000.0}) {
    FakeEngine engine({.max_gap = Millis(max_gap)});
    const FakeTurn& stream = engine.arrive(0, 5, 100);
    engine.arrive(100, 200);
    engine.finish();
    EXPECT_NEAR(stream.longest_gap.count(), std::clamp(max_gap, 24.0, 208.0), 5) << max_gap;
  }
}

TEST(Admission, AShortTurnGetsInWhenEveryPlaceHoldsALongRead) {
  FakeEngine engine({.places = 2, .pages = 2 * 501 + FakeEngine::kKeptPages});
  for (int i = 0; i < 4; ++i) engine.arrive(0, 10'000);
  const FakeTurn& request = engine.arrive(1000, 20, 5);
  engine.finish();
  EXPECT_LE(first_token_ms(request), 25);
}

TEST(Admission, AnExhaustedPoolPausesTheLastRankedTurn) {
  FakeEngine engine({.pages = 150 + FakeEngine::kKeptPages});
  const FakeTurn& last = engine.arrive(0, 20, 100, 1);
  const FakeTurn& first = engine.arrive(0, 20, 100);
  engine.finish();
  EXPECT_GT(engine.pauses, 0);
  EXPECT_LT(first.longest_gap, Millis(40));
  EXPECT_GT(last.longest_gap, Millis(100));
}

TEST(Admission, ALongTurnGetsAPlaceAmidAFlood) {
  FakeEngine engine({.places = 1});
  for (int at = 0; at < 60'000; at += 10) engine.arrive(at, at == 100 ? 2000 : 20);
  engine.run_for(15'000);
  EXPECT_TRUE(std::next(engine.turns.begin(), 10)->ended);
}

/// Checks, after every slice, what must always hold.
void check_always(FakeEngine& engine, int pages, int places) {
  engine.after_slice = [&engine, pages, places] {
    int held = 0;
    int placed = 0;
    for (const Turn* turn : engine.scheduler.turns()) {
      held += turn->waiting() ? 0 : static_cast<const FakeTurn*>(turn)->pages;
      placed += turn->waiting() ? 0 : 1;
    }
    ASSERT_GE(engine.free_pages, 0);
    ASSERT_EQ(held + engine.free_pages, pages);
    ASSERT_LE(placed, places + 1);
    ASSERT_TRUE(placed > 0 || engine.scheduler.turns().empty());
    ASSERT_LT(engine.ms(), 1e6);
  };
}

void arrive_at_random(FakeEngine& engine, std::mt19937& random, int priorities) {
  double at = 0;
  for (int i = 0; i < 60; ++i) {
    at += random() % 400;
    const double read = 5 + random() % (random() % 5 == 0 ? 5000 : 100);
    engine.arrive(at, read, 1 + random() % 100, random() % priorities);
  }
}

TEST(RandomArrivals, EveryTurnEndsAndPagesAddUp) {
  int pauses = 0;
  for (int seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const int pages = 352 + FakeEngine::kKeptPages + random() % 500;
    const int places = 1 + random() % 8;
    FakeEngine engine({.places = places, .pages = pages});
    if (seed % 2 == 0) engine.train({});
    check_always(engine, pages, places);
    arrive_at_random(engine, random, 3);
    engine.finish();
    EXPECT_EQ(engine.free_pages, pages);
    for (const FakeTurn& turn : engine.turns) ASSERT_TRUE(turn.ended);
    pauses += engine.pauses;
  }
  EXPECT_GT(pauses, 100);
}

TEST(RandomArrivals, FloorsHoldAndNoTurnIsLate) {
  for (int seed = 0; seed < 100; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    FakeEngine engine({.places = 64});
    const FakeTurn& oldest = engine.arrive(0, 6000, 1, 5);
    const FakeTurn& stream = engine.arrive(0, 5, 1000, 5);
    arrive_at_random(engine, random, 3);
    engine.finish();
    EXPECT_LT(first_token_ms(oldest), 5 * 6000 + 2000);
    EXPECT_LT(stream.receipt.total - Millis(first_token_ms(stream)), 3 * 1000 * engine.step + Millis(2000));
    for (const FakeTurn& turn : engine.turns) {
      if (turn.tokens == 0 && turn.receipt.boundaries_missed > 0) ADD_FAILURE() << "turn " << turn.id << " was late";
      ASSERT_LE(turn.longest_gap, 4 * engine.step + FakeEngine::kSlice);
    }
  }
}

TEST(Costs, ATokenCostsMoreAtDepth) {
  const ReadCost cost{Millis(1), Millis(0.001)};
  EXPECT_NEAR(cost.of(0, 100).count(), 105.05, 1e-9);
  EXPECT_NEAR(cost.of(6000, 6100).count(), 705.05, 1e-9);
}

TEST(Costs, RatesFollowTheMachineButNotOneStall) {
  StageRates rates;
  for (int i = 0; i < 100; ++i) rates.learn(0, 1000, Millis(2));
  rates.learn(0, 1000, Millis(5000));
  EXPECT_NEAR(rates.predict(0, 500).count(), 1, 0.05);
  for (int i = 0; i < 200; ++i) rates.learn(0, 1000, Millis(6));
  EXPECT_NEAR(rates.predict(0, 500).count(), 3, 0.05);
}

}  // namespace
}  // namespace giveway::sched
