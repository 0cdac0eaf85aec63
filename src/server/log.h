#pragma once

namespace giveway::server {

/// For a command that runs for long: logs to stderr, and makes failed writes errors rather than signals.
void start_log();

}  // namespace giveway::server
