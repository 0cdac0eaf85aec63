#include "jobs/vet.h"

#include "base/error.h"
#include "jobs/prepare.h"

namespace giveway::jobs {

void vet(const Workshop& workshop, Settings& settings) {
  const auto check_file = [&](const std::string& id, const char* field) {
    if (!workshop.store.database().get(store::Table::kFiles, id))
      throw Error(Fault::kInvalid, fmt::format("'{}' is '{}', and there is no such file.", field, id), field);
  };
  check_file(settings.training_file, "training_file");
  if (settings.validation_file) check_file(*settings.validation_file, "validation_file");
  if (settings.check_file) check_file(*settings.check_file, "check_file");
  if (settings.promote_to) {
    workshop.adapters.check_stable(*settings.promote_to, "promote_to");
    // A file that was made from conversations comes with its held-out rows.
    const Json held_out =
        workshop.store.file(settings.training_file).value(Json::json_pointer("/giveway/validation_file"), Json());
    if (!settings.validation_file && held_out.is_string() &&
        workshop.store.database().get(store::Table::kFiles, held_out))
      settings.validation_file = held_out;
  }
  if (settings.suffix) {
    if (settings.suffix == settings.promote_to || workshop.adapters.stable_names().find(*settings.suffix)) {
      throw Error(
          Fault::kInvalid,
          fmt::format("'suffix' is '{}', which is a stable name. Only 'promote_to' moves that.", *settings.suffix),
          "suffix");
    }
    workshop.adapters.check_name(*settings.suffix, "suffix");
    if (const auto taken = workshop.adapters.find(*settings.suffix); taken && taken->at("id") == *settings.suffix) {
      throw Error(Fault::kInvalid,
                  fmt::format("'suffix' is '{}', which is the name of a loaded adapter.", *settings.suffix), "suffix");
    }
  }
  settle(workshop, settings);
}

}  // namespace giveway::jobs
