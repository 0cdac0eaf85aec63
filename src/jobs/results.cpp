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
  jobs.each_step(job, [&](const StepMetrics& step) {
    const std::string valid_loss = validation.contains(step.step) ? validation[step.step] : "";
    csv += fmt::format("{},{},{},{}\n", step.step, number(step.train_loss), valid_loss, number(step.learning_rate));
  });
  return store.add_file("step_metrics.csv", kResultsPurpose, csv).at("id");
}

}  // namespace giveway::jobs
