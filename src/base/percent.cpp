#include "base/percent.h"

#include <charconv>
#include <cmath>

#include "base/error.h"

namespace giveway {

int parse_percent_ppm(std::string_view flag, std::string_view text) {
  double percent = 0;
  const char* const end = text.data() + text.size();
  const auto [rest, error] = std::from_chars(std::to_address(text.begin()), end, percent);
  if (error == std::errc() && rest == end) {
    const bool looks_like_a_fraction = percent > 0 && percent < 1;
    refuse("{0} needs a percent sign: write {0} {1:g}%.", flag, looks_like_a_fraction ? percent * 100 : percent);
  }
  if (error != std::errc() || std::string_view(rest, end) != "%") {
    refuse("{} takes a percentage such as 10%, not '{}'.", flag, text);
  }
  const double ppm = std::round(percent * 1e4);
  if (std::isnan(ppm) || ppm < 1 || ppm > 999'999) refuse("{} must be from 0.0001% to 99.9999%, not {}.", flag, text);
  return static_cast<int>(ppm);
}

}  // namespace giveway
