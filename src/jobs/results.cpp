#include "jobs/results.h"

#include <fmt/format.h>

namespace giveway::jobs {

std::string write_results(store::Store& store, const JobStore& jobs, const std::string& job) {
  const auto number = [](double value) { return Json(value).dump(); };
  std::map<std::int64_t, std::string> validation;
  for (const Checkpoint& checkpoint : jobs.checkpoints(job, {})) {
    if (checkpoint.valid_loss) validation[checkpoint.step] = number(*checkpoint.valid_loss);
  }
  std::string csv = "step,train_loss,valid_loss,learning_rate\n";
  store::Query page{.limit = 1000, .newest_first = false};
  for (std::vector<Event> events; !(events = jobs.events(job, page)).empty(); page.after = events.back().id) {
    for (const Event& event : events) {
      const auto* step = std::get_if<StepMetrics>(&event.data);
      if (!step) continue;
      const std::string valid_loss = validation.contains(step->step) ? validation[step->step] : "";
      csv +=
          fmt::format("{},{},{},{}\n", step->step, number(step->train_loss), valid_loss, number(step->learning_rate));
    }
  }
  return store.add_file("step_metrics.csv", kResultsPurpose, csv).at("id");
}

}  // namespace giveway::jobs
