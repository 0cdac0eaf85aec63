#pragma once

namespace giveway::cli {

/// Runs the command that the arguments name, and gives the exit status.
int run(int argc, const char* const* argv);

}  // namespace giveway::cli
