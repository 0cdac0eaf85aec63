// The slowdown bound, judged by the clock against a replay of the same turns without training.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "bench/statistics.h"
#include "fake_engine.h"

namespace giveway::sched {
namespace {

struct Device {
  double step_ms;
  int bound_ppm;
  std::optional<FakeEngine::SideLane> side;
  double cold_ms;
  double model_error;

  double bound() const { return bound_ppm / 1e6; }
  void apply(FakeEngine& engine) const {
    engine.step = Millis(step_ms);
    engine.side = side;
    engine.cold_step = Millis(cold_ms);
    engine.model_error = model_error;
  }
  std::string name() const {
    return fmt::format("steps of {} ms, bound {}, stretch {}, cold {} ms, model x{}", step_ms, bound(),
                       side ? side->stretch : 0, cold_ms, model_error);
  }
};

std::vector<Device> devices() {
  const std::array<std::optional<FakeEngine::SideLane>, 3> sides = {{std::nullopt, {{1.15, 0.5}}, {{1.9, 0.45}}}};
  std::vector<Device> all;
  for (const double step : {5, 12, 50, 200}) {
    for (const int bound : {50'000, 100'000, 250'000}) {
      for (const auto& side : sides) {
        all.push_back({step, bound, side, 0, 3});
        all.push_back({step, bound, side, 0.5, 0.3});
      }
    }
  }
  return all;
}

/// It drifts from token to token, and triples for some turns and for parts of others. It goes by the work and not by
/// the clock, so that a replay meets the same costs.
double drifting_and_jumping(const FakeTurn& turn) {
  const double drift = 1 + 0.3 * std::sin(static_cast<double>(turn.id) - turn.tokens / 200.0);
  const bool jumped =
      turn.id % 5 == 0 || (turn.id % 7 == 0 && turn.tokens > 20) || (turn.id % 11 == 0 && turn.tokens < 10);
  return drift * (jumped ? 3 : 1);
}

/// Calls `judge` with each turn as it ran beside training, and with its time in the replay.
template <typename Play, typename Judge>
void compare(const Device& device, const Play& play, const Judge& judge) {
  FakeEngine with;
  FakeEngine without;
  with.train({.ppm = device.bound_ppm});
  for (FakeEngine* engine : {&with, &without}) {
    device.apply(*engine);
    play(*engine);
  }
  ASSERT_EQ(with.turns.size(), without.turns.size());
  auto replayed = without.turns.begin();
  for (const FakeTurn& turn : with.turns) judge(turn, time_of(*replayed++));
}

/// One after another, some at once and some after a pause.
void take_turns(FakeEngine& engine, unsigned seed) {
  std::mt19937 random(seed);
  for (int i = 0; i < 80; ++i) {
    const double pause = random() % 2 == 0 ? 1 : random() % 2000;
    const auto read = static_cast<double>(1 + random() % 400);
    engine.arrive(engine.ms() + pause, read, 1 + static_cast<int>(random() % 100));
    engine.finish();
  }
}

TEST(Bound, NoTurnLosesMoreThanItAndOneSlice) {
  for (unsigned seed = 0; const Device& device : devices()) {
    SCOPED_TRACE(device.name());
    ++seed;
    const auto play = [&](FakeEngine& engine) {
      engine.slowness = drifting_and_jumping;
      take_turns(engine, seed);
    };
    compare(device, play, [&](const FakeTurn& turn, Millis without) {
      const double total = time_of(turn).count();
      const double lost = total - without.count();
      EXPECT_LE(lost, device.bound() * total + FakeEngine::kSlice.count()) << "turn " << turn.id;
      EXPECT_NEAR(turn.receipt.lost_to_training.count(), lost, 0.03 * total) << "turn " << turn.id;
    });
  }
}

TEST(Bound, NoiseNeitherBreaksItNorFalsifiesReceipts) {
  for (unsigned seed = 0; const Device& device : devices()) {
    SCOPED_TRACE(device.name());
    ++seed;
    const auto play = [&](FakeEngine& engine) {
      engine.slowness = [](const FakeTurn& turn) {
        std::minstd_rand random(std::hash<std::string>()(fmt::format("{} {}", turn.id, turn.tokens)));
        return drifting_and_jumping(turn) * std::lognormal_distribution(0.0, 0.1)(random);
      };
      take_turns(engine, seed);
    };
    Millis total{};
    Millis lost{};
    Millis reported{};
    bench::Samples slowdowns;
    compare(device, play, [&](const FakeTurn& turn, Millis without) {
      total += time_of(turn);
      lost += time_of(turn) - without;
      reported += turn.receipt.lost_to_training;
      slowdowns.push_back((time_of(turn) - without - FakeEngine::kSlice) / time_of(turn));
    });
    EXPECT_LT(lost / total, device.bound() + 0.02);
    EXPECT_LT(bench::percentile(slowdowns, 0.95), device.bound() + 0.05);
    EXPECT_NEAR(reported / total, lost / total, 0.03);
  }
}

TEST(Bound, TrainingKeepsItsShareUnderBusyStreamsThroughAnyChange) {
  for (Device device : devices()) {
    device.cold_ms = 0;  // It comes out of training's share.
    SCOPED_TRACE(device.name());
    FakeEngine engine;
    device.apply(engine);
    engine.train({.ppm = device.bound_ppm});
    engine.run_for(60'000);
    engine.after_slice = [&] {
      if (engine.scheduler.turns().size() < 2 && engine.turns.back().arrival <= engine.time)
        engine.arrive(engine.ms() + 1, 5 * device.step_ms, 100 + static_cast<int>(engine.turns.size() % 50));
    };
    engine.arrive(engine.ms(), 5 * device.step_ms, 100);
    for (const double slowness : {1.0, 1.0, 3.0, 1.0, 1.0, 0.5, 1.0}) {
      engine.slowness = [slowness](const FakeTurn&) { return slowness; };
      const Millis before = engine.trained;
      engine.run_for(20'000);
      EXPECT_GT((engine.trained - before) / Millis(20'000), 0.8 * device.bound()) << "at " << engine.ms();
    }
  }
}

/// A slower read also holds up those behind it. Any delay can change which of two turns goes first, so only the
/// quantile can be promised here.
TEST(Bound, HoldsForLongPromptsAtSixtyPercentLoad) {
  for (unsigned seed = 0; const Device& device : devices()) {
    if (device.side) continue;
    SCOPED_TRACE(device.name());
    ++seed;
    const auto play = [&](FakeEngine& engine) {
      std::mt19937 random(seed);
      std::uniform_real_distribution about(0.5, 1.5);
      const double read = 80 * device.step_ms;
      std::exponential_distribution gap(0.6 / (read + 16 * device.step_ms));
      // One long queue moves a few dozen turns, so a p95 needs many. Slow devices take longer to simulate.
      const auto count = static_cast<std::size_t>(std::max(300.0, 15'000 / device.step_ms));
      for (double at = 0; engine.turns.size() < count;) {
        at += gap(random);
        const double length = read * about(random);
        engine.arrive(at, length, static_cast<int>(16 * about(random)));
      }
      engine.finish();
    };
    Millis total{};
    Millis lost{};
    Millis reported{};
    bench::Samples slowdowns;
    compare(device, play, [&](const FakeTurn& turn, Millis without) {
      total += time_of(turn);
      lost += time_of(turn) - without;
      reported += turn.receipt.lost_to_training;
      slowdowns.push_back((time_of(turn) - without - FakeEngine::kSlice) / time_of(turn));
    });
    EXPECT_LE(lost / total, device.bound());
    EXPECT_LE(bench::percentile(slowdowns, 0.95), device.bound());
    EXPECT_NEAR(reported / total, lost / total, 0.03);
  }
}

TEST(Bound, CallersThatWaitForLongPromptsInheritNoDelay) {
  const auto play = [](FakeEngine& engine) {
    engine.after_slice = [&] {
      if (engine.scheduler.turns().size() < 2 && engine.turns.size() < 200 &&
          engine.turns.back().arrival <= engine.time)
        engine.arrive(engine.ms() + 2, 1000);
    };
    engine.arrive(0, 1000);
    engine.finish();
    engine.after_slice = {};
  };
  compare({8, 100'000, std::nullopt, 0, 1}, play, [](const FakeTurn& turn, Millis without) {
    if (turn.id < 5) return;  // The two callers began together.
    EXPECT_NEAR(1 - without / time_of(turn), 0.1, 0.02) << turn.id;
    EXPECT_NEAR(turn.receipt.slowdown(), 1 - without / time_of(turn), 0.01) << turn.id;
  });
}

}  // namespace
}  // namespace giveway::sched
