#include "sched/timeline.h"

#include <algorithm>

namespace giveway::sched {

void Timeline::add(Work work, Instant start, Instant end, std::span<Turn* const> turns, std::string_view job) {
  for (auto span = spans_.rbegin(); span != spans_.rend() && span->end >= start; ++span) {
    if (span->work != work || span->job != job || !std::ranges::equal(span->turns, turns, {}, {}, &Turn::id)) continue;
    span->end = end;
    std::swap(*span, spans_.back());
    return;
  }
  Span& span = spans_.emplace_back(Span{work, start, end, {}, std::string(job)});
  for (const Turn* turn : turns) span.turns.push_back(turn->id);
  while (spans_.size() > kMostEntries || spans_.front().end < end - kLength) spans_.pop_front();
  while (!gave_way_.empty() && gave_way_.front().at < spans_.front().start) gave_way_.pop_front();
}

Timeline Timeline::since(Instant moment) const {
  Timeline part;
  part.spans_.assign(std::ranges::upper_bound(spans_, moment, {}, &Span::end), spans_.end());
  part.gave_way_.assign(std::ranges::upper_bound(gave_way_, moment, {}, &GaveWay::at), gave_way_.end());
  return part;
}

}  // namespace giveway::sched
