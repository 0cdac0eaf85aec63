#include <gtest/gtest.h>

#include <random>

#include "base/scratch_folder.h"
#include "http/reply_buffer.h"

namespace giveway::http {
namespace {

TEST(ReplyBuffer, GivesBackEveryByteInOrderWithinItsAllowance) {
  const ScratchFolder scratch(std::filesystem::temp_directory_path());
  for (unsigned seed = 0; seed < 4; ++seed) {
    const Allowance memory(static_cast<std::int64_t>(seed * ReplyBuffer::kChunkBytes));
    ReplyBuffer buffer(memory, scratch / "");
    std::mt19937 random(seed);
    std::string given;
    std::string taken;
    for (int step = 0; step < 300; ++step) {
      if (random() % 3 == 0) {
        const std::string bytes(random() % 200'000, static_cast<char>(step));
        buffer.append(bytes);
        given += bytes;
      } else {
        taken += buffer.take();
      }
      ASSERT_EQ(buffer.size(), given.size() - taken.size());
      ASSERT_LE(memory.taken(), memory.most());
    }
    while (!buffer.empty()) taken += buffer.take();
    EXPECT_TRUE(taken == given);
    EXPECT_EQ(memory.taken(), 0);
  }
}

}  // namespace

}  // namespace giveway::http
