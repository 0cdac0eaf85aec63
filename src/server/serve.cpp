#include "server/serve.h"

#include <spdlog/spdlog.h>

#include <cstdlib>

#include "api/service.h"
#include "base/error.h"
#include "base/percent.h"
#include "client/hub.h"
#include "device/machine.h"
#include "device/workers.h"
#include "http/server.h"
#include "kernels/choice.h"
#include "server/log.h"
#include "server/sizing.h"

namespace giveway::server {
namespace {

namespace fs = std::filesystem;

ggml_type quant_named(const std::string& name) {
  for (const ggml_type type : {GGML_TYPE_Q4_0, GGML_TYPE_F16, GGML_TYPE_BF16, GGML_TYPE_F32}) {
    if (name == ggml_type_name(type)) return type;
  }
  return GGML_TYPE_Q8_0;
}

std::optional<int> gpu_layers(const std::string& flag) {
  if (flag == "auto" || flag.starts_with('-')) return std::nullopt;
  return flag == "all" ? model::kMostLayers : std::stoi(flag);
}

/// The workers' come first, so that the head is on a GPU of this machine if it has one.
device::Devices devices_of(const ServeOptions& flags) {
  const device::Devices gpus = device::choose_gpus(flags.devices);
  device::Devices devices = device::connect_workers(flags.workers);
  devices.insert(devices.end(), gpus.begin(), gpus.end());
  return devices;
}

catalog::LoadedModel load(const ServeOptions& flags, model::LoadOptions options) {
  std::error_code ignored;
  const bool from_hub =
      !fs::exists(flags.model, ignored) && client::is_hub_id(flags.model) && !flags.model.ends_with(".gguf");
  const Path path = from_hub ? client::fetch_model(flags.model) : Path(flags.model);
  const Path plain = (fs::absolute(path) / "").lexically_normal().parent_path();
  options.name = from_hub ? flags.model : (plain.extension() == ".gguf" ? plain.stem() : plain.filename()).string();
  const std::optional<std::string> own_template =
      flags.template_file ? std::optional(read_file(*flags.template_file)) : std::nullopt;
  if (own_template && own_template->empty())
    refuse("--chat-template-file {} is empty.", flags.template_file.value_or(""));
  try {
    return catalog::load(path, options, own_template);
  } catch (const Error& error) {
    refuse("Cannot load {}: {}", flags.model, error.what());
  }
}

Path state_folder(const ServeOptions& flags) {
  if (flags.state_dir) return *flags.state_dir;
  if (const char* state = std::getenv("XDG_STATE_HOME"); state && *state) return Path(state) / "giveway";
  if (const char* home = std::getenv("HOME"); home && *home) return Path(home) / ".local/state/giveway";
  refuse("There is no home folder to keep jobs in. Give --state-dir.");
}

std::optional<Path> train_folder(const ServeOptions& flags) {
  if (!flags.train_dir) return std::nullopt;
  std::error_code error;
  fs::create_directories(*flags.train_dir, error);
  if (error) refuse("Cannot create --train-dir {}: {}.", *flags.train_dir, error.message());
  return fs::absolute(*flags.train_dir);
}

void load_lora(const std::string& flag, catalog::Base& base, api::LoraSlots& slots) {
  const std::size_t equals = fs::exists(flag) ? std::string::npos : flag.find('=');
  const bool named = equals != std::string::npos;
  const std::string path = named ? flag.substr(equals + 1) : flag;
  try {
    const auto adapter = base.adapters().instantiate(formats::read_adapter(path, base.config().interleaved_head()));
    slots.add(path, adapter, named ? 0 : 1);
    if (named) base.adapters().add_from_flag(flag.substr(0, equals), adapter);
  } catch (const Error& error) {
    refuse("Cannot load --lora {}: {}", flag, error.what());
  }
}

void log_base(catalog::Base& base, const kernels::KernelSet* set, int threads) {
  const model::Model& model = base.model();
  spdlog::info("{}: {} MiB of weights, {} threads, turns of up to {} tokens", model.name, model.storage.bytes() >> 20,
               threads, base.limits().context);
  for (const auto& [device, layers] : model.layers_by_device()) {
    if (!model.all_on_cpu())
      spdlog::info("{}: {} layers, {} MiB", device->name, layers, model.storage.bytes_on(*device) >> 20);
  }
  if (model.device(0).is_cpu())
    spdlog::info("Kernels: {} for {:.0f}% of the weights, {} for attention, {} for LoRA",
                 kernels::name_of(model.tuned_share > 0 ? set : nullptr),
                 model.tuned_share > 0 ? 100 * model.tuned_share : 100, kernels::name_of(model.attention_set),
                 kernels::name_of(model.lora_set));
  spdlog::info("Jobs and adapters are kept in {}", base.store().folder().string());
}

void announce(const ServeOptions& flags, const http::Server& server) {
  const bool everywhere = flags.host == "0.0.0.0" || flags.host == "::";
  const std::string host = everywhere                                  ? "127.0.0.1"
                           : flags.host.find(':') == std::string::npos ? flags.host
                                                                       : "[" + flags.host + "]";
  const std::string url = fmt::format("http://{}:{}", host, server.port());
  if (!server.on_loopback() && !flags.api_key)
    spdlog::warn("Anyone who can reach this machine can use the server. Consider --api-key.");
  spdlog::info("Listening on {}", url);
  spdlog::info("The live page is at {}/", url);
  if (!flags.example) return;
  const std::string at = url == "http://127.0.0.1:8080" ? "" : " --url " + url;
  fmt::print(stderr,
             "\nOpenAI clients can use {0}/v1. In another terminal, try:\n\n"
             "  build/giveway chat{1} --temperature 0 \"Who looks after the lighthouse on Marrow Island?\"\n"
             "  build/giveway train{1} {2} --name lighthouse --epochs enough\n"
             "  build/giveway chat{1} --temperature 0 --model lighthouse \"Who looks after the lighthouse on "
             "Marrow Island?\"\n\n",
             url, at, *flags.example);
}

}  // namespace

void serve(const ServeOptions& flags) {
  start_log();
  const sched::Pacing pacing{.ppm = parse_percent_ppm("--max-slowdown", flags.max_slowdown)};
  if (flags.api_key && flags.api_key->empty()) refuse("--api-key is empty.");
  if (flags.check_file && !flags.learn) refuse("--check-file is for --learn. A job takes its own, as 'check_file'.");
  const kernels::KernelSet* set = kernels::choose_set(flags.kernels);
  const int threads = flags.threads.value_or(device::default_threads());
  http::Server server(flags.host, flags.port);

  catalog::LoadedModel loaded = load(flags, {.quant = quant_named(flags.quant),
                                             .set = set,
                                             .threads = threads,
                                             .devices = devices_of(flags),
                                             .device_layers = gpu_layers(flags.gpu_layers)});
  const catalog::Limits limits = limits_for(flags, loaded.model);
  const engine::Options options = engine_options(flags, loaded.model, threads);
  catalog::Base base(std::move(loaded), limits, state_folder(flags));
  api::LoraSlots slots;
  for (const std::string& flag : flags.loras) load_lora(flag, base, slots);
  const api::Names names(base, flags.aliases);
  log_base(base, set, threads);

  engine::Engine engine({&base}, options);
  const device::WorkerLoss loss([&](const std::string& message) {
    engine.abandon(message);
    std::this_thread::sleep_for(std::chrono::milliseconds(500));  // For the errors to reach their clients.
  });
  const jobs::JobContext job_context{base, engine, pacing, train_folder(flags)};
  jobs::Queue queue(job_context);
  learn::Recorder recorder(base.store().database(), std::llround(flags.conversations_mib * (1 << 20)), flags.record);
  std::optional<learn::Rule> rule;
  if (flags.learn)
    rule.emplace(job_context, queue, recorder, learn::RuleOptions{*flags.learn, flags.learn_after, flags.check_file});
  api::RecentResponses recent;
  api::SideTasks side_tasks;
  const api::Context context{base,
                             engine,
                             job_context,
                             queue,
                             names,
                             slots,
                             recorder,
                             rule ? &*rule : nullptr,
                             recent,
                             side_tasks,
                             kernels::name_of(set),
                             client::cached_model};
  api::Guard guard{flags.api_key, flags.allowed_hosts, flags.allowed_origins};
  guard.hosts.push_back(flags.host);
  api::Service service(context, std::move(guard));
  const auto stopping = [&] {
    spdlog::info("Stopping, once open requests are answered. Another signal stops it at once.");
    side_tasks.stopping = true;
    queue.close();
  };
  server.run(service, {.scratch = base.store().scratch(),
                       .timeout = Seconds(flags.timeout_seconds),
                       .drain = Seconds(flags.drain_seconds),
                       .ready = [&] { announce(flags, server); },
                       .stopping = stopping,
                       .giving_up = [&] { engine.abandon("The server is shutting down."); }});
}

}  // namespace giveway::server
