#include "jobs/validate.h"

#include "base/error.h"
#include "jobs/memory.h"

namespace giveway::jobs {
namespace {

constexpr int kShortestRow = 2;

/// A file that was made from conversations comes with its held-out rows.
std::optional<std::string> held_out_file_of(const store::Store& store, const std::string& file) {
  const Json about = store.file(file).value("giveway", Json::object());
  const std::optional<std::string> held_out = optional_at<std::string>(about, "validation_file");
  return held_out && store.has_file(*held_out) ? held_out : std::nullopt;
}

}  // namespace

Settings validate(catalog::Base& base, Request request) {
  Settings settings = std::move(request.settings);
  store::Store& store = base.store();
  check_files(store, settings);
  base.adapters().check_claim(claim_of(settings));
  if (settings.promote_to && !settings.validation_file && !settings.holdout)
    settings.validation_file = held_out_file_of(store, settings.training_file);
  if (settings.promote_to && !settings.rollbacks_before) {
    const std::optional<adapters::StableName> stable = base.adapters().stable_names().find(*settings.promote_to);
    settings.rollbacks_before = stable ? stable->rolled_back.size() : 0;
  }

  if (settings.rows.instruction && !base.prompter().chat_template())
    throw Error(
        Fault::kInvalid,
        "'instruction' is a system message, and the model has no chat template. Serve it with --chat-template-file.",
        "instruction");
  if (settings.from && !settings.rows.instruction)
    settings.rows.instruction = base.adapters().get(*settings.from).instruction;
  if (request.if_pairs && data::starts_with_pair(source_of(store, settings.training_file), settings.rows.columns))
    settings.objective = *request.if_pairs;
  if (request.longest_rows_up_to) {
    const int ceiling = std::min(*request.longest_rows_up_to, base.config().context);
    const int longest = plan_for(base, settings).longest(train::samples_together(settings.objective), ceiling);
    settings.max_seq_len = std::max(longest, kShortestRow);
  }
  check_room(base, settings, settings.max_seq_len);
  return settings;
}

void check_files(const store::Store& store, const Settings& settings) {
  const auto check = [&](const std::optional<std::string>& id, const char* field) {
    if (id && !store.has_file(*id))
      throw Error(Fault::kInvalid, fmt::format("'{}' is '{}', and there is no such file.", field, *id), field);
  };
  check(settings.training_file, "training_file");
  for (const std::string& id : settings.more_training_files) check(id, "more_training_files");
  check(settings.validation_file, "validation_file");
  check(settings.check_file, "check_file");
}

adapters::Claim claim_of(const Settings& settings) {
  adapters::Claim claim;
  claim.suffix = settings.suffix;
  claim.stable_name = settings.promote_to;
  if (settings.from) claim.adapters.push_back(*settings.from);
  return claim;
}

}  // namespace giveway::jobs
