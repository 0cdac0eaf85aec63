#pragma once

#include <fmt/format.h>

#include <optional>
#include <string>

#include "base/file.h"

namespace giveway::adapters {

// The names of jobs' adapters and checkpoints. They tell which job each came from, even once that job is deleted.

inline std::string job_tag(const std::string& job_id) { return job_id.substr(job_id.size() - 8); }

inline std::string job_adapter_name(const std::string& base, const std::optional<std::string>& suffix,
                                    const std::string& job_id) {
  return fmt::format("ft:{}:{}:{}", Path(base).filename().string(), suffix.value_or(""), job_tag(job_id));
}

inline std::string checkpoint_name(const std::string& adapter, std::int64_t step) {
  return fmt::format("{}:ckpt-step-{}", adapter, step);
}

/// By the job's tag alone, since a job may go on under another file of its base, which has another name.
inline bool is_checkpoint_of_job(const std::string& checkpoint, const std::string& tag) {
  return checkpoint.substr(0, checkpoint.rfind(':')).ends_with(":" + tag);
}

/// The tag in a job's adapter's name. Nothing for a checkpoint's name, or any other.
inline std::optional<std::string> tag_of_adapter(const std::string& name) {
  const std::string last = name.substr(name.rfind(':') + 1);
  return name.starts_with("ft:") && !last.starts_with("ckpt-step-") ? std::optional(last) : std::nullopt;
}

}  // namespace giveway::adapters
