#pragma once

#include <string_view>

namespace giveway {

/// Reads "10%" as 100,000 millionths. Refuses, in `flag`'s name, a missing sign and anything outside 1 to 999,999.
int parse_percent_ppm(std::string_view flag, std::string_view text);

}  // namespace giveway
