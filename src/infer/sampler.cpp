#include "infer/sampler.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "base/error.h"

namespace giveway::infer {
namespace {

/// How far under the largest logit, after temperature, a token can still be drawn. All the tokens of a large
/// vocabulary that lie lower have less than a millionth between them.
constexpr float kReach = 26;

struct Candidate {
  float weight;
  Token token;

  bool operator<(const Candidate& other) const {
    return weight != other.weight ? weight > other.weight : token < other.token;
  }
};

float largest(std::span<const float> values) {
  std::array<float, 16> lanes;  // Independent maxima, which the compiler keeps in vectors.
  lanes.fill(-std::numeric_limits<float>::infinity());
  std::size_t i = 0;
  for (; i + lanes.size() <= values.size(); i += lanes.size()) {
    for (std::size_t lane = 0; lane < lanes.size(); ++lane) lanes[lane] = std::max(lanes[lane], values[i + lane]);
  }
  for (; i < values.size(); ++i) lanes[0] = std::max(lanes[0], values[i]);
  const float top = *std::ranges::max_element(lanes);
  if (!std::isfinite(top))
    fail("The model's output is not finite. Its weights, or its adapter's, are damaged or have diverged.");
  return top;
}

void keep_only(std::span<const std::uint32_t> allowed, std::span<float> logits) {
  constexpr float kNever = -std::numeric_limits<float>::infinity();
  for (std::size_t word = 0; 32 * word < logits.size(); ++word) {
    const std::span<float> run = logits.subspan(32 * word, std::min<std::size_t>(32, logits.size() - 32 * word));
    std::uint32_t banned = word < allowed.size() ? ~allowed[word] : UINT32_MAX;
    if (banned == UINT32_MAX) std::ranges::fill(run, kNever);
    for (; banned != UINT32_MAX && banned != 0; banned &= banned - 1) {
      if (const std::size_t bit = std::countr_zero(banned); bit < run.size()) run[bit] = kNever;
    }
  }
}

double total_weight(std::span<const Candidate> candidates) {
  double total = 0;
  for (const Candidate& candidate : candidates) total += candidate.weight;
  return total;
}

/// Keeps the likeliest candidates that together reach `share`, and sorts only as many as that takes.
void keep_nucleus(std::vector<Candidate>& candidates, double share) {
  double missing = share * total_weight(candidates);
  for (std::size_t sorted = 0, i = 0; i < candidates.size(); ++i) {
    if (i == sorted) {
      sorted = std::min(candidates.size(), std::max<std::size_t>(32, 8 * sorted));
      std::partial_sort(candidates.begin() + i, candidates.begin() + sorted, candidates.end());
    }
    missing -= candidates[i].weight;
    if (missing <= 0) return candidates.resize(i + 1);
  }
}

}  // namespace

Choice score(std::span<const float> logits, Token token, int likeliest) {
  const float top = largest(logits);
  double total = 0;
  std::vector<Candidate> best;
  for (Token id = 0; id < std::ssize(logits); ++id) {
    total += std::exp(logits[id] - top);
    const Candidate candidate{logits[id], id};
    if (std::ssize(best) < likeliest || (likeliest > 0 && candidate < best.back())) {
      best.insert(std::upper_bound(best.begin(), best.end(), candidate), candidate);
      if (std::ssize(best) > likeliest) best.pop_back();
    }
  }
  const auto logprob = [&](Token id) { return static_cast<float>(logits[id] - top - std::log(total)); };
  Choice choice{token, logprob(token), {}};
  for (const Candidate& candidate : best) choice.likeliest.push_back({candidate.token, logprob(candidate.token)});
  return choice;
}

Choice Sampler::pick(std::span<float> logits) {
  std::vector<float> raw;
  if (settings_.top_logprobs) raw.assign(logits.begin(), logits.end());
  adjust(logits);
  const float top = largest(logits);
  const Token token = settings_.temperature > 0 ? draw(logits, top)
                                                : static_cast<Token>(std::ranges::find(logits, top) - logits.begin());
  ++counts_[token];
  if (settings_.constraint) settings_.constraint->accept(token);
  return settings_.top_logprobs ? score(raw, token, *settings_.top_logprobs) : Choice{.token = token};
}

void Sampler::adjust(std::span<float> logits) const {
  for (const auto& [token, count] : counts_) {
    float& logit = logits[token];
    logit = logit > 0 ? logit / settings_.repeat_penalty : logit * settings_.repeat_penalty;
    logit -= settings_.presence_penalty + settings_.frequency_penalty * static_cast<float>(count);
  }
  for (const auto& [token, bias] : settings_.logit_bias) logits[token] += bias;
  if (settings_.constraint) keep_only(settings_.constraint->allowed(), logits);
}

Token Sampler::draw(std::span<const float> logits, float top) {
  const float reach = settings_.min_p > 0 ? std::min(kReach, -std::log(settings_.min_p)) : kReach;
  const float lowest = top - reach * settings_.temperature;
  std::vector<Candidate> candidates;
  for (Token id = 0; id < std::ssize(logits); ++id) {
    if (logits[id] >= lowest) candidates.push_back({logits[id], id});
  }
  if (settings_.top_k > 0 && settings_.top_k < std::ssize(candidates)) {
    std::partial_sort(candidates.begin(), candidates.begin() + settings_.top_k, candidates.end());
    candidates.resize(settings_.top_k);
  }
  for (Candidate& candidate : candidates) candidate.weight = std::exp((candidate.weight - top) / settings_.temperature);
  if (settings_.top_p < 1) keep_nucleus(candidates, settings_.top_p);

  // The standard's distributions differ between libraries, and its generator does not.
  double left = std::ldexp(static_cast<double>(random_() >> 11), -53) * total_weight(candidates);
  for (const Candidate& candidate : candidates) {
    left -= candidate.weight;
    if (left < 0) return candidate.token;
  }
  return candidates.back().token;
}

}  // namespace giveway::infer
