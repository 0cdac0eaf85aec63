#include "cli/adapters.h"
#include "cli/chat.h"
#include "cli/cleanup.h"
#include "cli/conversations.h"
#include "cli/eval.h"
#include "cli/files.h"
#include "cli/flags/command.h"
#include "cli/jobs.h"
#include "cli/status.h"
#include "cli/train.h"

namespace giveway::cli {
namespace {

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
  app.add_flag("--json", options.json, "Print each reply as the server's JSON, on one line");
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
  app.add_flag("--json", options.json, "Print the report or the job as the server's JSON");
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
  command.verb("list", "--json", "List the jobs (the default)", list_jobs);
  const auto on_job = [&](const char* name, const char* summary, auto action, const char* example = "ID") -> CLI::App& {
    CLI::App& verb = command.verb(name, example, summary, action);
    verb.add_option("ID", options.id, "The job")->required();
    return verb;
  };
  on_job("show", "Show a job", show_job);
  on_job("pause", "Pause a job", pause_job);
  on_job("resume", "Resume a paused job", resume_job);
  on_job("cancel", "End a job for good", cancel_job);
  command.verb("delete", "ID", "Delete jobs that have ended, with their checkpoints. Their adapters stay", delete_jobs)
      .add_option("ID", options.ids, "The jobs")
      ->required();
  on_job("events", "List a job's events", list_events);
  on_job("checkpoints", "List a job's checkpoints", list_checkpoints);
  add_pacing(on_job("pace", "Change a job's pacing", pace_job, "ID --max-slowdown 25%"), options.pacing);
  command.app().footer("Examples:\n  giveway jobs pause ID\n  giveway jobs pace ID --max-slowdown 25%");
}

void add_adapters(CLI::App& root) {
  const Command<AdaptersOptions> command(root, "adapters", "List, load, promote and delete adapters", list_adapters);
  AdaptersOptions& options = command.options();
  add_json(command.app(), options.json);
  command.verb("list", "--json", "List the adapters (the default)", list_adapters);
  CLI::App& load = command.verb("load", "mine mine.gguf", "Upload an adapter, and serve it", load_adapter);
  load.add_option("NAME", options.name, "The name that it answers to")->required();
  load.add_option("PATH", options.path, "A .gguf file or a PEFT folder")->required();
  CLI::App& remove = command.verb("delete", "mine --with-checkpoints", "Delete adapters", delete_adapters);
  remove.add_option("NAME", options.names, "Their names")->required();
  remove.add_flag("--with-checkpoints", options.with_checkpoints,
                  "Also their jobs' checkpoints, but for those that a stable name or a job holds");
  CLI::App& promote = command.verb("promote", "mine live", "Point a stable name to an adapter", promote_adapter);
  promote.add_option("NAME", options.name, "The adapter")->required();
  promote.add_option("STABLE,--to", options.stable, "The stable name")->required();
  command.verb("rollback", "live", "Point a stable name to what it pointed to before", roll_back)
      .add_option("STABLE", options.stable, "The stable name")
      ->required();
  CLI::App& push =
      command.verb("push", "mine 10.0.0.2:8080", "Copy an adapter to other servers, such as replicas", push_adapter);
  push.add_option("NAME", options.name, "Its name, here and there")->required();
  push.add_option("URL", options.replicas, "The other servers. They get the same --api-key")
      ->required()
      ->delimiter(',');
  command.app().footer("Examples:\n  giveway adapters load mine mine.gguf\n  giveway adapters promote mine live");
}

void add_conversations(CLI::App& root) {
  const Command<ConversationsOptions> command(root, "conversations", "List, read and delete stored conversations",
                                              list_conversations);
  ConversationsOptions& options = command.options();
  add_json(command.app(), options.json);
  add_amount(command.app(), "--limit", options.limit, "List only this many of the newest");
  command.verb("list", "--json", "List the conversations (the default)", list_conversations);
  command.verb("show", "ID", "Read a conversation, or one turn", show_conversation)
      .add_option("ID", options.id, "Its id")
      ->required();
  command.verb("delete", "ID", "Delete conversations, or single turns", delete_conversations)
      .add_option("ID", options.ids, "Their ids")
      ->required();
  CLI::App& rows = command.verb("export", "-o rows.jsonl --held-out held-out.jsonl",
                                "Write the judged turns as a training file", export_conversations);
  rows.add_option("-o,--output", options.path, "The JSONL file")->required();
  rows.add_option("--held-out", options.held_out_path, "A file for the held-out rows, which are then left out");
  rows.add_option("--method", options.method, "Rows of good and corrected replies, or pairs from corrections")
      ->check(CLI::IsMember({"supervised", "dpo"}))
      ->capture_default_str();
  rows.add_option("--metadata", options.metadata, "KEY=VALUE: only turns that have it; repeatable");
  command.app().footer("Example:\n  giveway conversations --limit 5");
}

void add_files(CLI::App& root) {
  const Command<FilesOptions> command(root, "files", "List and delete uploaded files", list_files);
  FilesOptions& options = command.options();
  add_json(command.app(), options.json);
  add_amount(command.app(), "--limit", options.limit, "List only this many of the newest");
  command.verb("list", "--json", "List the files (the default)", list_files);
  command.verb("delete", "ID", "Delete files", delete_files).add_option("ID", options.ids, "The files")->required();
  command.app().footer("Example:\n  giveway files --limit 5");
}

void add_prune(CLI::App& root) {
  const Command<PruneOptions> command(root, "prune", "Delete the checkpoints of jobs that have ended", prune);
  command.app().add_flag("--dry-run", command.options().dry_run, "Say what would go, and delete nothing");
  command.app().add_flag("--uploads", command.options().uploads, "Also the uploads that no unfinished job needs");
  add_json(command.app(), command.options().json);
  command.app().footer("Example:\n  giveway prune --dry-run");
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
  command.app().footer("Example:\n  giveway status --json");
}

}  // namespace

void add_client_commands(CLI::App& root) {
  for (const auto add : {add_chat, add_train, add_jobs, add_adapters, add_conversations, add_files, add_prune, add_eval,
                         add_export, add_status})
    add(root);
}

}  // namespace giveway::cli
