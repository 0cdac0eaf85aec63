#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace giveway::fuzz {

/// A parser of ours. libFuzzer drives it in `make fuzz`, and seeded mutations do in the unit tests.
struct Target {
  const char* name;
  /// Any bytes are either read or refused with an Error, which it lets through. It aborts if a property is broken.
  void (*run)(std::string_view bytes);
  /// Inputs that are read without an error.
  std::vector<std::string> (*seeds)();
};

const std::vector<Target>& targets();

}  // namespace giveway::fuzz
