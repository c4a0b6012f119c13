#include "runtime/simulator/machine/Ordering.h"

#include <algorithm>

namespace scalemm::sim {

void Clock::learn(Stamp stamp) {
  if (times.size() <= stamp.agent)
    times.resize(stamp.agent + 1);
  times[stamp.agent].done = std::max(times[stamp.agent].done, stamp.time);
}

void Clock::join(const Clock &other) {
  if (times.size() < other.times.size())
    times.resize(other.times.size());
  for (size_t i = 0, count = other.times.size(); i < count; ++i) {
    times[i].done = std::max(times[i].done, other.times[i].done);
    times[i].fenced = std::max(times[i].fenced, other.times[i].fenced);
  }
}

void History::record(const Access &next) {
  // A plain write was checked against all earlier accesses, so it stands in
  // for them. Anything else only stands in for its agent's like accesses.
  bool supersedesAll = next.writes() && !next.atomic();
  uint16_t mask = next.mask;
  size_t kept = 0;
  for (Access earlier : accesses) {
    bool alike = earlier.stamp.agent == next.stamp.agent &&
                 earlier.effect == next.effect;
    if (alike && earlier.stamp.time == next.stamp.time &&
        earlier.statement == next.statement) {
      mask |= earlier.mask;
      continue;
    }
    if (supersedesAll || alike)
      earlier.mask &= ~next.mask;
    if (earlier.mask)
      accesses[kept++] = earlier;
  }
  accesses.truncate(kept);
  accesses.emplace_back(next).mask = mask;
}

} // namespace scalemm::sim
