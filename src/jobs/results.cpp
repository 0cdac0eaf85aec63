#include "jobs/results.h"

#include <fmt/format.h>

#include <map>

namespace giveway::jobs {

std::string write_results(store::Store& store, const std::string& job) {
  const store::Database& database = store.database();
  const store::Query own{.owner = job, .newest_first = false};
  std::map<Json, Json> validation;
  for (const Json& checkpoint : database.list(store::Table::kCheckpoints, own))
    validation[checkpoint.at("step_number")] = checkpoint.at("metrics").at("valid_loss");
  std::string csv = "step,train_loss,valid_loss,learning_rate\n";
  store::Query page = own;
  page.limit = 1000;
  for (std::vector<Json> events; !(events = database.list(store::Table::kEvents, page)).empty();
       page.after = events.back().at("id")) {
    for (const Json& event : events) {
      const Json& data = event.at("data");
      if (event.at("type") != "metrics") continue;
      const auto loss = validation.find(data.at("step"));
      csv += fmt::format("{},{},{},{}\n", data.at("step").dump(), data.at("train_loss").dump(),
                         loss == validation.end() || loss->second.is_null() ? "" : loss->second.dump(),
                         data.at("learning_rate").dump());
    }
  }
  return store.add_file("step_metrics.csv", "fine-tune-results", csv).at("id");
}

}  // namespace giveway::jobs
