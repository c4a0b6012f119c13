#include "compiler/schedule/GroupSizes.h"

#include "compiler/problem/Groups.h"
#include "llvm/Support/MathExtras.h"

#include <cmath>

using llvm::divideCeil;

namespace scalemm {

GroupSizes::GroupSizes(const Problem &problem, int64_t m)
    : rows(m), each(m), groups(std::max<int64_t>(problem.groups, 1)) {
  if (cutOf(problem) != Cut::M) {
    active = groups;
    rows *= groups;
    return;
  }
  // Rows fall at random, and some groups draw more than others.
  constexpr double favour = 0.1;
  double mean = double(m) / groups;
  double empty = std::pow(1 - 1.0 / groups, m);
  active = std::clamp<int64_t>(std::ceil(groups * (1 - empty)), 1, groups);
  each = divideCeil(m, active);
  // Not hypot, which would tie the wheel to glibc 2.35.
  spread = std::sqrt(mean + favour * mean * favour * mean);
}

int64_t GroupSizes::tiles(int64_t height) const {
  if (spread == 0)
    return active * divideCeil(each, height);
  double mean = double(rows) / groups;
  if (spread > height)
    return std::llround(groups * (mean / height + 0.5));
  // Each multiple of the height that a group passes gives it another tile.
  int64_t sure = std::max(0.0, mean - 4 * spread) / height;
  double more = sure;
  for (int64_t next = sure + 1; next * height < mean + 4 * spread; ++next)
    more += std::erfc((next * height + 0.5 - mean) / spread / std::sqrt(2)) / 2;
  return active + std::llround(groups * more);
}

} // namespace scalemm
