#include "jobs/job_data.h"

#include <cmath>

#include "base/error.h"
#include "eval/check_set.h"
#include "eval/gate.h"
#include "jobs/memory.h"

namespace giveway::jobs {

JobData read_job_data(catalog::Base& base, const Settings& settings, const std::function<void()>& between) {
  const Settings::Direct direct = settings.direct.value_or(Settings::Direct());
  const data::FitOptions options{settings.max_seq_len, direct.windows ? data::Fit::kSplit : settings.fit,
                                 direct.parse_special};
  const Path scratch = base.store().scratch();
  data::Findings findings;
  const auto read = [&](const std::string& id, const train::Objective& objective) {
    data::Prepared file =
        data::prepare(base.prompter(), source_of(base.store(), id), objective, options, scratch, between);
    data::review(file, options, findings);
    return file;
  };

  JobData job{read(settings.training_file, settings.objective)};
  data::Dataset& examples = job.training.examples;
  if (settings.validation_file) {
    job.validation = read(*settings.validation_file, settings.objective);
  } else {
    const auto held_out =
        static_cast<std::size_t>(std::floor(direct.held_out * static_cast<double>(examples.size()) + 1e-9));
    if (held_out > 0) job.validation = data::Prepared{examples.split_off(held_out)};
  }
  if (settings.promote_to) {
    if (settings.check_file) {
      job.check = read(*settings.check_file, train::Supervised()).examples;
    } else {
      job.check = eval::general_checks(base.prompter(), base.config().context, scratch);
    }
    if (!job.validation || job.validation->examples.size() < eval::kLeastHeldOutRows)
      findings.warnings.push_back(
          fmt::format("The gate needs {} held-out rows, so the adapter will not be promoted. Give a validation file.",
                      eval::kLeastHeldOutRows));
  }
  job.findings = std::move(findings);
  job.steps_per_epoch = kernels::divide_up(static_cast<std::int64_t>(examples.size()), settings.batch_size);
  const int most_pages = std::max(job.training.most_pages, job.validation ? job.validation->most_pages : 0);
  job.memory_bytes = plan_for(base, settings).peak_bytes(most_pages);
  return job;
}

}  // namespace giveway::jobs
