#include "client/output.h"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "client/reply.h"
#include "client/terminal.h"

namespace giveway::client {
namespace {

constexpr const char* kMissing = "-";

std::string value_text(const Json& value) {
  if (value.is_null()) return kMissing;
  if (value.is_string()) return printable_line(value.get<std::string>());
  if (value.is_number_float()) {
    const double number = value.get<double>();
    return std::abs(number) >= 1000 ? decimal(number, 0) : fmt::format("{:.4g}", number);
  }
  if (!value.is_array()) return printable_line(to_text(value));
  std::string list;
  for (const Json& item : value) list += (list.empty() ? "" : ", ") + value_text(item);
  return list;
}

}  // namespace

void print_line(std::string_view text) {
  fmt::print("{}\n", printable_line(text));
  std::fflush(stdout);
}

void print_note(std::string_view text) { fmt::print(stderr, "{}\n", printable_line(text)); }

void print_warnings(const Json& reply) {
  for (const Json& warning : field(reply, "warnings")) print_note("warning: " + warning.get<std::string>());
}

void print_table(const Table& rows) {
  std::vector<std::size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  for (const auto& row : rows) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i) {
      line += i + 1 < row.size() ? fmt::format("{:<{}}  ", row[i], widths[i]) : row[i];
    }
    print_line(line);
  }
}

void print_json(const Json& value) {
  fmt::print("{}\n", value.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace));
}

void print_outcome(const Json& reply, bool json, std::string_view line) {
  if (json) {
    print_json(reply);
  } else {
    print_line(line);
  }
}

std::string shown(const Json& reply, std::string_view path) { return value_text(field(reply, path)); }

std::string decimal(std::optional<double> value, int places, std::string_view unit) {
  return value ? fmt::format("{:.{}f}{}", *value, places, unit) : kMissing;
}

std::string byte_size(std::optional<double> bytes) {
  if (!bytes || *bytes < 1024) return decimal(bytes, 0, " B");
  if (*bytes < (1 << 20)) return decimal(*bytes / 1024, 1, " KiB");
  if (*bytes < (1 << 30)) return decimal(*bytes / (1 << 20), 1, " MiB");
  return decimal(*bytes / (1 << 30), 1, " GiB");
}

std::string percentage(std::optional<double> ppm) { return ppm ? decimal(*ppm / 1e4, 1, "%") : kMissing; }

std::string duration(std::optional<double> seconds) {
  if (!seconds) return kMissing;
  const long whole = std::lround(*seconds);
  if (whole < 60) return fmt::format("{}s", whole);
  if (whole < 3600) return fmt::format("{}m {:02}s", whole / 60, whole % 60);
  return fmt::format("{}h {:02}m", whole / 3600, whole / 60 % 60);
}

std::string local_time(std::optional<double> unix_time) {
  return unix_time ? fmt::format("{:%Y-%m-%d %H:%M:%S}", fmt::localtime(std::llround(*unix_time))) : kMissing;
}

}  // namespace giveway::client
