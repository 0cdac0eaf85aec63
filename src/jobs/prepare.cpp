#include "jobs/prepare.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "jobs/check_set.h"
#include "jobs/gate.h"
#include "jobs/rows.h"
#include "train/pass.h"

namespace giveway::jobs {
namespace {

constexpr std::size_t kLinesShown = 10;

int samples_in_row(const Settings& settings) { return settings.dpo.value_or(false) ? 2 : 1; }

std::string filename_of(const Workshop& workshop, const std::string& id) {
  return workshop.store.file(id).at("filename");
}

bool starts_with_pair(const Workshop& workshop, const std::string& id) {
  bool pair = false;
  try {
    read_rows(workshop.store.file_path(id), filename_of(workshop, id), [&](const Json& row, std::int64_t) {
      pair = std::holds_alternative<Pair>(read_row(row, true));
      return false;
    });
  } catch (const Error&) {
    return false;  // The job meets the same row, and fails with it.
  }
  return pair;
}

void count_row(const Fitted& fitted, std::int64_t line, int limit, bool paired, Prepared& file) {
  if (fitted.examples.empty()) file.skipped.push_back(std::ssize(file.lengths));
  file.lengths.push_back(fitted.full_tokens);
  if (fitted.full_tokens == 0) file.empty.add(line);
  if (fitted.full_tokens > limit && fitted.examples.size() <= 1) {
    file.too_long.add(line);
    file.truncated += std::ssize(fitted.examples);
  }
  for (const train::Example& example : fitted.examples) {
    if (file.examples.size() == 0) file.first_line = line;
    file.examples.add(example);
    int pages = 0;
    for (const train::Sample& sample : example) {
      pages = (paired ? pages : 0) + train::Pass::pages_for(static_cast<int>(sample.tokens.size()));
      file.most_pages = std::max(file.most_pages, pages);
    }
  }
}

Prepared prepare_file(const Workshop& workshop, const Settings& settings, const std::string& id,
                      const std::function<void()>& between) {
  const int limit = settings.max_seq_len.value_or(0);
  const bool dpo = settings.dpo.value_or(false);
  const Settings::Direct direct = settings.direct.value_or(Settings::Direct());
  const Fitter fitter(workshop.prompter, limit, direct.windows ? Fit::kSplit : settings.fit, direct.parse_special);
  Prepared file{Dataset(workshop.store.scratch()), filename_of(workshop, id)};
  read_rows(workshop.store.file_path(id), file.filename, [&](const Json& json, std::int64_t line) {
    const Row row = read_row(json, workshop.prompter.chat_template().has_value());
    if (std::holds_alternative<Pair>(row) != dpo) {
      refuse("The row is {}a preference pair, and the job's method is {}.", dpo ? "not " : "",
             dpo ? "dpo" : "supervised");
    }
    count_row(fitter.fit(row), line, limit, dpo, file);
    between();
    return true;
  });
  return file;
}

std::string rows_at(const Lines& lines) {
  return fmt::format("{} row{} (line{} {}{})", lines.count, lines.count == 1 ? "" : "s", lines.count == 1 ? "" : "s",
                     fmt::join(lines.first, ", "), lines.count > std::ssize(lines.first) ? " and more" : "");
}

void judge(const Prepared& file, const Settings& settings, Data& data) {
  const auto block = [&](std::string reason) { data.obstacle = data.obstacle.value_or(std::move(reason)); };
  if (file.lengths.empty()) return block(fmt::format("{} has no rows.", file.filename));
  if (file.empty.count > 0)
    data.warnings.push_back(
        fmt::format("{} has {} with nothing to train, which will be skipped.", file.filename, rows_at(file.empty)));
  if (file.too_long.count > 0) {
    const std::string fact =
        fmt::format("{} has {} longer than the limit of {} tokens (max_seq_len); the longest has {}.", file.filename,
                    rows_at(file.too_long), settings.max_seq_len.value_or(0), std::ranges::max(file.lengths));
    if (settings.fit == Fit::kRefuse)
      return block(fact + " Raise the limit, or set fit to skip, keep_tail or drop_oldest.");
    if (file.examples.size() == 0) return block(fact + " No trained token is left.");
    data.warnings.push_back(fmt::format("{} With fit {}, {} will be truncated and {} skipped.", fact,
                                        name_of(settings.fit), file.truncated, file.too_long.count - file.truncated));
  }
  if (file.examples.size() == 0) block(fmt::format("No row of {} has anything to train.", file.filename));
}

Prepared prepare_check(const Workshop& workshop, Settings settings, const std::function<void()>& between, Data& data) {
  settings.dpo = false;
  if (const std::optional<std::string> id = settings.check_file) {
    Prepared file = prepare_file(workshop, settings, *id, between);
    judge(file, settings, data);
    return file;
  }
  Prepared own{Dataset(workshop.store.scratch())};
  const Fitter fitter(workshop.prompter, workshop.model.config.context, Fit::kKeepTail);
  for (const auto& [question, answer] : general_checks()) {
    const Row row =
        read_row({{"prompt", question}, {"completion", answer}}, workshop.prompter.chat_template().has_value());
    for (const train::Example& example : fitter.fit(row).examples) own.examples.add(example);
  }
  return own;
}

}  // namespace

void Lines::add(std::int64_t line) {
  ++count;
  if (first.size() < kLinesShown) first.push_back(line);
}

void check_room(const Workshop& workshop, const Settings& settings, int tokens) {
  const int context = workshop.model.config.context;
  if (tokens > context) {
    throw Error(Fault::kInvalid,
                fmt::format("'max_seq_len' is {}, and the model's context is {} tokens.", tokens, context),
                "max_seq_len");
  }
  const int samples = samples_in_row(settings);
  const train::MemoryPlan plan = workshop.plan_for(settings);
  if (plan.longest(samples, context) < tokens) {
    refuse(
        "Training rows of {} tokens needs {} MiB, and the limit is {} MiB (--train-mib). Raise it, or lower "
        "max_seq_len, the rank or top_layers.",
        tokens, (plan.bytes(samples * train::Pass::pages_for(tokens)) >> 20) + 1,
        workshop.memory_for(settings).limit >> 20);
  }
}

void settle(const Workshop& workshop, Settings& settings) {
  if (!settings.dpo) settings.dpo = starts_with_pair(workshop, settings.training_file);
  check_room(workshop, settings, settings.max_seq_len.value_or(2));
  if (!settings.max_seq_len)
    settings.max_seq_len = workshop.plan_for(settings).longest(samples_in_row(settings), workshop.model.config.context);
}

Data prepare(const Workshop& workshop, const Settings& settings, const std::function<void()>& between) {
  Data data{prepare_file(workshop, settings, settings.training_file, between)};
  judge(data.training, settings, data);
  Dataset& examples = data.training.examples;
  if (settings.validation_file) {
    judge(data.validation.emplace(prepare_file(workshop, settings, *settings.validation_file, between)), settings,
          data);
  } else if (settings.direct) {
    const auto held_out =
        static_cast<std::size_t>(std::floor(settings.direct->held_out * static_cast<double>(examples.size()) + 1e-9));
    if (held_out > 0) data.validation = Prepared{examples.split_off(held_out)};
  }
  if (settings.promote_to) {
    data.check = prepare_check(workshop, settings, between, data);
    if (!data.validation || data.validation->examples.size() < kLeastHeldOutRows)
      data.warnings.push_back(
          fmt::format("The gate needs {} held-out rows, so the adapter will not be promoted. Give a validation file.",
                      kLeastHeldOutRows));
  }
  data.steps_per_epoch = kernels::divide_up(static_cast<std::int64_t>(examples.size()), settings.batch_size);
  data.memory_bytes = workshop.plan_for(settings).peak_bytes(
      std::max(data.training.most_pages, data.validation ? data.validation->most_pages : 0));
  return data;
}

}  // namespace giveway::jobs
