// Sharing the CPU with other programs, on a made-up machine.
#include "sched/cores.h"

#include <gtest/gtest.h>

#include <fstream>

#include "base/scratch_folder.h"
#include "device/cgroup.h"
#include "fake_engine.h"

namespace giveway::sched {
namespace {

constexpr double kBound = 0.1;

/// Busy threads share its CPUs evenly, as Linux has them do.
struct FakeMachine {
  int cpus;
  Cores cores{cpus, false};
  double busy = 0;            ///< Other programs' threads.
  bool low_priority = false;  ///< They get only what is left.

  Load load(double ours) const {
    const double share = low_priority ? 1 : std::min(1.0, cpus / std::max(1.0, ours + busy));
    const double others = std::min(busy * share, cpus - ours * share);
    const auto all = static_cast<double>(cpus);
    return {Millis(100), all, all, all - others, others, ours * share, ours * (1 - share)};
  }

  /// Both return the mean number of threads.
  double serve(double seconds) {
    double sum = 0;
    for (int i = 0; i < 10 * seconds; ++i) {
      sum += cores.serving_threads();
      cores.observe(load(cores.serving_threads()));
    }
    return sum / (10 * seconds);
  }
  double train(double seconds) {
    double sum = 0;
    for (int i = 0; i < 10 * seconds; ++i) {
      double ours = 0;
      for (int slice = 0; slice < 100; ++slice) {
        const bool runs = cores.rest_left(kBound) == Millis{};
        ours += runs ? cores.background_threads(kBound) / 100.0 : 0;
        cores.pass(Millis(1), runs, kBound);
      }
      sum += ours;
      cores.observe(load(ours));
    }
    return sum / (10 * seconds);
  }
};

TEST(Cores, ServingLeavesTheCoresThatOthersUseAndTakesThemBack) {
  for (const auto& [cpus, busy] : {std::pair(2, 1), {4, 1}, {16, 1}, {16, 6}, {64, 20}}) {
    FakeMachine machine{cpus};
    EXPECT_EQ(machine.serve(1), cpus);
    machine.busy = busy;
    machine.serve(1);
    EXPECT_NEAR(machine.serve(20), cpus - busy, 0.1) << cpus << " " << busy;
    machine.busy = 0;
    machine.serve(0.2);
    EXPECT_EQ(machine.cores.serving_threads(), cpus);
  }
}

TEST(Cores, ServingTakesItsThreadsBackFromAProgramOfLowPriority) {
  FakeMachine machine{.cpus = 8, .busy = 8};
  machine.serve(2);
  machine.low_priority = true;
  machine.serve(6);
  EXPECT_EQ(machine.serve(5), 8);
}

TEST(Cores, ANarrowerMaskOrQuotaTakesThreadsAway) {
  Cores cores(8, false);
  cores.observe({.time = Millis(100), .cpus = 2.5, .cores = 2.5, .spare_cpus = 2.5});
  EXPECT_EQ(cores.serving_threads(), 2);
  EXPECT_EQ(cores.background_threads(kBound), 2);
  EXPECT_FALSE(cores.stands_aside());
  cores.observe({.time = Millis(100), .cpus = 16, .cores = 16, .spare_cpus = 16});
  EXPECT_EQ(cores.serving_threads(), 8);
}

TEST(Cores, ABuildOnEveryCoreLosesTheBoundAndTrainingIsBackInTwoSeconds) {
  for (const int cpus : {1, 2, 4, 16, 64}) {
    FakeMachine machine{cpus};
    EXPECT_NEAR(machine.train(1), cpus, 1e-9);
    machine.busy = cpus;
    machine.train(2);
    const double ours = machine.train(20);
    EXPECT_TRUE(machine.cores.stands_aside());
    EXPECT_LE(ours / (ours + cpus), kBound) << cpus;
    EXPECT_GE(ours, 0.9 * std::min(1.0, kBound * cpus)) << cpus;
    machine.busy = 0;
    machine.train(2);
    EXPECT_NEAR(machine.train(1), cpus, 1e-9);
    EXPECT_FALSE(machine.cores.stands_aside());
  }
}

TEST(Cores, IdleCoresAreFree) {
  FakeMachine machine{.cpus = 8, .busy = 3};
  machine.train(2);
  EXPECT_NEAR(machine.train(5), 5, 1e-9);

  machine.cores = Cores(4, false);
  EXPECT_NEAR(machine.train(5), 4, 1e-9);
  EXPECT_FALSE(machine.cores.stands_aside());
}

TEST(Cores, AJobRestsAndSaysSoUnlessTheServerIsDedicated) {
  for (const bool dedicated : {false, true}) {
    FakeEngine engine({.dedicated = dedicated});
    engine.train({.ppm = 100'000});
    engine.scheduler.cores().observe({.time = Millis(5000), .cpus = 2, .cores = 2, .spare_cpus = 0, .others = 2});
    engine.run_for(10'000);
    EXPECT_NEAR(engine.trained / Millis(10'000), dedicated ? 1 : 2 * kBound, 0.005);
    EXPECT_NEAR(engine.scheduler.record().figures().stood_aside.count(), dedicated ? 0 : 10'000, 5);
  }
}

TEST(Cgroups, TheTightestLimitOfAnyGroupAboveCounts) {
  const auto limits = [](const std::map<std::string, std::string>& files) {
    const ScratchFolder root(std::filesystem::temp_directory_path());
    for (const auto& [name, text] : files) {
      std::filesystem::create_directories((root / name.c_str()).parent_path());
      std::ofstream(root / name.c_str()) << text;
    }
    const device::Cgroups groups(root / "");
    const auto quota = groups.quota().value_or(device::Cgroups::Quota{0});
    return std::tuple(quota.cores, quota.used.value_or(Millis{}).count(), groups.memory_bytes().value_or(0));
  };
  EXPECT_EQ(limits({}), std::tuple(0, 0, 0));
  EXPECT_EQ(limits({{"proc/self/cgroup", "0::/a/b/c\n"},
                    {"sys/fs/cgroup/a/cpu.max", "150000 100000\n"},
                    {"sys/fs/cgroup/a/cpu.stat", "usage_usec 7000\nuser_usec 1\n"},
                    {"sys/fs/cgroup/a/b/cpu.max", "400000 100000\n"},
                    {"sys/fs/cgroup/a/b/memory.max", "4096\n"},
                    {"sys/fs/cgroup/a/b/c/cpu.max", "max 100000\n"},
                    {"sys/fs/cgroup/a/b/c/memory.max", "max\n"}}),
            std::tuple(1.5, 7, 4096));
  // A container of version 1 sees the host's path, and has its own group at the root.
  EXPECT_EQ(limits({{"proc/self/cgroup", "5:cpuset:/\n4:memory:/docker/1\n3:cpu,cpuacct:/docker/1\n"},
                    {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "200000\n"},
                    {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n"},
                    {"sys/fs/cgroup/cpu,cpuacct/cpuacct.usage", "3000000\n"},
                    {"sys/fs/cgroup/memory/memory.limit_in_bytes", "8192\n"}}),
            std::tuple(2, 3, 8192));
}

}  // namespace
}  // namespace giveway::sched
