#include "cli/report.h"

#include <fmt/format.h>

#include "client/output.h"
#include "client/reply.h"
#include "client/terminal.h"

namespace giveway::cli {
namespace {

using client::duration;
using client::field;
using client::print_table;
using client::print_warnings;
using client::shown;
using client::Table;

void print_figures(const Json& report) {
  const auto at = [&](std::string_view path) { return shown(report, path); };
  Table table = {
      {"Method", at("method")},
      {"Rows", fmt::format("{}: {} kept, {} truncated, {} skipped", at("rows"), at("rows_kept"), at("rows_truncated"),
                           at("rows_skipped"))},
      {"Tokens", fmt::format("{}, of which {} are trained", at("tokens"), at("trained_tokens"))},
      {"Tokens a row",
       fmt::format("least {}, median {}, p95 {}, most {}; the limit is {}", at("row_tokens.min"), at("row_tokens.p50"),
                   at("row_tokens.p95"), at("row_tokens.max"), at("max_seq_len"))},
  };
  if (client::number_at(report, "rows_too_long") > 0) {
    table.push_back({"Too long", fmt::format("{} rows, first on lines {}; --fit is {}", at("rows_too_long"),
                                             at("too_long_lines"), at("fit"))});
  }
  if (!field(report, "validation").is_null()) {
    table.push_back({"Validation", fmt::format("{} rows ({} too long), {} tokens, of which {} are scored",
                                               at("validation.rows"), at("validation.rows_too_long"),
                                               at("validation.tokens"), at("validation.trained_tokens"))});
  }
  table.push_back(
      {"Steps", fmt::format("{} in {} epochs{}", at("steps"), at("epochs"),
                            field(report, "stops_when_enough") == true ? ", or fewer if they are enough" : "")});
  table.push_back({"Memory", at("memory_mib") + " MiB"});
  table.push_back({"Disk", fmt::format("{} MiB for the adapter and its checkpoints; up to {} MiB while it runs",
                                       at("disk_mib"), at("disk_peak_mib"))});
  if (const auto expected = client::number_at(report, "expected_s")) {
    const std::string likely = duration(client::number_at(report, "likely_s").value_or(*expected));
    std::string time = fmt::format("about {} on an idle server", likely);
    if (likely != duration(expected)) time += fmt::format(", or {} if it needs every step", duration(expected));
    table.push_back({"Time", time});
  }
  print_table(table);
}

void print_sample(const Json& sample) {
  const bool colour = client::is_terminal(stdout);
  const auto marked = [colour](const std::string& text) {
    return colour ? "\x1b[32m" + text + "\x1b[0m" : "[[" + text + "]]";
  };
  std::string row;
  for (double sequence = 0; const Json& part : field(sample, "parts")) {
    if (const double next = client::number_at(part, "sequence").value_or(0); std::exchange(sequence, next) != next)
      row += fmt::format("\n\nThe template rewrites past turns, so this is trained on its own ({} of {}):\n", next + 1,
                         shown(sample, "sequences"));
    const std::string text = client::printable(client::text_at(part, "text"));
    row += field(part, "trained") == true ? marked(text) : text;
  }
  fmt::print("\nLine {} as the model sees it, with the {} marked:\n{}\n", shown(sample, "line"), marked("trained part"),
             row);
}

}  // namespace

void print_report(const Json& report) {
  print_figures(report);
  print_warnings(report);
  if (const Json& sample = field(report, "sample"); !sample.is_null()) print_sample(sample);
}

}  // namespace giveway::cli
