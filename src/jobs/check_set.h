#pragma once

#include <span>
#include <utility>

namespace giveway::jobs {

/// Everyday questions with their answers. An adapter that has forgotten how to answer them does not pass the gate.
std::span<const std::pair<const char*, const char*>> general_checks();

}  // namespace giveway::jobs
