#include "catalog/untrained_tokens.h"

namespace giveway::catalog {
namespace {

/// Of the row's length. In SmolLM2-135M the end token is 0.02 from the unused ones, and after instruction tuning 0.14.
constexpr double kLargestDistance = 0.05;
constexpr std::size_t kMostCompared = 256;

const formats::StoredTensor* output_layer(const formats::ModelFiles& files) {
  for (const std::string_view ending : {"lm_head.weight", "embed_tokens.weight"}) {
    for (const auto& [name, tensor] : files.tensors()) {
      if (name.ends_with(ending)) return &tensor;
    }
  }
  for (const char* name : {"output.weight", "token_embd.weight"}) {
    if (files.tensors().contains(name)) return &files.tensors().at(name);
  }
  return nullptr;
}

bool are_close(const std::vector<float>& row, const std::vector<float>& other) {
  double distance = 0;
  double length = 0;
  for (std::size_t i = 0; i < row.size(); ++i) {
    distance += (row[i] - other[i]) * (row[i] - other[i]);
    length += row[i] * row[i];
  }
  return distance <= kLargestDistance * kLargestDistance * length;
}

}  // namespace

std::set<Token> untrained_tokens(const formats::ModelFiles& files, const text::Tokenizer& tokenizer,
                                 const Tokens& candidates) {
  const formats::StoredTensor* head = output_layer(files);
  if (!head) return {};
  std::map<Token, std::vector<float>> controls;
  for (Token token = 0; token < std::min<std::int64_t>(tokenizer.size(), head->rows) && controls.size() < kMostCompared;
       ++token) {
    if (tokenizer.is_control(token)) controls[token] = head->read_floats(token, 1);
  }
  std::set<Token> untrained;
  for (const Token token : candidates) {
    if (token >= head->rows) continue;
    const std::vector<float> row = head->read_floats(token, 1);
    // Another end token would end the reply just as well.
    const auto rivals = [&](const auto& control) {
      return std::ranges::count(candidates, control.first) == 0 && are_close(row, control.second);
    };
    if (std::ranges::any_of(controls, rivals)) untrained.insert(token);
  }
  return untrained;
}

}  // namespace giveway::catalog
