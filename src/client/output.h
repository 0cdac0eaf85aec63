#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

// What commands print. Everything here is safe for a terminal, and shows a missing value as "-".
namespace giveway::client {

using Table = std::vector<std::vector<std::string>>;

void print_line(std::string_view text = {});
/// On stderr, so that it stays out of pipes.
void print_note(std::string_view text);
/// Each of a reply's `warnings`, as a note.
void print_warnings(const Json& reply);
void print_table(const Table& rows);
void print_json(const Json& value);
/// The server's reply with --json, and else the line.
void print_outcome(const Json& reply, bool json, std::string_view line);

/// The value at a dotted path: a string bare, a list joined by commas, a fraction to four significant digits.
std::string shown(const Json& reply, std::string_view path);
std::string decimal(std::optional<double> value, int places, std::string_view unit = {});
/// Such as "512 B", "3.4 KiB" or "18.6 MiB".
std::string byte_size(std::optional<double> bytes);
std::string percentage(std::optional<double> ppm);
/// Such as "45s", "3m 05s" or "2h 10m".
std::string duration(std::optional<double> seconds);
std::string local_time(std::optional<double> unix_time);

}  // namespace giveway::client
