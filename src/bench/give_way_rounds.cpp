#include "bench/give_way_rounds.h"

#include <algorithm>
#include <thread>

#include "bench/traffic.h"
#include "client/output.h"
#include "client/request.h"

namespace giveway::bench {
namespace {

using client::message;
using client::print_note;

constexpr int kShortReply = 8;
/// The stream starts again after this many tokens, so that its depth does not slow it.
constexpr int kStreamReply = 128;
constexpr int kIdleSamples = 4;
constexpr int kFloodCallers = 4;
constexpr Millis kRest{100};
constexpr Millis kUsualStreamTime{3000};

void note_stream(const std::vector<Timing>& turns, Instant from, Instant to, GiveWaySamples::Stream& stream) {
  const auto overlaps = [&](Instant start, Instant end) { return end > from && start < to; };
  double pieces = 0;
  for (const Timing& turn : turns) {
    if (overlaps(turn.sent, turn.first_token)) stream.restarts.push_back(turn.wait().count());
    for (std::size_t i = 0; i < turn.pieces.size(); ++i) {
      if (overlaps(turn.pieces[i], turn.pieces[i])) ++pieces;
      if (i > 0 && overlaps(turn.pieces[i - 1], turn.pieces[i])) {
        stream.gaps.push_back((turn.pieces[i] - turn.pieces[i - 1]).count());
      }
    }
  }
  stream.rates.push_back(pieces / Seconds(to - from).count());
}

class Rounds {
 public:
  Rounds(const Target& target, const GiveWayOptions& options)
      : target_(target), options_(options), random_(options.seed) {}

  GiveWaySamples run() {
    for (int round = 1; round <= options_.repeats; ++round) {
      const auto begin = [&](std::string_view part) {
        print_note(fmt::format("Round {} of {}: {}", round, options_.repeats, part));
        sample_idle();
      };
      begin("the read alone");
      read_alone();
      begin("one request into the read");
      std::vector<Probe> lone_probe;
      samples_.reads_probed_once.push_back(probe_read(1, lone_probe).wait().count());
      begin("a request at each delay");
      probe_read(options_.delays, samples_.probes);
      begin("the same with a stream decoding");
      probe_read_beside_stream();
    }
    if (options_.flood) flood_read();
    return samples_;
  }

 private:
  TurnShape one_line() { return {kOneLine, kShortReply, random_()}; }
  TurnShape long_read() { return {options_.read_tokens, kShortReply, random_()}; }

  /// Rests first, since a probe does not find the client's threads warm either.
  void sample_idle() {
    for (int i = 0; i < kIdleSamples; ++i) {
      std::this_thread::sleep_for(kRest);
      samples_.idle_waits.push_back(target_.run(one_line()).wait().count());
    }
  }

  void read_alone() {
    Json messages = target_.cold_prompt(options_.read_tokens, random_());
    const Timing read = target_.run(messages, kShortReply);
    alone_ = read.wait();
    samples_.read_tokens = read.prompt_tokens;
    samples_.reads_alone.push_back(alone_.count());

    messages.push_back(message("assistant", read.text));
    messages.push_back(message("user", "Go on."));
    samples_.next_turn_waits.push_back(target_.run(messages, kShortReply).wait().count());
  }

  /// Spreads `count` requests evenly over one read, and notes those that were sent before it ended.
  Timing probe_read(int count, std::vector<Probe>& probes) {
    Plan plan = {{{.shape = long_read()}}};
    for (int i = 1; i <= count; ++i) plan.push_back({{alone_ * i / (count + 1), one_line()}});
    const std::vector<Timing> turns = play(target_, plan);
    const Timing& read = turns.front();
    for (auto turn = turns.begin() + 1; turn != turns.end(); ++turn) {
      if (turn->sent < read.first_token) probes.push_back({turn->sent - read.sent, *turn});
    }
    return read;
  }

  void probe_read_beside_stream() {
    const Instant start = now();
    BusyCallers stream(target_, 1, {kOneLine, kStreamReply, random_()});
    std::this_thread::sleep_for(kUsualStreamTime);
    const Timing read = probe_read(options_.delays, samples_.probes_beside_stream);
    const std::vector<Timing> turns = stream.finish();
    // The gap that the read's arrival falls in belongs to the read.
    Instant last_usual = start;
    for (const Timing& turn : turns) {
      for (const Instant piece : turn.pieces) last_usual = piece < read.sent ? piece : last_usual;
    }
    if (last_usual > start) note_stream(turns, start, last_usual, samples_.usual_stream);
    note_stream(turns, read.sent, read.first_token, samples_.stream_in_read);
  }

  void flood_read() {
    print_note("The read under a flood of short requests");
    BusyCallers flood(target_, kFloodCallers, one_line());
    auto read = std::async(std::launch::async, [this, shape = long_read()] { return target_.run(shape); });
    const bool in_time = read.wait_for(alone_ * options_.flood_deadline) == std::future_status::ready;
    flood.finish();
    samples_.flood = {.read = read.get().wait().count(), .in_time = in_time};
  }

  const Target& target_;
  const GiveWayOptions& options_;
  Random random_;
  /// The latest read alone.
  Millis alone_{};
  GiveWaySamples samples_;
};

}  // namespace

GiveWaySamples measure_give_way(const Target& target, const GiveWayOptions& options) {
  return Rounds(target, options).run();
}

}  // namespace giveway::bench
