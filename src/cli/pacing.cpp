#include "cli/pacing.h"

#include "base/error.h"
#include "base/percent.h"
#include "client/output.h"
#include "client/reply.h"

namespace giveway::cli {

using client::percentage;

Json pacing_fields(const PacingOptions& options) {
  if (options.max_slowdown && options.share) refuse("--max-slowdown and --share are two ways to pace a job. Give one.");
  if (options.max_slowdown) return {{"max_slowdown_ppm", parse_percent_ppm("--max-slowdown", *options.max_slowdown)}};
  if (options.share) return {{"share_ppm", parse_percent_ppm("--share", *options.share)}};
  return Json::object();
}

std::string describe_pacing(const Json& figures) {
  const auto share = client::number_at(figures, "share_ppm");
  const auto realized = client::number_at(figures, "slowdown_ppm_realized");
  std::string text = share ? percentage(share) + " of busy time"
                           : "at most " + percentage(client::number_at(figures, "max_slowdown_ppm")) + " slower";
  if (realized) text += fmt::format("; turns have been {} slower", percentage(realized));
  if (client::field(figures, "standing_aside") == true) text += "; standing aside for other programs";
  return text;
}

}  // namespace giveway::cli
