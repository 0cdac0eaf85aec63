#pragma once

#include "sched/fading.h"
#include "sched/pacing.h"
#include "sched/work.h"

namespace giveway::sched {

/// What serving is owed after a window of length `d`, so that the cycle's mean rate is `r0 * (1 - bound)`.
Millis yield_after(Millis d, double r0, double r_w, double bound);

/// Decides when training may have a window while turns wait. docs/slowdown.md gives the reasons for each rule.
///
/// Serving's time goes into a budget, and each window's yield comes out of it. A window opens only when it is paid
/// for, and the budget holds no more than one, so no turn loses more than the bound's share of its time and a slice.
/// Rates are milliseconds of serving, as the cost model predicts them undisturbed, for each millisecond elapsed.
class Pacer {
 public:
  struct Served {
    Millis took{};
    Millis load{};                    ///< The part that went to prompt tokens and to each stream's own cost.
    std::optional<Millis> predicted;  ///< For a decode step that the cost model knows.
  };

  explicit Pacer(Millis slice) : slice_(slice) {}

  void set(Pacing pacing);
  Pacing pacing() const { return pacing_; }

  /// The window that may open now. `step` is the next decode step, if the side lane could run beside it.
  std::optional<Window> grant(std::optional<Millis> step) const;

  /// A slice of serving, with no window. Returns the part of it that the window before it caused, which averages
  /// out the noise only if it is summed with its sign.
  Millis served(const Served& slice);
  /// Training had the device for `took`, and turns waited for `waited` of that. Returns the wait that counts.
  /// `progress` is the time that the same training takes alone.
  Millis trained_alone(Millis took, Millis waited, Millis progress);
  /// Returns what the step lost.
  Millis trained_beside(const Served& step, Millis progress, bool still_busy);
  void idled(Millis time);

  /// Whether the next decode step runs on caches that a window has not emptied.
  bool undisturbed() const { return last_window_ == Millis{}; }
  /// The bound in force, which shrinks as queues grow.
  double bound() const;

 private:
  void pass(Millis time, Millis load, Millis idle);
  double slowed_rate() const;
  Millis yield(Millis d, Window window) const;
  Window choose(std::optional<Millis> step) const;
  /// The yield of the next such window.
  Millis price(Window window, std::optional<Millis> step) const;
  static Millis believable(Millis took, Millis usual);

  static constexpr Millis kRateMemory{60'000};
  static constexpr Millis kLoadMemory{20'000};

  Millis slice_;
  Pacing pacing_;
  /// Serving time that no window has been paid with yet. It is negative while a window's yield is still owed.
  Millis budget_{};
  Millis idle_run_{};      ///< How long there has been nothing to serve.
  Millis window_run_{};    ///< How long turns have waited for windows in a row, with no serving between them.
  Millis last_window_{};   ///< The length of the window just before, or 0 if the last slice was serving's.
  Millis usual_window_{};  ///< A running mean of the windows that held the device alone.

  // A probe is a stretch with no window, which keeps `r0_` measured while windows are frequent.
  Millis since_probe_{};          ///< Time since `r0_` last had enough samples.
  Millis sampled_since_probe_{};  ///< The undisturbed decoding in that time.
  Millis probe_owed_{};           ///< What is left of the probe under way. No window opens meanwhile.

  FadingRate r0_{kRateMemory};            ///< Serving's rate in decode steps that no window disturbed.
  FadingRate r_w_{kRateMemory};           ///< Serving's rate in decode steps beside the side lane.
  FadingRate speed_alone_{kRateMemory};   ///< Training's progress for each millisecond with the device to itself.
  FadingRate speed_beside_{kRateMemory};  ///< The same on the side lane.
  FadingRate load_{kLoadMemory};          ///< The share of time that went to prompts and to each stream's own cost.
  FadingRate idle_{kLoadMemory};          ///< The share of time with nothing to serve.
};

}  // namespace giveway::sched
