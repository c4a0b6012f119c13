#include "compiler/schedule/GroupSizes.h"

#include "compiler/problem/Groups.h"
#include "llvm/Support/MathExtras.h"

#include <cmath>

using llvm::divideCeil;

namespace scalemm {

GroupSizes::GroupSizes(const Problem &problem, int64_t m) : rows(m), each(m) {
  int64_t groups = std::max<int64_t>(problem.groups, 1);
  if (cutOf(problem) != Cut::M) {
    active = groups;
    rows *= groups;
    return;
  }
  int64_t popular = groups / popularOneIn;
  double mean = double(m) / (groups + (popularity - 1) * popular);
  kinds = {{double(groups - popular), mean},
           {double(popular), popularity * mean}};
  double used = 0;
  for (auto [count, size] : kinds)
    used += count * (1 - std::exp(-size));
  active = std::clamp<int64_t>(std::ceil(used), 1, groups);
  each = divideCeil(m, active);
}

int64_t GroupSizes::tiles(int64_t height) const {
  if (kinds.empty())
    return active * divideCeil(each, height);
  // Each multiple of the height that a group passes gives it another tile.
  double more = 0;
  for (auto [count, mean] : kinds) {
    double spread = std::sqrt(mean * (1 + drift * drift * mean));
    if (spread > height) {
      more += count * (mean / height - 0.5);
      continue;
    }
    int64_t sure = std::max(0.0, mean - 4 * spread) / height;
    more += count * sure;
    for (int64_t next = sure + 1; next * height < mean + 4 * spread; ++next)
      more += count / 2 *
              std::erfc((next * height + 0.5 - mean) / spread / std::sqrt(2));
  }
  return active + std::llround(more);
}

} // namespace scalemm
