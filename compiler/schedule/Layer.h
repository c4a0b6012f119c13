// The few schedules with which one N and K serve every M.

#ifndef SCALEMM_COMPILER_SCHEDULE_LAYER_H
#define SCALEMM_COMPILER_SCHEDULE_LAYER_H

#include "compiler/schedule/Schedule.h"
#include "compiler/schedule/Target.h"

#include <algorithm>
#include <bit>
#include <vector>

namespace scalemm {

constexpr size_t kernelsPerLayer = 24;
/// No MMA is narrower than 8.
constexpr int64_t smallestRoundedM = 8;
constexpr int64_t largestRoundedM = 16384;

/// Schedules are chosen for M rounded up by less than 8, or than 1/32 of it.
constexpr int64_t roundedM(int64_t m, int64_t largest = largestRoundedM) {
  m = std::clamp(m, smallestRoundedM, largest);
  int64_t step =
      std::max<int64_t>(smallestRoundedM, std::bit_ceil<uint64_t>(m) / 64);
  return (m + step - 1) / step * step;
}

/// The same for a problem. Where groups share M, even the first few rows each
/// bring weights of their own, and many more rows still make small groups.
int64_t roundedExpectedM(const Problem &problem, int64_t expectedM);
/// The expected M of a call with so many rows.
int64_t roundedM(const Problem &problem, int64_t m);

/// Every value of `roundedExpectedM`, in order.
std::vector<int64_t> allRoundedMs(const Problem &problem = {});

struct ScheduleRange {
  int64_t firstM, lastM;
  Schedule schedule;
};

/// Covers every rounded M with at most `kernelsPerLayer` different schedules,
/// whatever the problem's expected M.
llvm::Expected<std::vector<ScheduleRange>> scheduleLayer(Problem problem,
                                                         Target target);

} // namespace scalemm

#endif // SCALEMM_COMPILER_SCHEDULE_LAYER_H
