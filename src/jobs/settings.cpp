#include "jobs/settings.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <random>
#include <set>

#include "base/error.h"
#include "base/strings.h"

namespace giveway::jobs {
namespace {

constexpr std::array kScheduleNames = {"cosine", "linear", "constant"};
constexpr std::array kFitNames = {"refuse", "skip", "keep_tail", "drop_oldest", "split"};
constexpr double kWarmUpShare = 0.03;

template <typename Enum, typename Names>
Enum named(const Names& names, const std::optional<std::string>& name) {
  return static_cast<Enum>(name ? std::ranges::find(names, *name) - names.begin() : 0);
}

/// Each is "auto" or a number.
void read_hyperparameters(const Fields& fields, Settings& settings) {
  const auto given = [&](std::string_view key) { return fields.has(key) && *fields.find(key) != "auto"; };
  if (given("n_epochs")) settings.epochs = fields.integer("n_epochs", 1, 1000).value_or(0);
  if (given("batch_size")) settings.batch_size = fields.integer("batch_size", 1, 4096).value_or(0);
  if (given("learning_rate_multiplier"))
    settings.multiplier = fields.number("learning_rate_multiplier", 1e-6, 1e6).value_or(0);
  if (given("beta")) settings.beta = fields.number("beta", 1e-6, 100).value_or(0);
}

void read_lora_config(const Fields& config, Settings& settings) {
  settings.rank = config.integer("rank", 1, kLargestRank).value_or(settings.rank);
  settings.alpha = config.number("alpha", kLeastAlpha, kLargestAlpha).value_or(settings.alpha);
  settings.targets = read_targets(config, "targets").value_or(settings.targets);
  settings.top_layers = config.integer("top_layers", 1);
}

}  // namespace

model::AdapterShape Settings::shape(const model::Config& config) const {
  model::AdapterShape shape{rank, static_cast<float>(alpha), {}};
  for (int layer = std::max(0, config.layers - top_layers.value_or(config.layers)); layer < config.layers; ++layer) {
    for (const formats::Target target : targets) {
      if (config.has(layer, target)) shape.places.emplace_back(layer, target);
    }
  }
  if (shape.places.empty()) {
    throw Error(Fault::kInvalid,
                "'targets' names nothing that those layers of this model have. Experts and delta nets are not adapted.",
                "lora_config.targets");
  }
  return shape;
}

void Settings::take_shape(const model::AdapterShape& given, const model::Config& config) {
  if (given.rank > kLargestRank || given.alpha < kLeastAlpha || given.alpha > kLargestAlpha) {
    refuse("A job cannot go on from an adapter of rank {} and alpha {}. It takes ranks to {}, and alphas of {} to {}.",
           given.rank, given.alpha, kLargestRank, kLeastAlpha, kLargestAlpha);
  }
  std::set<formats::Target> named;
  for (const auto& place : given.places) named.insert(place.second);
  rank = given.rank;
  alpha = given.alpha;
  targets = {named.begin(), named.end()};
  top_layers = config.layers - given.first_layer();
}

double Settings::rate_at(std::int64_t step, std::int64_t steps) const {
  const double peak = learning_rate * multiplier;
  if (schedule == Schedule::kConstant) return peak;
  const auto done = static_cast<double>(step);
  const double warm_up = std::ceil(kWarmUpShare * static_cast<double>(steps));
  if (done < warm_up) return peak * (done + 1) / warm_up;
  const double along = (done - warm_up) / (static_cast<double>(steps) - warm_up);
  return peak * (schedule == Schedule::kLinear ? 1 - along : (1 + std::cos(std::numbers::pi * along)) / 2);
}

std::optional<sched::Pacing> read_pacing(const Fields& request) {
  const std::optional<int> bound = request.integer("max_slowdown_ppm", 1, sched::kMillion - 1);
  const std::optional<int> share = request.integer("share_ppm", 1, sched::kMillion - 1);
  if (bound && share) request.reject("share_ppm", "and 'max_slowdown_ppm' are two ways to pace a job. Send only one");
  if (share) return sched::Pacing{sched::Pacing::Kind::kShare, *share};
  return bound ? std::optional(sched::Pacing{sched::Pacing::Kind::kMaxSlowdown, *bound}) : std::nullopt;
}

std::optional<std::vector<formats::Target>> read_targets(const Fields& holder, std::string_view key) {
  const Json* given = holder.find(key);
  if (!given) return std::nullopt;
  std::set<formats::Target> targets;
  for (const Json& name : given->is_string() ? Json(split(given->get<std::string>(), ',')) : *given) {
    const auto target = name.is_string() ? formats::target_named(trim(name.get<std::string>())) : std::nullopt;
    if (!target) {
      holder.reject(
          key, fmt::format("holds {}, but must name some of q_proj, k_proj, v_proj, o_proj, gate_proj, up_proj and "
                           "down_proj, or give GGUF's names for them",
                           to_text(name)));
    }
    targets.insert(*target);
  }
  if (targets.empty()) holder.reject(key, "must name at least one projection");
  return std::vector(targets.begin(), targets.end());
}

Settings read_settings(const Fields& request, sched::Pacing usual) {
  Settings settings{.training_file = request.required_string("training_file"),
                    .validation_file = request.string("validation_file"),
                    .suffix = request.string("suffix")};
  read_hyperparameters(request.object("hyperparameters"), settings);
  const Fields method = request.object("method");
  if (const auto type = method.one_of("type", {"supervised", "dpo"})) settings.dpo = *type == "dpo";
  if (!settings.dpo && method.has("dpo")) settings.dpo = true;
  read_hyperparameters(method.object(settings.dpo.value_or(false) ? "dpo" : "supervised").object("hyperparameters"),
                       settings);
  read_lora_config(request.object("lora_config"), settings);
  settings.learning_rate = request.number("learning_rate", 1e-12, 1e30).value_or(settings.learning_rate);
  settings.schedule = named<Schedule>(kScheduleNames, request.one_of("schedule", {"cosine", "linear", "constant"}));
  settings.seed = request.wide_integer("seed").value_or(std::random_device()() >> 1);
  settings.shuffle = request.boolean("shuffle").value_or(true);
  settings.max_seq_len = request.integer("max_seq_len", 2);
  settings.fit = named<Fit>(kFitNames, request.one_of("fit", {"refuse", "skip", "keep_tail", "drop_oldest"}));
  settings.pacing = read_pacing(request).value_or(usual);
  settings.promote_to = request.string("promote_to");
  settings.check_file = request.string("check_file");
  settings.check_margin = request.number("check_margin", 0, 100).value_or(settings.check_margin);
  if (settings.check_file && !settings.promote_to)
    request.reject("check_file", "is for the gate, and so needs 'promote_to'");
  return settings;
}

Json describe(sched::Pacing pacing) {
  const bool share = pacing.kind == sched::Pacing::Kind::kShare;
  return {{"max_slowdown_ppm", share ? Json() : Json(pacing.ppm)}, {"share_ppm", share ? Json(pacing.ppm) : Json()}};
}

Json describe(const Settings& settings) {
  const Json common = {{"n_epochs", settings.epochs},
                       {"batch_size", settings.batch_size},
                       {"learning_rate_multiplier", settings.multiplier}};
  const char* type = settings.dpo.value_or(false) ? "dpo" : "supervised";
  Json targets = Json::array();
  for (const formats::Target target : settings.targets) targets.push_back(formats::kTargetNames[target].peft);
  Json fields = {{"training_file", settings.training_file},
                 {"validation_file", or_null(settings.validation_file)},
                 {"suffix", or_null(settings.suffix)},
                 {"hyperparameters", common},
                 {"method", {{"type", type}, {type, {{"hyperparameters", common}}}}},
                 {"seed", settings.seed},
                 {"shuffle", settings.shuffle},
                 {"learning_rate", settings.learning_rate},
                 {"schedule", kScheduleNames[static_cast<std::size_t>(settings.schedule)]},
                 {"lora_config",
                  {{"rank", settings.rank},
                   {"alpha", settings.alpha},
                   {"targets", targets},
                   {"top_layers", or_null(settings.top_layers)}}},
                 {"max_seq_len", or_null(settings.max_seq_len)},
                 {"fit", name_of(settings.fit)},
                 {"promote_to", or_null(settings.promote_to)},
                 {"check_file", or_null(settings.check_file)},
                 {"check_margin", settings.check_margin},
                 {"internal", {{"from", or_null(settings.from)}, {"round", settings.round}}}};
  fields.update(describe(settings.pacing));
  if (settings.dpo.value_or(false)) fields["method"][type]["hyperparameters"]["beta"] = settings.beta;
  if (const auto& direct = settings.direct) {
    fields["internal"]["direct"] = {{"out", direct->out},
                                    {"held_out", direct->held_out},
                                    {"windows", direct->windows},
                                    {"parse_special", direct->parse_special},
                                    {"memory_mib", or_null(direct->memory_mib)},
                                    {"ignored", direct->ignored}};
  }
  return fields;
}

Settings settings_of(const Json& job) {
  Settings settings = read_settings(Fields(job), {});
  const Fields internal = Fields(job).object("internal");
  settings.from = internal.string("from");
  if (const Json* round = internal.find("round")) settings.round = *round;
  if (const Json* direct = internal.find("direct")) {
    settings.direct = {direct->at("out"),
                       direct->at("held_out"),
                       direct->at("windows"),
                       direct->at("parse_special"),
                       Fields(*direct).integer("memory_mib", 1),
                       direct->at("ignored")};
  }
  return settings;
}

const char* name_of(Fit fit) { return kFitNames[static_cast<std::size_t>(fit)]; }

}  // namespace giveway::jobs
