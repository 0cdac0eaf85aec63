#include "eval/score.h"

namespace giveway::eval {
namespace {

/// Short rows go through the model together, up to this many tokens.
constexpr int kPackTokens = 384;

}  // namespace

train::Score score(const model::Model& model, const data::Dataset& examples, const model::AdapterSet& adapters,
                   const train::Objective& objective, const train::Runner& run) {
  train::Scorer scorer(model, run);
  train::Score score;
  for (std::size_t next = 0; next < examples.size();) {
    std::vector<train::Example> pack;
    for (int tokens = 0; next < examples.size() && (pack.empty() || tokens + examples.tokens(next) <= kPackTokens);
         ++next) {
      tokens += examples.tokens(next);
      pack.push_back(examples.at(next));
    }
    scorer.add(pack, adapters, objective, score);
  }
  return score;
}

}  // namespace giveway::eval
