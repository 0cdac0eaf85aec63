#include "device/split.h"

#include <gmock/gmock.h>

#include "base/error.h"

namespace giveway::device {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr std::size_t kMiB = 1 << 20;

std::vector<int> split(const std::vector<DeviceMemory>& devices, std::optional<int> wanted = {}) {
  std::vector<std::size_t> layers(12, 100 * kMiB);
  layers.back() += 300 * kMiB;  // The head.
  return split_layers(layers, devices, wanted);
}

TEST(Split, GoesByMemoryAndCountsTheHead) {
  EXPECT_THAT(split({{"a", 3000 * kMiB}, {"b", 2000 * kMiB}}), ElementsAre(9, 3));
  EXPECT_THAT(split({{"a", 3000 * kMiB}, {"b", 12000 * kMiB}}), ElementsAre(3, 9));
}

TEST(Split, TakesTheLayersThatAreWanted) {
  EXPECT_THAT(split({{"a", 1000 * kMiB}}, 7), ElementsAre(7));
  EXPECT_THAT(split({{"a", 1000 * kMiB}}, 0), ElementsAre(0));
  EXPECT_THAT(split({{"a", 2000 * kMiB}}, 99), ElementsAre(12));
}

TEST(Split, LeavesWhatDoesNotFitOnTheCpu) {
  EXPECT_THAT(split({{"a", 1000 * kMiB}}), ElementsAre(4));
  EXPECT_THAT(split({{"a", 0}, {"b", 0}}), ElementsAre(0, 0));
}

TEST(Split, RefusesWithTheSizesAndWhatToChange) {
  EXPECT_THAT([] { split({{"CUDA0", 1000 * kMiB}}, 99); },
              testing::ThrowsMessage<Error>(
                  AllOf(HasSubstr("CUDA0 has 1000 MiB free"), HasSubstr("1500 MiB"), HasSubstr("-ngl 4"))));
}

}  // namespace
}  // namespace giveway::device
