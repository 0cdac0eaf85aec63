#include "engine/serving.h"

namespace giveway::engine {
namespace {

using infer::KvPool;
using sched::State;

/// Tokens in one batch of a long read. It is also the most that a cancelled read loses. Short prompts are read
/// together up to half of a batch: past that a product is no faster, and the first would only wait.
constexpr int kReadRows = 240;
/// A GPU needs far more rows to be efficient. A device gets as many as four slices take through one layer, up to this.
constexpr int kMostRows = 2048;

}  // namespace

Serving::Serving(catalog::Base& base, Millis slice, Slicer& slicer)
    : model_(base.model()),
      pool_(base.runtime().pool),
      decoder_(base.runtime().decoder),
      costs_(base.runtime().costs),
      slice_(slice),
      slicer_(slicer),
      admission_(base.limits().parallel, catalog::kept_pages(base.limits().context)) {}

void Serving::add_first(Turns& arrivals) {
  turns_.splice(turns_.end(), arrivals, arrivals.begin());
  admission_view_.push_back(&turns_.back());
  pool_changed_ = true;
}

void Serving::stop(sched::TurnId id) {
  const auto turn = std::ranges::find(turns_, id, &ActiveTurn::id);
  if (turn != turns_.end() && !turn->finish) turn->finish = Finish::kStopped;
}

void Serving::fail_all(const std::string& error) {
  for (ActiveTurn& turn : turns_) turn.fail(error);
}

void Serving::collect(Turns& finished) {
  for (ActiveTurn* turn : decoded_) ++turn->sequence.filled;
  decoded_.clear();
  for (ActiveTurn& turn : turns_) {
    if (!turn.read || turn.read->stages().done()) take_result(turn);
  }
  for (auto next = turns_.begin(); next != turns_.end();) {
    const auto turn = next++;
    if (!turn->finish) continue;
    give_up_pages(*turn);
    std::erase(admission_view_, &*turn);
    finished.splice(finished.end(), turns_, turn);
  }
}

void Serving::prepare() {
  if (turns_.empty()) return decoder_.forget();
  read_cost_ = costs_.reading();
  find_pages();
  admit();
}

void Serving::reset(Turns& finished) {
  decoded_.clear();
  decoder_.forget();
  for (ActiveTurn& turn : turns_) {
    turn.read.reset();
    turn.sequence.state.reset();
  }
  admission_view_.clear();
  finished.splice(finished.end(), turns_);
  pool_.clear();
}

void Serving::count(const ActiveTurn& turn, const TurnEnd& end) {
  ++totals_.turns;
  ++totals_.turns_by_finish[static_cast<std::size_t>(end.finish)];
  totals_.queue_time.add(end.receipt.queued);
  if (turn.has_token) totals_.first_token_time.add(end.receipt.queued + end.prompt_time);
  totals_.turn_time.add(end.receipt.total);
}

void Serving::resume(infer::Sequence& sequence) {
  try {
    pool_.resume(sequence, slicer_.lane());
  } catch (const std::bad_alloc&) {
    throw PoolDamaged();
  }
}

void Serving::take_result(ActiveTurn& turn) {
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

void Serving::give_up_pages(ActiveTurn& turn) {
  // Those that have their token are through every layer. The others begin their batch again.
  for (ActiveTurn* member : sharing(turn.read)) {
    if (member->has_picked()) {
      take_result(*member);
    } else {
      member->read.reset();
    }
  }
  pool_.release(turn.sequence);
  pool_changed_ = true;
}

std::vector<ActiveTurn*> Serving::sharing(const std::shared_ptr<infer::Read>& read) {
  std::vector<ActiveTurn*> members;
  for (ActiveTurn& turn : turns_) {
    if (read && turn.read == read) members.push_back(&turn);
  }
  return members;
}

void Serving::find_pages() {
  const auto lacks = [](const ActiveTurn& turn) {
    return turn.state == State::kDecoding && KvPool::lacks_page(turn.sequence);
  };
  for (auto turn = turns_.begin(); (turn = std::ranges::find_if(turns_, lacks)) != turns_.end();) {
    if (sched::Turn* victim = admission_.victim(admission_view_, *turn, pool_.table().available())) {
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
    for (ActiveTurn& turn : turns_) update_remaining(turn);
    if (!std::exchange(pool_changed_, false)) return;
    sched::Turn* admitted = admission_.admit(admission_view_, pool_.table().available());
    if (!admitted) return;
    ActiveTurn& turn = turn_of(admitted);
    try {
      resume(turn.sequence);
    } catch (const PoolDamaged&) {
      throw;
    } catch (const std::exception& error) {
      turn.fail(error.what());
    }
    turn.state = State::kReading;
    pool_changed_ = true;
  }
}

void Serving::update_remaining(ActiveTurn& turn) {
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

void Serving::begin_read(ActiveTurn& turn) {
  std::vector<ActiveTurn*> members;
  std::vector<infer::Read::Chunk> chunks;
  int rows = 0;
  const auto join = [&](ActiveTurn& member) {
    infer::Sequence& sequence = member.sequence;
    resume(sequence);
    if (!member.started) {
      member.cached_tokens = sequence.filled;
      totals_.cached_tokens += sequence.filled;
      totals_.prompt_tokens += member.prompt_tokens;
    }
    const int ahead = pool_.tokens_to_snapshot(sequence);
    const int count = kernels::divide_up(ahead, kernels::divide_up(ahead, batch_rows()));
    chunks.push_back({&sequence, count, member.logits_from(),
                      [&member](int at, std::span<float> logits) { member.take_logits(at, logits); },
                      pool_.new_state()});
    members.push_back(&member);
    rows += count;
  };
  join(turn);
  for (ActiveTurn& other : turns_) {
    const bool alike =
        &other != &turn && other.state == State::kReading && !other.read && other.priority == turn.priority;
    if (alike && turn.is_short && other.is_short && rows + other.sequence.unread() <= batch_rows() / 2) join(other);
  }
  const auto read = std::make_shared<infer::Read>(model_, pool_, std::move(chunks));
  for (ActiveTurn* member : members) member->read = read;
}

void Serving::read(ActiveTurn& turn, sched::Outcome& outcome) {
  outcome.served = {&turn};
  if (!turn.read) begin_read(turn);
  const std::vector<ActiveTurn*> members = sharing(turn.read);
  outcome.served.assign(members.begin(), members.end());
  slicer_.run(turn.read->stages(), costs_.stages, slice_, Slicer::Cut::kEven,
              [&](const model::Stage&, int, int) { turn.read->deliver(); });
}

void Serving::decode(device::Lane& lane, sched::Outcome& outcome) {
  std::vector<ActiveTurn*> streams;
  for (ActiveTurn& turn : turns_) {
    if (turn.state == State::kDecoding) streams.push_back(&turn);
  }
  // Neighbours under one adapter read its weights once.
  std::ranges::sort(streams, {}, [](const ActiveTurn* turn) {
    const model::AdapterSet& adapters = turn->sequence.adapters;
    return std::pair(adapters.empty() ? model::Digest{} : adapters.front().adapter->digest(), turn->id);
  });
  std::vector<const infer::Sequence*> sequences;
  for (ActiveTurn* turn : streams) {
    sequences.push_back(&turn->sequence);
    outcome.served.push_back(turn);
    outcome.streams_cost += read_cost_.per_token + read_cost_.per_key * turn->sequence.size();
  }

  const std::span<float> logits = decoder_.step(sequences, lane);
  // Recurrent states have moved on, so the tokens count as filled even if sampling throws.
  decoded_ = std::move(streams);
  const std::size_t vocabulary = model_.config.vocabulary;
  for (std::size_t i = 0; i < decoded_.size(); ++i) {
    decoded_[i]->take_logits(decoded_[i]->sequence.filled, logits.subspan(i * vocabulary, vocabulary));
  }
}

void Serving::fill(Status& status) const {
  status.turns.clear();
  for (const ActiveTurn& turn : turns_) {
    status.turns.push_back(
        {turn, turn.prompt_tokens, std::min(turn.sequence.filled, turn.prompt_tokens), turn.generated()});
  }
  status.pages = pool_.table().counts();
  status.totals = totals_;
}

}  // namespace giveway::engine
