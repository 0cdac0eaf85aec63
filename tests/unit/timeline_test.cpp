#include "sched/timeline.h"

#include <gmock/gmock.h>

namespace giveway::sched {
namespace {

using Work = Timeline::Work;

Instant at_ms(double time) { return Instant(Millis(time)); }

std::vector<std::tuple<Work, double, double>> outline(const Timeline& timeline) {
  std::vector<std::tuple<Work, double, double>> spans;
  for (const Timeline::Span& span : timeline.spans())
    spans.emplace_back(span.work, (span.start - at_ms(0)).count(), (span.end - at_ms(0)).count());
  return spans;
}

TEST(Timeline, JoinsOnlyTheSameWorkWithNothingBetween) {
  Turn first{.id = 1};
  Turn second{.id = 2};
  Timeline timeline;
  timeline.add(Work::kRead, at_ms(0), at_ms(5), std::array{&first});
  timeline.add(Work::kRead, at_ms(5), at_ms(10), std::array{&first});
  timeline.add(Work::kRead, at_ms(10), at_ms(15), std::array{&second});
  timeline.add(Work::kRead, at_ms(15), at_ms(20), std::array{&first});
  timeline.add(Work::kRead, at_ms(21), at_ms(25), std::array{&first});
  timeline.add(Work::kTrain, at_ms(25), at_ms(30), {}, "a");
  timeline.add(Work::kTrain, at_ms(30), at_ms(35), {}, "b");
  const std::vector<std::tuple<Work, double, double>> wanted = {{Work::kRead, 0, 10},   {Work::kRead, 10, 15},
                                                                {Work::kRead, 15, 20},  {Work::kRead, 21, 25},
                                                                {Work::kTrain, 25, 30}, {Work::kTrain, 30, 35}};
  EXPECT_EQ(outline(timeline), wanted);
  EXPECT_EQ(timeline.spans()[1].turns, std::vector<TurnId>{2});
  EXPECT_EQ(timeline.spans().back().job, "b");
}

TEST(Timeline, TheSideLaneLiesBesideDecodingAndAGrowingSpanComesAgain) {
  Turn stream{.id = 1};
  Timeline timeline;
  for (const double start : {0, 5, 10}) {
    timeline.add(Work::kDecode, at_ms(start), at_ms(start + 5), std::array{&stream});
    if (start < 10) timeline.add(Work::kTrain, at_ms(start), at_ms(start + 5), {}, "a");
  }
  using testing::ElementsAre;
  using testing::FieldsAre;
  EXPECT_THAT(outline(timeline), ElementsAre(FieldsAre(Work::kTrain, 0, 10), FieldsAre(Work::kDecode, 0, 15)));
  EXPECT_THAT(outline(timeline.since(at_ms(10))), ElementsAre(FieldsAre(Work::kDecode, 0, 15)));
}

TEST(Timeline, ForgetsByAgeAndByCount) {
  Timeline timeline;
  timeline.add({at_ms(0), 1, 2});
  for (int i = 0; i < 30'000; ++i) timeline.add(Work::kTrain, at_ms(i), at_ms(i + 0.5), {});
  EXPECT_EQ(timeline.spans().size(), Timeline::kMostEntries);
  EXPECT_TRUE(timeline.gave_way().empty());
  timeline.add(Work::kTrain, at_ms(100'000), at_ms(100'001), {});
  EXPECT_EQ(timeline.spans().size(), 1U);
}

}  // namespace
}  // namespace giveway::sched
