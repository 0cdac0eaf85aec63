#include <gtest/gtest.h>

#include <random>

#include "base/error.h"
#include "base/json.h"
#include "fuzz/targets.h"

namespace giveway {
namespace {

/// Changes a byte, cuts a stretch out, or repeats one. The first byte stays, since it chooses the parser.
void mutate(std::string& bytes, std::mt19937& random) {
  if (bytes.size() < 2) return;
  const std::size_t at = 1 + random() % (bytes.size() - 1);
  const std::size_t length = 1 + random() % 16;
  constexpr std::string_view kTelling = "\xFF\x7F{}[]\",:<>\\\r\n-09e.";
  switch (random() % 4) {
    case 0:
      bytes[at] = static_cast<char>(random());
      break;
    case 1:
      bytes[at] = kTelling[random() % kTelling.size()];
      break;
    case 2:
      bytes.erase(at, length);
      break;
    default:
      bytes.insert(1 + random() % (bytes.size() - 1), bytes.substr(at, length));
  }
}

class Parser : public testing::TestWithParam<std::size_t> {};

TEST_P(Parser, ReadsItsSeedsAndReadsOrRefusesTheirMutations) {
  const fuzz::Target& target = fuzz::targets()[GetParam()];
  std::mt19937 random(GetParam());
  int refused = 0;
  for (const std::string& seed : target.seeds()) {
    EXPECT_NO_THROW(target.run(seed)) << to_text(seed);
    for (int round = 0; round < 400; ++round) {
      std::string bytes = seed;
      for (int changes = 0; changes <= round % 4; ++changes) mutate(bytes, random);
      try {
        target.run(bytes);
      } catch (const Error& error) {
        EXPECT_EQ(error.fault(), Fault::kInvalid) << error.what();
        ++refused;
      }
    }
  }
  EXPECT_GT(refused, 0);
}

INSTANTIATE_TEST_SUITE_P(Each, Parser, testing::Range<std::size_t>(0, fuzz::targets().size()),
                         [](const auto& each) { return fuzz::targets()[each.param].name; });

class OurJson : public testing::TestWithParam<unsigned> {};

TEST_P(OurJson, AgreesWithTheLibrarys) {
  std::mt19937 random(GetParam());
  for (int round = 0; round < 2000; ++round) {
    std::string text =
        R"( {"b": [1, -2, 3.5e1, {"a": {}, "b": [[], null]}], "a": "\u00e9", "b": {"c": true}, "d": [0]})";
    for (int changes = 0; changes < round % 3; ++changes) mutate(text, random);
    if (Json::accept(text)) {
      EXPECT_EQ(parse_json(text, "it").dump(), Json::parse(text).dump());
    } else {
      EXPECT_THROW(parse_json(text, "it"), Error);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Seeded, OurJson, testing::Values(1, 2));

}  // namespace
}  // namespace giveway
