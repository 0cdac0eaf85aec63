#include "cli/serve.h"

#include <spdlog/spdlog.h>
#include <sys/stat.h>

#include <cstdlib>

#include "api/service.h"
#include "base/error.h"
#include "cli/log.h"
#include "cli/output.h"
#include "cli/percent.h"
#include "cli/sizing.h"
#include "client/hub.h"
#include "device/machine.h"
#include "device/workers.h"
#include "formats/model_files.h"
#include "http/server.h"
#include "kernels/choice.h"

namespace giveway::cli {
namespace {

namespace fs = std::filesystem;

struct Loaded {
  chat::Prompter prompter;
  model::Model model;
};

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

Loaded load(const ServeOptions& flags, model::LoadOptions options) {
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
    const formats::ModelFiles files(path);
    const model::Config config = model::read_config(files);
    text::Tokenizer tokenizer(files);
    tokenizer.fit_to(config.vocabulary);
    return {chat::Prompter(std::move(tokenizer), own_template ? own_template : text::template_of(files)),
            model::load_model(files, options)};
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

void load_lora(const std::string& flag, const model::Model& model, jobs::Adapters& adapters, api::LoraSlots& slots) {
  const std::size_t equals = fs::exists(flag) ? std::string::npos : flag.find('=');
  const bool named = equals != std::string::npos;
  const std::string path = named ? flag.substr(equals + 1) : flag;
  try {
    const auto adapter =
        std::make_shared<model::Adapter>(model, formats::read_adapter(path, model.config.interleaved_head()));
    slots.add(path, adapter, named ? 0 : 1);
    if (named) adapters.lend(flag.substr(0, equals), adapter);
  } catch (const Error& error) {
    refuse("Cannot load --lora {}: {}", flag, error.what());
  }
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
             "  build/giveway train{1} {2} --name lighthouse --epochs 8\n"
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

  const auto [prompter, model] = load(flags, {.quant = quant_named(flags.quant),
                                              .set = set,
                                              .threads = threads,
                                              .devices = devices_of(flags),
                                              .device_layers = gpu_layers(flags.gpu_layers)});
  const Memory memory = memory_for(model);
  const engine::Options options = engine_options(flags, model, threads, memory.cache);
  const Path state = state_folder(flags) / model.fingerprint;
  umask(S_IRWXG | S_IRWXO);  // After the download, since the hub's cache may be shared.
  store::Store store(state);
  jobs::Adapters adapters(model, store);
  api::LoraSlots slots;
  for (const std::string& flag : flags.loras) load_lora(flag, model, adapters, slots);
  const api::Names names(model.name, flags.aliases, adapters);
  spdlog::info("{}: {} MiB of weights, {} threads, turns of up to {} tokens", model.name, model.storage.bytes() >> 20,
               threads, options.context);
  for (const auto& [device, layers] : model.layers_by_device()) {
    if (!model.all_on_cpu())
      spdlog::info("{}: {} layers, {} MiB", device->name, layers, model.storage.bytes_on(*device) >> 20);
  }
  if (model.device(0).is_cpu())
    spdlog::info("Kernels: {} for {:.0f}% of the weights, {} for attention, {} for LoRA",
                 kernels::name_of(model.tuned_share > 0 ? set : nullptr),
                 model.tuned_share > 0 ? 100 * model.tuned_share : 100, kernels::name_of(model.attention_set),
                 kernels::name_of(model.lora_set));
  spdlog::info("Jobs and adapters are kept in {}", state.string());

  engine::Engine engine(model, options);
  const device::WorkerLoss loss([&](const std::string& message) {
    engine.abandon(message);
    std::this_thread::sleep_for(std::chrono::milliseconds(500));  // For the errors to reach their clients.
  });
  const jobs::Workshop workshop{model,  prompter,           engine,
                                store,  adapters,           training_memory(flags, model, memory.training),
                                pacing, train_folder(flags)};
  jobs::Queue queue(workshop);
  learn::Recorder recorder(store.database(), std::llround(flags.conversations_mib * (1 << 20)), flags.record);
  std::optional<learn::Rule> rule;
  if (flags.learn)
    rule.emplace(workshop, queue, recorder, learn::RuleOptions{*flags.learn, flags.learn_after, flags.check_file});
  api::Errands errands;
  const api::Context context{
      workshop, queue, names, slots, recorder, rule ? &*rule : nullptr, errands, kernels::name_of(set)};
  api::Guard guard{flags.api_key, flags.allowed_hosts, flags.allowed_origins};
  guard.hosts.push_back(flags.host);
  api::Service service(context, std::move(guard));
  const auto stopping = [&] {
    spdlog::info("Stopping, once open requests are answered. Another signal stops it at once.");
    errands.stopping = true;
    queue.close();
  };
  server.run(service, {.scratch = store.scratch(),
                       .patience = Seconds(flags.timeout_seconds),
                       .drain = Seconds(flags.drain_seconds),
                       .ready = [&] { announce(flags, server); },
                       .stopping = stopping,
                       .giving_up = [&] { engine.abandon("The server is shutting down."); }});
}

}  // namespace giveway::cli
