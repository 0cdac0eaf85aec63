#include "cli/command_line.h"

#include <CLI/CLI.hpp>

#include <map>
#include <memory>

#include "cli/adapters.h"
#include "cli/bench/give_way.h"
#include "cli/bench/replay.h"
#include "cli/bench/slowdown.h"
#include "cli/bench/speed.h"
#include "cli/chat.h"
#include "cli/conversations.h"
#include "cli/eval.h"
#include "cli/jobs.h"
#include "cli/output.h"
#include "cli/serve_flags.h"
#include "cli/status.h"
#include "cli/train.h"
#include "cli/worker.h"

namespace giveway::cli {
namespace {

constexpr const char* kExamples = R"(Examples:
  giveway serve HuggingFaceTB/SmolLM2-135M-Instruct
  giveway chat "Why is the sky blue?"
  giveway train rows.jsonl --name mine --max-slowdown 10%
  giveway chat --model mine
  giveway export mine --format gguf -o mine.gguf

`giveway COMMAND --help` lists a command's flags.)";

/// Unlike CLI11's own check, its refusal does not print the largest double.
CLI::Validator above(int bound) {
  const auto check = [bound](const std::string& text) {
    double value = 0;
    const bool fits = CLI::detail::lexical_cast(text, value) && std::isfinite(value) && value > bound;
    return fits ? std::string() : fmt::format("give a number above {}, not '{}'.", bound, text);
  };
  return {check, ""};
}

/// A command that calls a server. Its flags fill `options`, and its verbs share them.
template <typename Options>
class Command {
 public:
  using Action = void (*)(const client::Server&, const Options&);

  Command(CLI::App& parent, const char* name, const char* summary, Action action)
      : state_(std::make_shared<State>()), app_(*parent.add_subcommand(name, summary)) {
    app_.add_option("--url", state_->address.url, "The server")->envname("GIVEWAY_URL")->capture_default_str();
    app_.add_option("--api-key", state_->address.api_key, "Its key, if it has one")->envname("GIVEWAY_API_KEY");
    app_.require_subcommand(0, 1);
    state_->action = action;
    app_.callback([state = state_] { state->action(client::Server(state->address), state->options); });
  }

  /// A word after the command, which chooses another action.
  CLI::App& verb(const char* name, const char* summary, Action action) const {
    return *app_.add_subcommand(name, summary)->fallthrough()->callback([state = state_, action] {
      state->action = action;
    });
  }

  CLI::App& app() const { return app_; }
  Options& options() const { return state_->options; }

 private:
  struct State {
    client::Address address;
    Options options;
    Action action = nullptr;
  };

  std::shared_ptr<State> state_;
  CLI::App& app_;
};

/// A size, a count or a duration, with its default in the help.
template <typename T>
CLI::Option* add_amount(CLI::App& app, const char* name, T& value, const char* help) {
  return app.add_option(name, value, help)->check(above(0))->capture_default_str();
}

void add_json(CLI::App& app, bool& json) { app.add_flag("--json", json, "Print the server's JSON"); }

void add_pacing(CLI::App& app, PacingOptions& pacing) {
  app.add_option("--max-slowdown", pacing.max_slowdown, "The most that training may slow turns, as in 10%");
  app.add_option("--share", pacing.share, "Or training's share of busy time, as in 25%");
}

void add_chat(CLI::App& root) {
  const Command<ChatOptions> command(root, "chat", "Talk to a running server", chat);
  CLI::App& app = command.app();
  ChatOptions& options = command.options();
  app.add_option("PROMPT", options.prompt, "One message. Without it, a conversation starts");
  app.add_option("--model", options.model, "An adapter's name, or by default the base");
  app.add_option("--system", options.system, "The system message");
  app.add_option("--temperature", options.temperature, "0 always takes the likeliest token");
  app.add_option("--max-tokens", options.max_tokens, "The longest reply");
  app.add_flag("--store", options.store, "Have the server store every turn, and not only those that you judge");
  app.footer("Example:\n  giveway chat --model mine \"Why is the sky blue?\"");
}

void add_train(CLI::App& root) {
  const Command<TrainOptions> command(root, "train", "Train an adapter on a running server", train);
  CLI::App& app = command.app();
  TrainOptions& options = command.options();
  app.add_option("FILE", options.file, "The rows: JSONL, a JSON array, CSV or TSV")->required();
  app.add_option("--name", options.name, "The adapter's name");
  app.add_option("--from", options.from, "An adapter to go on from");
  app.add_option("--validation", options.validation, "Held-out rows, scored before and after");
  app.add_flag("--dry-run", options.dry_run, "Report on the data, and start nothing");
  app.add_flag("--detach", options.detach, "Print the job's id, and do not follow it");
  add_pacing(app, options.pacing);
  app.add_option("--method", options.method, "By default the rows decide")->check(CLI::IsMember({"supervised", "dpo"}));
  app.add_option("--beta", options.beta, "DPO's pull towards the starting model");
  app.add_option("--epochs", options.epochs, "Passes over the rows (3)");
  app.add_option("--batch-size", options.batch_size, "Rows to an optimizer step (4)");
  app.add_option("--learning-rate", options.learning_rate, "The peak rate (2e-4)");
  app.add_option("--schedule", options.schedule, "cosine (the default), linear or constant");
  app.add_option("--seed", options.seed, "Fixes the first weights and the order of rows");
  app.add_option("--rank", options.rank, "LoRA's rank (16)");
  app.add_option("--alpha", options.alpha, "LoRA's alpha (32)");
  app.add_option("--targets", options.targets, "Projections, as in q_proj,v_proj (all seven)")
      ->delimiter(',')
      ->allow_extra_args(false);
  app.add_option("--top-layers", options.top_layers, "Adapt only this many of the last layers");
  app.add_option("--max-seq-len", options.max_seq_len, "The longest row, in tokens");
  app.add_option("--fit", options.fit, "For longer rows: refuse (the default), skip, keep_tail or drop_oldest");
  app.add_option("--promote-to", options.promote_to, "A stable name, which moves to the adapter if it passes the gate");
  app.add_option("--check-file", options.check_file, "Rows that must not get worse, in place of the gate's own");
  app.add_option("--check-margin", options.check_margin, "How much their loss may grow, as a fraction (0.25)");
  app.footer("Examples:\n  giveway train rows.jsonl --dry-run\n  giveway train rows.jsonl --name mine --epochs 8");
}

void add_jobs(CLI::App& root) {
  const Command<JobsOptions> command(root, "jobs", "List and control training jobs", list_jobs);
  JobsOptions& options = command.options();
  add_json(command.app(), options.json);
  add_amount(command.app(), "--limit", options.limit, "List only this many of the newest");
  command.verb("list", "List the jobs (the default)", list_jobs);
  const auto on_job = [&](const char* name, const char* summary, auto action) -> CLI::App& {
    CLI::App& verb = command.verb(name, summary, action);
    verb.add_option("ID", options.id, "The job")->required();
    return verb;
  };
  on_job("show", "Show a job", show_job);
  on_job("pause", "Pause a job", pause_job);
  on_job("resume", "Resume a paused job", resume_job);
  on_job("cancel", "End a job for good", cancel_job);
  on_job("events", "List a job's events", list_events);
  on_job("checkpoints", "List a job's checkpoints", list_checkpoints);
  add_pacing(on_job("pace", "Change a job's pacing", pace_job), options.pacing);
  command.app().footer("Example:\n  giveway jobs pace ID --max-slowdown 25%");
}

void add_adapters(CLI::App& root) {
  const Command<AdaptersOptions> command(root, "adapters", "List, load, promote and delete adapters", list_adapters);
  AdaptersOptions& options = command.options();
  add_json(command.app(), options.json);
  command.verb("list", "List the adapters (the default)", list_adapters);
  CLI::App& load = command.verb("load", "Upload an adapter, and serve it", load_adapter);
  load.add_option("NAME", options.name, "The name that it answers to")->required();
  load.add_option("PATH", options.path, "A .gguf file or a PEFT folder")->required();
  command.verb("delete", "Delete an adapter", delete_adapter).add_option("NAME", options.name, "Its name")->required();
  CLI::App& promote = command.verb("promote", "Point a stable name to an adapter", promote_adapter);
  promote.add_option("NAME", options.name, "The adapter")->required();
  promote.add_option("STABLE,--to", options.stable, "The stable name")->required();
  command.verb("rollback", "Point a stable name to what it pointed to before", roll_back)
      .add_option("STABLE", options.stable, "The stable name")
      ->required();
  CLI::App& push = command.verb("push", "Copy an adapter to other servers, such as replicas", push_adapter);
  push.add_option("NAME", options.name, "Its name, here and there")->required();
  push.add_option("URL", options.replicas, "The other servers. They get the same --api-key")
      ->required()
      ->delimiter(',');
  command.app().footer("Example:\n  giveway adapters load mine mine.gguf");
}

void add_conversations(CLI::App& root) {
  const Command<ConversationsOptions> command(root, "conversations", "List, read and delete stored conversations",
                                              list_conversations);
  ConversationsOptions& options = command.options();
  add_json(command.app(), options.json);
  add_amount(command.app(), "--limit", options.limit, "List only this many of the newest");
  command.verb("list", "List the conversations (the default)", list_conversations);
  for (CLI::App* verb : {&command.verb("show", "Read a conversation, or one turn", show_conversation),
                         &command.verb("delete", "Delete a conversation, or one turn", delete_conversation)}) {
    verb->add_option("ID", options.id, "Its id")->required();
  }
  CLI::App& rows = command.verb("export", "Write the judged turns as a training file", export_conversations);
  rows.add_option("-o,--output", options.path, "The JSONL file")->required();
  rows.add_option("--held-out", options.held_out_path, "A file for the held-out rows, which are then left out");
  rows.add_option("--method", options.method, "Rows of good and corrected replies, or pairs from corrections")
      ->check(CLI::IsMember({"supervised", "dpo"}))
      ->capture_default_str();
  rows.add_option("--metadata", options.metadata, "KEY=VALUE: only turns that have it; repeatable");
  command.app().footer("Example:\n  giveway conversations export -o rows.jsonl --held-out held-out.jsonl");
}

void add_eval(CLI::App& root) {
  const Command<EvalOptions> command(root, "eval", "Compare models by their loss and exact matches on a file", eval);
  command.app().add_option("FILE", command.options().file, "Rows, in any form that training takes")->required();
  command.app().add_option("MODEL", command.options().models, "The base's name, adapters, or stable names")->required();
  add_json(command.app(), command.options().json);
  command.app().footer("Example:\n  giveway eval held-out.jsonl SmolLM2-135M-Instruct mine");
}

void add_export(CLI::App& root) {
  const Command<AdaptersOptions> command(root, "export", "Write an adapter as GGUF or for PEFT", export_adapter);
  CLI::App& app = command.app();
  AdaptersOptions& options = command.options();
  app.add_option("NAME", options.name, "The adapter")->required();
  app.add_option("-o,--output", options.path, "The .gguf file, or PEFT's folder")->required();
  app.add_option("--format", options.format, "By default gguf for a .gguf file, and otherwise peft")
      ->check(CLI::IsMember({"gguf", "peft"}));
  app.footer("Example:\n  giveway export mine --format gguf -o mine.gguf");
}

void add_status(CLI::App& root) {
  const Command<StatusOptions> command(root, "status", "Show what a server is doing", show_status);
  add_json(command.app(), command.options().json);
}

void add_worker(CLI::App& root) {
  CLI::App& app = *root.add_subcommand("worker", "Lend this machine's devices to a server elsewhere");
  const auto options = std::make_shared<WorkerOptions>();
  app.add_option("--host", options->host, "The IPv4 address to listen on")->capture_default_str();
  app.add_option("--port", options->port, "The port")->check(CLI::Range(1, 65535))->capture_default_str();
  app.add_option("--device", options->devices, "As for serve. Without a GPU it lends the CPU")->delimiter(',');
  app.add_option("-t,--threads", options->threads, "By default the physical cores")->check(CLI::Range(1, 512));
  app.footer("Example:\n  giveway worker --port 50052\n  giveway serve MODEL --rpc 127.0.0.1:50052");
  app.callback([options] { worker(*options); });
}

void add_seed_and_json(CLI::App& app, bench::CommonOptions& options) {
  app.add_option("--seed", options.seed, "Fixes the prompts, lengths and arrivals")->capture_default_str();
  app.add_option("--json", options.json, "Write the results to this file");
}

template <typename Options>
Command<Options> add_benchmark(CLI::App& parent, const char* name, const char* summary,
                               void (*action)(const client::Server&, const Options&)) {
  const Command<Options> command(parent, name, summary, action);
  command.app().add_option("--model", command.options().model, "By default the first that the server lists");
  add_seed_and_json(command.app(), command.options());
  return command;
}

void add_give_way(CLI::App& parent) {
  const auto command = add_benchmark(parent, "give-way", "Send short requests into a long read", bench::give_way);
  CLI::App& app = command.app();
  bench::GiveWayOptions& options = command.options();
  add_amount(app, "--read-tokens", options.read_tokens, "The length of the long read");
  add_amount(app, "--delays", options.delays, "Short requests sent into each read");
  add_amount(app, "--repeats", options.repeats, "Rounds, of four reads each");
  app.add_flag("--flood", options.flood, "Also time a read under a flood of short requests");
  add_amount(app, "--flood-deadline", options.flood_deadline, "Ends the flood, in multiples of the read's time alone");
  app.add_option("--svg", options.svg, "Draw the results in this file");
}

void add_replay(CLI::App& parent) {
  const auto command = add_benchmark(parent, "replay", "Replay a trace of arrivals and lengths", bench::replay);
  CLI::App& app = command.app();
  bench::ReplayOptions& options = command.options();
  app.add_option("TRACE", options.trace, "A CSV file of TIMESTAMP, ContextTokens and GeneratedTokens")->required();
  add_amount(app, "--load", options.load, "The share of the time that the turns would take one by one");
  add_amount(app, "--seconds", options.seconds, "How long turns go on arriving");
  add_amount(app, "--max-prompt", options.max_prompt, "Longer prompts are cut to this");
  add_amount(app, "--max-reply", options.max_reply, "Longer replies are cut to this");
}

void add_slowdown(CLI::App& parent) {
  const auto command = add_benchmark(parent, "slowdown", "Measure what training costs turns", bench::slowdown);
  CLI::App& app = command.app();
  bench::SlowdownOptions& options = command.options();
  app.add_option("--workload", options.workloads, "streams, agent, short, long or stream; repeatable")
      ->capture_default_str();
  app.add_option("--bound", options.bounds, "The job's slowdown bound; repeatable")->capture_default_str();
  add_amount(app, "--seconds", options.seconds, "The length of a stretch");
  add_amount(app, "--pairs", options.pairs, "Pairs of stretches, with and without training");
  app.add_option("--file", options.file, "The rows to train on, instead of made-up ones");
  app.add_option("--svg", options.svg, "Draw the results in this file");
}

void add_speed(CLI::App& parent) {
  CLI::App& app = *parent.add_subcommand("speed", "Measure decoding and reading, on several servers in turn");
  const auto options = std::make_shared<bench::SpeedOptions>();
  app.add_option("--url", options->urls, "A server; repeatable")->envname("GIVEWAY_URL")->capture_default_str();
  app.add_option("--api-key", options->api_key, "Their key, if they have one")->envname("GIVEWAY_API_KEY");
  app.add_option("--model", options->models, "One for each --url, or by default the first that each lists");
  add_seed_and_json(app, *options);
  add_amount(app, "--repeats", options->repeats, "Runs, of which the median counts");
  add_amount(app, "--reply-tokens", options->reply_tokens, "The length of each decoded reply");
  app.add_option("--read", options->reads, "A prompt length to time, beside 512; repeatable")->check(above(0));
  app.add_option("--depth", options->depth, "Also decode after a prompt this long, unless it is 0")
      ->check(above(-1))
      ->capture_default_str();
  app.callback([options] { bench::speed(*options); });
}

void add_bench(CLI::App& root) {
  CLI::App& app = *root.add_subcommand("bench", "Measure any OpenAI-compatible server, as a client");
  app.require_subcommand(1);
  add_give_way(app);
  add_replay(app);
  add_slowdown(app);
  add_speed(app);
  app.footer("Example:\n  giveway bench give-way --read-tokens 2048 --svg give-way.svg");
}

/// The arguments in CLI11's order, last first. It would read llama-server's `-np` as `-n -p`, so those are respelled.
std::vector<std::string> arguments_for_parser(int argc, const char* const* argv) {
  const std::map<std::string, std::string> long_names = {{"-hf", "--hf-repo"},       {"-np", "--parallel"},
                                                         {"-ngl", "--n-gpu-layers"}, {"-ctk", "--cache-type"},
                                                         {"-ctv", "--cache-type-v"}, {"-fa", "--flash-attn"}};
  const bool serving = argc > 1 && std::string_view(argv[1]) == "serve";
  std::vector<std::string> arguments;
  for (int i = argc - 1; i > 0; --i) {
    const auto found = long_names.find(argv[i]);
    arguments.push_back(serving && found != long_names.end() ? found->second : argv[i]);
  }
  return arguments;
}

void dispatch(int argc, const char* const* argv) {
  CLI::App app("Giveway: a local LLM server that trains adapters while it serves.", "giveway");
  app.set_version_flag("--version", "giveway " GIVEWAY_VERSION);
  app.require_subcommand(0, 1);
  add_serve(app);
  add_chat(app);
  add_train(app);
  add_jobs(app);
  add_adapters(app);
  add_conversations(app);
  add_eval(app);
  add_export(app);
  add_status(app);
  add_bench(app);
  add_worker(app);
  app.footer(kExamples);
  try {
    app.parse(arguments_for_parser(argc, argv));
    if (app.get_subcommands().empty()) fmt::print("{}", app.help());
  } catch (const CLI::Success& help_or_version) {
    app.exit(help_or_version);
  } catch (const CLI::ParseError& error) {
    refuse("{} (see --help)", error.what());
  }
}

}  // namespace

int run(int argc, const char* const* argv) {
  try {
    dispatch(argc, argv);
    return 0;
  } catch (const std::exception& error) {
    print_note(fmt::format("error: {}", error.what()));
    return 1;
  }
}

}  // namespace giveway::cli
