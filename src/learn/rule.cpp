#include "learn/rule.h"

#include <spdlog/spdlog.h>

#include "base/error.h"
#include "jobs/courtesy.h"
#include "jobs/rows.h"
#include "learn/harvest.h"
#include "learn/rehearsal.h"

// Two tallies hold the rule's place in the feedback. "tried" is where the last round began, and "learned" is where the
// last round began that was promoted. So a round that is turned away is not repeated, and its rows are still new.

namespace giveway::learn {
namespace {

/// New rows are repeated in the file, up to about this many in all. More epochs instead would also repeat the earlier
/// rows, which are learned already, and make the model too sure of itself.
constexpr std::size_t kNewRowsInFile = 64;
constexpr std::size_t kMostRepeats = 5;
constexpr int kEpochs = 2;
constexpr int kLongestRow = 2048;

}  // namespace

Rule::Rule(const jobs::Workshop& workshop, jobs::Queue& queue, Recorder& recorder, RuleOptions options)
    : workshop_(workshop), queue_(queue), recorder_(recorder), options_(std::move(options)) {
  if (const std::optional<Path>& path = options_.check_file) {
    check_rows_ = read_file(*path);
    jobs::read_rows(*path, path->filename(), [](const Json& row, std::int64_t) {
      jobs::read_row(row, true);  // A bad row is refused now, and not after the first round.
      return true;
    });
  }
  workshop.adapters.reserve_stable(options_.name, "--learn");
  thread_ = std::thread(&Rule::loop, this);
}

Rule::~Rule() {
  {
    const std::scoped_lock lock(mutex_);
    closing_ = true;
  }
  woken_.notify_one();
  thread_.join();
}

void Rule::wake() {
  const std::scoped_lock lock(mutex_);
  due_ = true;
  woken_.notify_one();
}

Json Rule::status() const {
  return {{"name", options_.name},
          {"after", options_.after},
          {"new_corrections", corrections_after(workshop_.store.database().tally(tally("tried")))}};
}

void Rule::loop() {
  const auto called = [this] { return closing_ || due_; };
  std::unique_lock lock(mutex_);
  for (bool under_way = false;;) {
    under_way ? void(woken_.wait_for(lock, std::chrono::milliseconds(500), called)) : woken_.wait(lock, called);
    if (closing_) return;
    due_ = under_way = false;
    lock.unlock();
    try {
      under_way = look();
    } catch (const std::exception& error) {
      spdlog::error("--learn {}: {}", options_.name, error.what());
    }
    lock.lock();
  }
}

bool Rule::look() {
  store::Database& database = workshop_.store.database();
  const std::vector<Json> last = queue_.list(
      {.limit = 1, .condition = "json_extract(document, '$.internal.round.name') = ?", .arguments = {options_.name}});
  for (const Json& job : last) {
    if (!jobs::has_ended(job)) return true;
    const std::int64_t up_to = job.at("internal").at("round").at("up_to");
    database.set_tally(tally("tried"), up_to);
    if (job.at("giveway").value(Json::json_pointer("/gate/promoted"), false))
      database.set_tally(tally("learned"), up_to);
    // A conversation that is deleted later must not linger in them.
    for (const char* key : {"training_file", "validation_file", "check_file"}) {
      if (job.at(key).is_string() && database.get(store::Table::kFiles, job.at(key)))
        workshop_.store.remove_file(job.at(key));
    }
  }
  const std::int64_t up_to = database.tally("feedback");
  if (corrections_after(database.tally(tally("tried"))) < options_.after) return false;
  start_round(up_to);
  return true;
}

void Rule::start_round(std::int64_t up_to) {
  store::Store& store = workshop_.store;
  const Json file =
      harvest(recorder_.conversations(), store,
              {.learned = store.database().tally(tally("learned")),
               .repeats =
                   [](std::size_t fresh) {
                     return std::clamp<std::size_t>((kNewRowsInFile + fresh - 1) / fresh, 1, kMostRepeats);
                   },
               .extra_rows = rehearsal_rows()},
              jobs::Courtesy(workshop_.engine, workshop_.pacing));
  const int fresh = file.at("giveway").at("new_rows");
  jobs::Settings settings{.training_file = file.at("id"),
                          .epochs = kEpochs,
                          .seed = up_to,
                          .max_seq_len = std::min(kLongestRow, workshop_.model.config.context),
                          .fit = jobs::Fit::kDropOldest,
                          .pacing = workshop_.pacing,
                          .promote_to = options_.name,
                          .round = {{"name", options_.name}, {"up_to", up_to}}};
  try {
    if (const std::optional<Json> current = workshop_.adapters.find(options_.name)) {
      settings.from = current->at("id");
      settings.take_shape(workshop_.shape_for(settings), workshop_.model.config);
    }
    if (const std::optional<Path>& path = options_.check_file)
      settings.check_file = store.add_file(path->filename(), "fine-tune", check_rows_).at("id");
    const Json job = queue_.create(settings, Json::object());
    spdlog::info("--learn {}: {} new rows started {}", options_.name, fresh, job.at("id").get<std::string>());
  } catch (const Error&) {
    for (const Json& id : {file.at("id"), file.at("giveway").at("validation_file"), or_null(settings.check_file)}) {
      if (id.is_string()) store.remove_file(id);
    }
    throw;
  }
}

std::int64_t Rule::corrections_after(std::int64_t feedback) const {
  return std::stoll(
      workshop_.store.database()
          .sql()
          .run(fmt::format("SELECT count(json_extract(document, '$.giveway.feedback.correction')) FROM turns "
                           "WHERE json_extract(document, '$.internal.judged') > {}",
                           feedback))
          .at(0));
}

}  // namespace giveway::learn
