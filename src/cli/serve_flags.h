#pragma once

#include <CLI/CLI.hpp>

namespace giveway::cli {

void add_serve(CLI::App& root);

}  // namespace giveway::cli
