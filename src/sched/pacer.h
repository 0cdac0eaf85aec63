#pragma once

#include <span>

#include "sched/fading.h"
#include "sched/interference.h"
#include "sched/pacing.h"
#include "sched/work.h"

namespace giveway::sched {

/// Decides when training may have a window while turns wait. docs/slowdown.md gives the reasons for each rule.
///
/// The bound's share of busy time goes into a budget, and what each window costs serving comes out of it. A window
/// opens only when it is paid for, and while no turn has lost more than its own share. What a window costs is
/// measured, never predicted.
class Pacer {
 public:
  explicit Pacer(Millis slice) : slice_(slice), usual_window_(slice) {}

  void set(Pacing pacing);
  Pacing pacing() const { return pacing_; }

  /// The window that may open now. `step` is the next decode step's batch, if the side lane could run beside it.
  std::optional<Background> grant(std::span<Turn* const> turns, Instant now, std::optional<Batch> step) const;

  // In these, `load` is the part of `took` that would make a queue of turns longer if they came faster.
  void read(Millis took, Millis load);
  /// `beside` is training's progress, if it ran on the side lane. Returns what Interference::step() does.
  Millis decoded(Batch batch, Millis took, Millis load, std::optional<Millis> beside = {});
  /// Training had the device for `took`, and turns waited for `waited` of that. Returns the wait that counts.
  /// `progress` is the time that the same training takes alone.
  Millis trained_alone(Millis took, Millis waited, Millis progress);
  void idled(Millis time);
  void turn_ended(Millis took);
  /// Whether a turn has a prompt that is still to be read.
  void set_reading(bool reading) { reading_ = reading; }

  /// The bound in force, which shrinks as queues grow.
  double bound() const;

 private:
  /// A window that has not run yet.
  struct Offer {
    Background background;
    Millis length;
    Millis cost;  ///< To each turn.
  };
  /// Parts of some time.
  struct Use {
    Millis reads{};
    Millis streams{};
    Millis idle{};
  };

  Offer alone() const;
  /// Nothing unless the side lane would train more, or is due to be measured.
  std::optional<Offer> beside(std::optional<Batch> step) const;
  /// What the budget must hold. The rest of the cost is earned while the window runs.
  Millis price(const Offer& offer) const { return offer.cost - bound() * offer.length; }
  /// How far within the bound a turn must be, so that the window takes it no more than one slice past.
  Millis savings_needed(const Offer& offer) const;
  bool fits_every_turn(const Offer& offer, std::span<Turn* const> turns, Instant now) const;
  /// For a slice of serving.
  void settle(Millis took, Millis lost, std::optional<Batch> step);
  void pass(Millis time, const Use& use);
  bool is_share() const { return pacing_.kind == Pacing::Kind::kShare; }

  static constexpr Millis kSpeedMemory{60'000};
  static constexpr Millis kLoadMemory{20'000};

  Millis slice_;
  Pacing pacing_;
  Interference interference_;
  bool reading_ = false;
  Millis budget_{};      ///< What serving may still lose. It is negative after a window that cost more than its price.
  Millis idle_run_{};    ///< How long there has been nothing to serve.
  Millis window_run_{};  ///< How long turns have waited for windows in a row, with no serving between them.
  Millis usual_window_;  ///< A running mean of the windows that held the device alone.
  Millis usual_turn_{};  ///< A running mean, from arrival to end.
  Millis last_step_{};   ///< The last decode step's length, or twice the one before if that is less.

  FadingRate speed_alone_{kSpeedMemory};   ///< Training's progress for each millisecond with the device to itself.
  FadingRate speed_beside_{kSpeedMemory};  ///< The same on the side lane.
  FadingRate streams_{kLoadMemory};        ///< The share of time that was load from decode steps.
  FadingRate reads_{kLoadMemory};          ///< The share that was load from reads.
  FadingRate idle_{kLoadMemory};           ///< The share with nothing to serve.
};

}  // namespace giveway::sched
