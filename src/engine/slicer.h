#pragma once

#include "model/stages.h"
#include "sched/costs.h"

namespace giveway::engine {

/// Cuts stages into slices of time on one lane, and learns their rates as it does.
class Slicer {
 public:
  enum class Cut : std::uint8_t {
    kEven,  ///< Ends the slice early, rather than run a small and slow piece.
    kFull,  ///< Uses all the time, which is spent either way.
  };

  explicit Slicer(int threads) : lane_(threads) {}

  /// Runs pieces for about `budget`, and at least one. `after` is told of each. `rates` are of the
  /// stages' base on this lane.
  void run(model::Stages& stages, sched::StageRates& rates, Millis budget, Cut cut,
           const std::function<void(const model::Stage&, int first, int count)>& after);

  device::Lane& lane() { return lane_; }

 private:
  device::Lane lane_;
};

}  // namespace giveway::engine
