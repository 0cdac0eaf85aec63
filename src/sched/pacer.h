#pragma once

#include "sched/fading.h"
#include "sched/pacing.h"

namespace giveway::sched {

enum class Window : std::uint8_t {
  kAlone,   ///< Training has the device for a slice.
  kBeside,  ///< It has the side lane for one decode step.
};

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
  Millis budget_{};
  Millis idle_run_{};
  Millis window_run_{};  ///< Of windows in a row, with no serving between them.
  Millis last_window_{};
  Millis usual_window_{};
  Millis since_probe_{};
  Millis sampled_since_probe_{};
  Millis probe_owed_{};
  FadingRate r0_{kRateMemory};
  FadingRate r_w_{kRateMemory};
  FadingRate speed_alone_{kRateMemory};
  FadingRate speed_beside_{kRateMemory};
  FadingRate load_{kLoadMemory};
  FadingRate idle_{kLoadMemory};
};

}  // namespace giveway::sched
