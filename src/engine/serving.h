#pragma once

#include <list>
#include <map>

#include "engine/options.h"
#include "engine/slicer.h"
#include "engine/status.h"
#include "engine/turn.h"
#include "infer/decode.h"
#include "sched/admission.h"

namespace giveway::engine {

/// The turns in progress and their pages. It carries out what admission and the scheduler decide.
///
/// read() and decode() run without the engine's lock. They change nothing that status() looks at; settle() does.
class Serving {
 public:
  Serving(const model::Model& model, const Options& options, sched::Scheduler& scheduler, Slicer& slicer);

  void add(std::list<Turn>& arrivals);
  void stop(sched::TurnId id);
  void stop_all();
  std::size_t size() const { return turns_.size(); }

  /// Between slices: takes in the last one's results, ends turns, finds pages, admits, and updates what is left to
  /// read.
  void settle(Instant now);

  /// What the next decode step takes undisturbed, if that is known.
  std::optional<Millis> predicted_step() const;

  /// Puts the turn in a batch if it has none. Call it with the lock.
  void begin_read(Turn& turn);
  void read(Turn& turn, sched::Outcome& outcome);
  void decode(device::Lane& lane, bool undisturbed, sched::Outcome& outcome);

  void fill(Status& status) const;

 private:
  /// The operations of reading through all layers, by model::rate_key().
  struct ReadWork {
    std::map<int, double> per_token;
    std::map<int, double> per_key;

    explicit ReadWork(const model::Model& model);
    sched::ReadCost cost_at(const sched::StageRates& rates) const;
  };

  /// The time that the streams' attention takes, and how many they are.
  std::pair<Millis, int> streams_load() const;
  int batch_rows() const;
  void take_results();
  void take_result(Turn& turn);
  void end_finished(Instant now);
  void find_pages();
  void admit();
  void update_remaining(Turn& turn);
  void give_up_pages(Turn& turn);
  std::vector<Turn*> sharing(const std::shared_ptr<infer::Read>& read);

  const model::Model& model_;
  Millis slice_;
  sched::Scheduler& scheduler_;
  Slicer& slicer_;
  infer::KvPool pool_;
  infer::Decoder decoder_;
  sched::Admission admission_;
  ReadWork read_work_;
  sched::ReadCost read_cost_;
  sched::DecodeCosts decode_costs_;
  std::list<Turn> turns_;
  std::vector<Turn*> decoded_;
  bool pool_changed_ = false;  ///< Or a turn came: what waiting turns need must be looked up again.
  Totals totals_;
};

}  // namespace giveway::engine
