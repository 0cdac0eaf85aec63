#include "engine/serving.h"

#include "model/read_work.h"

namespace giveway::engine {
namespace {

using infer::KvPool;
using sched::State;

/// Tokens in one batch of a long read. It is also the most that a cancelled read loses. Short prompts are read
/// together up to half of a batch: past that a product is no faster, and the first would only wait.
constexpr int kReadRows = 240;
/// A GPU needs far more rows to be efficient. A device gets as many as four slices take through one layer, up to this.
constexpr int kMostRows = 2048;

int kept_pages(int context) { return KvPool::pages_for(std::min(sched::kShortTokens, context)); }

}  // namespace

int least_pages(int context) { return KvPool::pages_for(context) + kept_pages(context); }

Serving::ReadWork::ReadWork(const model::Model& model) {
  model::ReadWork work = model::read_work(model);
  per_token = std::move(work.per_token);
  per_key = std::move(work.per_key);
}

sched::ReadCost Serving::ReadWork::cost_at(const sched::StageRates& rates) const {
  sched::ReadCost cost;
  for (const auto& [key, work] : per_token) cost.per_token += rates.predict(key, work);
  for (const auto& [key, work] : per_key) cost.per_key += rates.predict(key, work);
  return cost;
}

Serving::Serving(const model::Model& model, const Options& options, sched::Scheduler& scheduler, Slicer& slicer)
    : model_(model),
      slice_(options.slice),
      scheduler_(scheduler),
      slicer_(slicer),
      pool_(model, options.pages, options.cache_type, states_for(options.parallel)),
      decoder_(model, pool_),
      admission_(options.parallel, kept_pages(options.context)),
      read_work_(model) {}

void Serving::add(std::list<Turn>& arrivals) {
  for (Turn& turn : arrivals) {
    scheduler_.add(turn);
    pool_changed_ = true;
  }
  turns_.splice(turns_.end(), arrivals);
}

void Serving::stop(sched::TurnId id) {
  const auto turn = std::ranges::find(turns_, id, &Turn::id);
  if (turn != turns_.end() && !turn->finish) turn->finish = Finish::kStopped;
}

void Serving::stop_all() {
  for (Turn& turn : turns_) turn.fail("The server is shutting down.");
}

void Serving::settle(Instant now) {
  read_cost_ = read_work_.cost_at(slicer_.rates());
  take_results();
  end_finished(now);
  if (turns_.empty()) decoder_.forget();
  find_pages();
  admit();
}

void Serving::take_results() {
  for (Turn* turn : std::exchange(decoded_, {})) ++turn->sequence.filled;
  for (Turn& turn : turns_) {
    if (!turn.read || turn.read->stages().done()) take_result(turn);
  }
}

void Serving::take_result(Turn& turn) {
  if (const std::shared_ptr<infer::Read> read = std::move(turn.read)) {
    turn.sequence.filled += read->chunk_of(turn.sequence).rows;
    turn.sequence.state = read->chunk_of(turn.sequence).state;
    pool_.publish(turn.sequence);
    pool_changed_ = true;
  }
  const int before = turn.generated();
  turn.append_picked();
  totals_.generated_tokens += turn.generated() - before;
}

void Serving::end_finished(Instant now) {
  turns_.remove_if([&](Turn& turn) {
    if (!turn.finish) return false;
    give_up_pages(turn);
    scheduler_.remove(turn, now);
    const TurnEnd end = turn.end(now);
    ++totals_.turns;
    ++totals_.turns_by_finish[static_cast<std::size_t>(end.finish)];
    totals_.queue_time.add(end.receipt.queued);
    if (turn.has_token) totals_.first_token_time.add(end.receipt.queued + end.prompt_time);
    totals_.turn_time.add(end.receipt.total);
    return true;
  });
}

void Serving::give_up_pages(Turn& turn) {
  // Those that have their token are through every layer. The others begin their batch again.
  for (Turn* member : sharing(turn.read)) member->has_picked() ? take_result(*member) : member->read.reset();
  pool_.release(turn.sequence);
  pool_changed_ = true;
}

std::vector<Turn*> Serving::sharing(const std::shared_ptr<infer::Read>& read) {
  std::vector<Turn*> members;
  for (Turn& turn : turns_) {
    if (read && turn.read == read) members.push_back(&turn);
  }
  return members;
}

void Serving::find_pages() {
  const auto lacks = [](const Turn& turn) {
    return turn.state == State::kDecoding && KvPool::lacks_page(turn.sequence);
  };
  for (auto turn = turns_.begin(); (turn = std::ranges::find_if(turns_, lacks)) != turns_.end();) {
    if (sched::Turn* victim = admission_.victim(scheduler_.turns(), *turn, pool_.table().available())) {
      give_up_pages(turn_of(victim));
      victim->state = State::kPaused;
      ++totals_.paused_for_pages;
    } else {
      pool_.grow(turn->sequence);
      pool_changed_ = true;
    }
  }
}

void Serving::admit() {
  while (true) {
    for (Turn& turn : turns_) update_remaining(turn);
    if (!std::exchange(pool_changed_, false)) return;
    sched::Turn* admitted = admission_.admit(scheduler_.turns(), pool_.table().available());
    if (!admitted) return;
    Turn& turn = turn_of(admitted);
    try {
      pool_.resume(turn.sequence, slicer_.lane());
    } catch (const std::exception& error) {
      turn.fail(error.what());
    }
    turn.state = State::kReading;
    pool_changed_ = true;
  }
}

void Serving::update_remaining(Turn& turn) {
  const infer::Sequence& sequence = turn.sequence;
  if (turn.waiting() && pool_changed_) {
    const KvPool::Need need = pool_.need(sequence);
    turn.pages_wanted = need.pages;
    turn.expected_in_cache = need.cached_tokens;
    turn.is_short = sequence.size() - need.cached_tokens <= sched::kShortTokens;
  }
  double done = turn.waiting() ? turn.expected_in_cache : sequence.filled;
  if (turn.read) done += turn.read->stages().progress() * turn.read->chunk_of(sequence).rows;
  turn.remaining = read_cost_.of(done, sequence.size());
}

int Serving::batch_rows() const {
  if (model_.all_on_cpu()) return kReadRows;
  return static_cast<int>(
      std::clamp<double>(4 * slice_ * model_.config.layers / read_cost_.per_token, kReadRows, kMostRows));
}

void Serving::begin_read(Turn& turn) {
  if (turn.read) return;
  std::vector<Turn*> members;
  std::vector<infer::Read::Chunk> chunks;
  int rows = 0;
  const auto join = [&](Turn& member) {
    infer::Sequence& sequence = member.sequence;
    pool_.resume(sequence, slicer_.lane());
    if (!member.started) {
      member.cached_tokens = sequence.filled;
      totals_.cached_tokens += sequence.filled;
      totals_.prompt_tokens += member.prompt_tokens;
    }
    const int ahead = pool_.stretch(sequence);
    const int count = kernels::divide_up(ahead, kernels::divide_up(ahead, batch_rows()));
    chunks.push_back({&sequence, count, member.logits_from(),
                      [&member](int at, std::span<float> logits) { member.take_logits(at, logits); },
                      pool_.new_state()});
    members.push_back(&member);
    rows += count;
  };
  join(turn);
  for (Turn& other : turns_) {
    const bool alike =
        &other != &turn && other.state == State::kReading && !other.read && other.priority == turn.priority;
    if (alike && turn.is_short && other.is_short && rows + other.sequence.unread() <= batch_rows() / 2) join(other);
  }
  const auto read = std::make_shared<infer::Read>(model_, pool_, std::move(chunks));
  for (Turn* member : members) member->read = read;
}

void Serving::read(Turn& turn, sched::Outcome& outcome) {
  for (Turn* member : sharing(turn.read)) outcome.served.push_back(member);
  slicer_.run(turn.read->stages(), slice_, Slicer::Cut::kEven,
              [&](const model::Stage&, int, int) { turn.read->deliver(); });
}

std::pair<Millis, int> Serving::streams_load() const {
  std::pair<Millis, int> load;
  for (const Turn& turn : turns_) {
    if (turn.state == State::kDecoding)
      load = {load.first + read_cost_.per_key * turn.sequence.size(), load.second + 1};
  }
  return load;
}

std::optional<Millis> Serving::predicted_step() const {
  const auto [attention, streams] = streams_load();
  return decode_costs_.predict(streams, attention);
}

void Serving::decode(device::Lane& lane, bool undisturbed, sched::Outcome& outcome) {
  const Instant start = now();
  std::vector<Turn*> streams;
  for (Turn& turn : turns_) {
    if (turn.state == State::kDecoding) streams.push_back(&turn);
  }
  // Neighbours under one adapter read its weights once.
  std::ranges::sort(streams, {}, [](const Turn* turn) {
    return std::pair(
        turn->sequence.adapters.empty() ? model::Digest{} : turn->sequence.adapters.front().adapter->digest(),
        turn->id);
  });
  std::vector<const infer::Sequence*> sequences;
  for (Turn* turn : streams) {
    sequences.push_back(&turn->sequence);
    outcome.served.push_back(turn);
  }

  const std::span<float> logits = decoder_.step(sequences, lane);
  // Recurrent states have moved on, so the tokens count as filled even if sampling throws.
  decoded_ = std::move(streams);
  const std::size_t vocabulary = model_.config.vocabulary;
  for (std::size_t i = 0; i < decoded_.size(); ++i) {
    decoded_[i]->take_logits(decoded_[i]->sequence.filled, logits.subspan(i * vocabulary, vocabulary));
  }
  outcome.still_busy = std::ranges::any_of(turns_, [](const Turn& turn) { return !turn.finish; });

  const auto [attention, count] = streams_load();
  outcome.cost.predicted = decode_costs_.predict(count, attention);
  outcome.cost.load = attention + count * read_cost_.per_token;
  if (undisturbed || !outcome.cost.predicted) decode_costs_.learn(count, attention, now() - start);
}

void Serving::fill(Status& status) const {
  for (const Turn& turn : turns_) {
    status.turns.push_back(
        {turn, turn.prompt_tokens, std::min(turn.sequence.filled, turn.prompt_tokens), turn.generated()});
  }
  status.pages = pool_.table().audit();
  status.totals = totals_;
}

}  // namespace giveway::engine
