#pragma once

#include <span>

#include "sched/turn.h"

namespace giveway::sched {

/// Who gets a place and pages. Beside the ordinary places, one place and some pages are kept for short turns.
class Admission {
 public:
  using Turns = std::span<Turn* const>;

  Admission(int places, int kept_pages) : places_(places), kept_pages_(kept_pages) {}

  /// The waiting turn to let in now, or null. Places go by rank, but every fifth goes to the oldest. No turn takes
  /// an ordinary place past one that does not fit yet, or a large one would never get its pages.
  Turn* admit(Turns turns, int available_pages);

  /// The turn that must give up its pages before `needy` takes one more, or null. It may be `needy` itself.
  Turn* victim(Turns turns, const Turn& needy, int available_pages) const;

 private:
  /// The pages that ordinary places may take.
  int ordinary_pages(Turns turns, int available_pages) const;

  int places_;
  int kept_pages_;
  int times_oldest_passed_ = 0;
};

}  // namespace giveway::sched
