#include "cli/follow.h"

#include <iostream>
#include <thread>

#include "base/strings.h"
#include "cli/jobs.h"
#include "client/interrupt.h"
#include "client/output.h"
#include "client/reply.h"
#include "client/terminal.h"

namespace giveway::cli {
namespace {

using client::has_ended;
using client::Interrupt;
using client::job_path;
using client::number_at;
using client::print_json;
using client::print_line;
using client::print_note;
using client::shown;
using client::text_at;

constexpr std::chrono::milliseconds kPollInterval{250};

class Follower {
 public:
  Follower(const client::Server& server, const std::string& id) : server_(server), id_(id) {}

  /// The job as it ended, or nothing after Ctrl-C.
  std::optional<Json> watch() {
    client::ProgressBar bar;
    for (const Interrupt interrupt; !interrupt.raised(); std::this_thread::sleep_for(kPollInterval)) {
      Json job = server_.get(job_path(id_));
      for (const std::string& warning : new_warnings()) {
        bar.clear();
        print_note("warning: " + warning);
      }
      if (has_ended(job)) return job;
      const double total = number_at(job, "giveway.tokens_total").value_or(0);
      bar.update(total > 0 ? number_at(job, "giveway.tokens_done").value_or(0) / total : 0,
                 text_at(job, "status") == "running" ? describe_progress(client::field(job, "giveway"))
                                                     : shown(job, "status"));
    }
    return std::nullopt;
  }

 private:
  /// Oldest first, though the server lists the newest event first.
  std::vector<std::string> new_warnings() {
    std::vector<std::string> warnings;
    std::optional<std::string> newest;
    server_.list(job_path(id_, "/events"), [&](const Json& event) {
      const std::string id = text_at(event, "id");
      if (id == last_event_) return false;
      if (!newest) newest = id;
      if (text_at(event, "level") == "warn") warnings.insert(warnings.begin(), text_at(event, "message"));
      return true;
    });
    if (newest) last_event_ = std::move(newest);
    return warnings;
  }

  const client::Server& server_;
  const std::string& id_;
  std::optional<std::string> last_event_;
};

enum class Choice { kDetach, kCancel, kWatch };

/// With nobody to ask, the job is left running.
Choice ask() {
  if (!client::is_terminal(stdin)) return Choice::kDetach;
  for (std::string line;;) {
    std::cerr << "[d]etach and leave the job running, [c]ancel it, or go on [w]atching? [d] ";
    if (!std::getline(std::cin, line)) return Choice::kDetach;
    const std::string answer = to_lower(trim(line));
    if (std::string_view("detach").starts_with(answer)) return Choice::kDetach;
    if (std::string_view("cancel").starts_with(answer)) return Choice::kCancel;
    if (std::string_view("watch").starts_with(answer)) return Choice::kWatch;
  }
}

void report_end(const Json& job, bool json) {
  if (json) print_json(job);
  if (text_at(job, "status") == "failed") fail("{}", shown(job, "error.message"));
  if (text_at(job, "status") == "cancelled") fail("Job {} was cancelled.", shown(job, "id"));
  if (json) return;
  print_line(
      fmt::format("Trained {} steps, to a loss of {}.", shown(job, "giveway.steps"), shown(job, "giveway.train_loss")));
  print_line(shown(job, "giveway.summary"));
  if (const std::string file = text_at(job, "giveway.held_out_file"); !file.empty())
    print_line(fmt::format("Get the held-out rows with: giveway files download {} -o held-out.jsonl", file));
  if (client::field(job, "giveway.gate.promoted") == true)
    print_line(fmt::format("Promoted to {}. {}", shown(job, "promote_to"), shown(job, "giveway.gate.reason")));
  print_line("Try it with: giveway chat --model " + shown(job, "fine_tuned_model"));
}

}  // namespace

void follow_job(const client::Server& server, const std::string& id, bool json) {
  Follower follower(server, id);
  for (;;) {
    if (const std::optional<Json> job = follower.watch()) {
      report_end(*job, json);
      return;
    }
    const Choice choice = ask();
    if (choice == Choice::kCancel) server.post(job_path(id, "/cancel"));
    if (choice == Choice::kDetach) {
      print_detached(id);
      return;
    }
  }
}

void print_detached(const std::string& id) {
  print_note("The job goes on in the server. See it with: giveway jobs show " + id);
}

}  // namespace giveway::cli
