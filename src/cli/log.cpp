#include "cli/log.h"

#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include <csignal>

#include "formats/gguf_file.h"

namespace giveway::cli {

void start_log() {
  spdlog::set_default_logger(spdlog::stderr_color_mt("giveway"));
  spdlog::set_pattern("%T %^%l%$: %v");
  formats::capture_ggml_log();
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);  // A write past a quota then fails its job, not the process.
}

}  // namespace giveway::cli
