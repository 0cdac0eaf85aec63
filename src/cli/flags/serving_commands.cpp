#include <algorithm>
#include <memory>

#include "base/error.h"
#include "cli/flags/command.h"
#include "server/serve.h"
#include "server/worker.h"

namespace giveway::cli {
namespace {

/// --cache-mib has GIVEWAY_CACHE_MIB.
std::string variable_for(const CLI::Option& option) {
  std::string name = "GIVEWAY_" + option.get_lnames().front();
  std::ranges::transform(name, name.begin(),
                         [](unsigned char c) { return c == '-' ? '_' : static_cast<char>(std::toupper(c)); });
  return name;
}

void add_flags(CLI::App& app, server::ServeOptions& options) {
  const auto add = [&](const char* name, auto& value, const char* help) {
    CLI::Option* option = app.add_option(name, value, help);
    return option->envname(variable_for(*option))->allow_extra_args(false);
  };
  const auto add_list = [&](const char* name, std::vector<std::string>& values, const char* help) {
    add(name, values, help)->delimiter(',');
  };
  const CLI::Range any_size(1, 1 << 24);
  add("--host", options.host, "The address to listen on")->capture_default_str();
  add("--port", options.port, "0 takes a free one")->check(CLI::Range(0, 65535))->capture_default_str();
  add("--state-dir", options.state_dir, "For jobs, uploads and adapters ($XDG_STATE_HOME/giveway)");
  add("--api-key", options.api_key, "Every route but /health and the page's files then needs it");
  add_list("--allow-origin", options.allowed_origins, "A web origin that may call; repeatable");
  add_list("--allow-host", options.allowed_hosts, "A host name to answer to, beside localhost; repeatable");
  add_list("--alias", options.aliases, "PATTERN[=ADAPTER]: another name for a model; repeatable. '*' is any name");
  add_list("--device", options.devices, "auto, cpu, a back end (cuda, metal, vulkan) or GPUs (CUDA0,CUDA1)");
  add_list("--rpc", options.workers, "HOST:PORT of each `giveway worker` that takes layers");
  add("-t,--threads", options.threads, "The most that it uses. By default the physical cores")
      ->check(CLI::Range(1, 512));
  add("-c,--ctx-size", options.context, "The longest turn (the model's own, as far as memory allows)")
      ->check(CLI::Range(0, 1 << 24));
  add("--parallel", options.parallel, "Turns in progress")->check(CLI::Range(1, 256))->capture_default_str();
  add("--cache-mib", options.cache_mib, "The KV pool of all turns (four of the longest, within a quarter of memory)")
      ->check(CLI::Range(0.01, 1e7));
  add("--quant", options.quant, "For safetensors")
      ->transform(CLI::IsMember({"q8_0", "q4_0", "f16", "bf16", "f32"}, CLI::ignore_case))
      ->capture_default_str();
  add("--kernels", options.kernels, "auto, avx512-vnni, avx2, neon or stock")->capture_default_str();
  add("--chat-template-file", options.template_file, "In place of the model's own");
  add_list("--lora", options.loras,
           "[NAME=]PATH: a GGUF or PEFT adapter; repeatable. With no name it applies by default");
  add("--max-slowdown", options.max_slowdown, "The most that a job may slow turns, unless it says otherwise")
      ->capture_default_str();
  add("--slice-ms", options.slice_ms, "How long reading or training runs at a time. 0 gives way at every point")
      ->check(CLI::Range(0.0, 1e6))
      ->capture_default_str();
  add("--max-gap-ms", options.max_gap_ms,
      "The longest that a read makes a stream wait (four decode steps; at least three)")
      ->check(CLI::Range(0.0, 1e6));
  add("--train-threads", options.train_threads, "Threads of the side lane (half of --threads). 0 turns it off")
      ->check(CLI::Range(0, 511));
  app.add_flag("--dedicated", options.dedicated,
               "Background work keeps all of serving's threads, and does not rest for other programs")
      ->envname("GIVEWAY_DEDICATED");
  add("--train-mib", options.train_mib, "The most memory that a job may take (half of the machine's)")->check(any_size);
  add("--train-dir", options.train_dir, "Where /train writes adapters");
  add("--timeout", options.timeout_seconds, "Seconds before a client that neither sends nor reads is dropped")
      ->check(CLI::Range(0.1, 1e6))
      ->capture_default_str();
  add("--drain-seconds", options.drain_seconds, "How long turns may go on after SIGTERM")
      ->check(CLI::Range(0.0, 1e6))
      ->capture_default_str();
  app.add_flag("--record", options.record, "Store every turn, and not only those with 'store': true")
      ->envname("GIVEWAY_RECORD");
  add("--conversations-mib", options.conversations_mib, "Past this, the oldest stored turns go")
      ->check(CLI::Range(0.01, 1e7))
      ->capture_default_str();
  add("--learn", options.learn, "A stable name that is trained on corrections, and moves when it gets better");
  add("--learn-after", options.learn_after, "New corrections that start a round")
      ->check(any_size)
      ->capture_default_str();
  add("--check-file", options.check_file, "For --learn: rows that must not get worse, in place of the gate's own");
  app.add_option("--example", options.example)->group("");
}

/// They let llama-server's command lines run unchanged. Those with one value here say so.
void add_llama_server_flags(CLI::App& app, server::ServeOptions& options) {
  const char* group = "As in llama-server";
  app.add_option("--cache-type,--cache-type-k,--cache-type-v", options.cache_type,
                 "-ctk, -ctv. One type for keys and values (f16); the last one counts")
      ->check(CLI::IsMember({"f16", "q8_0"}))
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast)
      ->envname("GIVEWAY_CACHE_TYPE")
      ->group(group);
  app.add_option("--n-gpu-layers", options.gpu_layers,
                 "-ngl. Layers on GPUs and workers: a number, all, or auto (all that fit)")
      ->check(CLI::IsMember({"auto", "all"}) | CLI::Range(-(1 << 30), 1 << 30))
      ->envname("GIVEWAY_N_GPU_LAYERS")
      ->group(group);
  app.add_option("--flash-attn", "-fa. No effect: attention is always tiled")->expected(0, 1)->group(group);
  app.add_flag("--jinja")->description("No effect: templates are always Jinja")->group(group);
}

void add_serve(CLI::App& root) {
  CLI::App& app = *root.add_subcommand("serve", "Serve a model, and train adapters beside it");
  const auto options = std::make_shared<server::ServeOptions>();
  app.add_option("MODEL,-m,--model,--hf-repo", options->model,
                 "A GGUF file, a Hugging Face folder, or a hub id (owner/name, or owner/name:Q8_0)")
      ->envname("GIVEWAY_MODEL")
      ->required();
  add_flags(app, *options);
  add_llama_server_flags(app, *options);
  app.footer(
      "Examples:\n  giveway serve HuggingFaceTB/SmolLM2-135M-Instruct --max-slowdown 10%\n  giveway serve model.gguf "
      "--port 8081 --ctx-size 4096 --alias '*'");
  app.callback([options] { server::serve(*options); });
}

void add_worker(CLI::App& root) {
  CLI::App& app = *root.add_subcommand("worker", "Lend this machine's devices to a server elsewhere");
  const auto options = std::make_shared<server::WorkerOptions>();
  app.add_option("--host", options->host, "The IPv4 address to listen on")->capture_default_str();
  app.add_option("--port", options->port, "The port")->check(CLI::Range(1, 65535))->capture_default_str();
  app.add_option("--device", options->devices, "As for serve. Without a GPU it lends the CPU")->delimiter(',');
  app.add_option("-t,--threads", options->threads, "By default the physical cores")->check(CLI::Range(1, 512));
  app.footer("Example:\n  giveway worker --port 50052\n  giveway serve MODEL --rpc 127.0.0.1:50052");
  app.callback([options] { server::worker(*options); });
}

}  // namespace

void add_serving_commands(CLI::App& root) {
  add_serve(root);
  add_worker(root);
}

}  // namespace giveway::cli
