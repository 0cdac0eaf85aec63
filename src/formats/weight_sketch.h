#pragma once

#include <ggml.h>

#include <array>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace giveway::formats {

class ModelFiles;

/// The first weights of each projection of a model's files. Models that have the same norms can differ here, as a base
/// and its merge with an adapter do. docs/formats.md gives the rule and the text form.
class WeightSketch {
 public:
  /// One block of the types that have the smallest.
  static constexpr int kWeights = 32;

  WeightSketch() = default;
  explicit WeightSketch(const ModelFiles& files);
  /// Nothing if the text is not a sketch's.
  static std::optional<WeightSketch> from_text(std::string_view text);
  std::string to_text() const;

  /// Whether rounding to the two files' types explains their difference. A coarse type can hide a merge,
  /// unless it is one of ours, which has a mark.
  bool matches(const WeightSketch& other) const;
  bool is_of_marked_merge() const { return merge_ != 0; }
  /// The summed squares of the differences, to choose among several matches.
  double distance(const WeightSketch& other) const;

 private:
  struct Sample {
    ggml_type type;
    std::array<ggml_fp16_t, kWeights> weights;

    float at(int index) const { return ggml_fp16_to_fp32(weights[index]); }
    /// How far its type may have moved a weight of that size.
    float rounding(float size) const;
  };

  std::map<std::string, Sample> samples_;  ///< By names that both formats share, such as 3.q_proj.
  std::uint64_t merge_ = 0;                ///< A hash of the files' mark, or 0 if they have none.
};

}  // namespace giveway::formats
