#include "compiler/schedule/CostModel.h"
#include "compiler/schedule/Layer.h"
#include "compiler/schedule/Select.h"
#include "test/unit/Support.h"

#include <set>

namespace scalemm {
namespace {

TEST(LayerSchedules, MIsRoundedUpByLittle) {
  std::set<int64_t> seen;
  for (int64_t m = 1; m <= largestRoundedM; ++m) {
    seen.insert(roundedM(m));
    ASSERT_GE(roundedM(m), m);
    ASSERT_LT(roundedM(m) - m, std::max(8.0, m / 32.0));
  }
  EXPECT_EQ(std::vector(seen.begin(), seen.end()), allRoundedMs());
  EXPECT_EQ(roundedM(0), 8);
  EXPECT_EQ(roundedM(INT64_MAX), largestRoundedM);
}

void checkLayer(Problem problem, Target target) {
  SCOPED_TRACE(toString(problem) + " on " + toString(target.arch).str());
  Placement placement = must(checkProblem(problem, target.arch));
  auto timeOf = [&](const Schedule &schedule) {
    return estimate(must(Plan::make(problem, target.arch, placement, schedule)),
                    target)
        .time;
  };
  std::vector<ScheduleRange> ranges = must(scheduleLayer(problem, target));
  std::set<Schedule> kernels;
  int64_t covered = 0;
  for (const ScheduleRange &range : ranges) {
    ASSERT_EQ(range.firstM, covered + 1);
    covered = range.lastM;
    kernels.insert(range.schedule);
    if (range.schedule.expand || range.schedule.fold)
      EXPECT_GE(roundedM(range.firstM), 128);
  }
  EXPECT_EQ(covered, largestRoundedM);
  EXPECT_LE(kernels.size(), 24U);
  for (int64_t m : {1, 70, 144, 308, 700, 5000}) {
    problem.expectedM = roundedM(m);
    auto range =
        llvm::find_if(ranges, [&](auto &each) { return m <= each.lastM; });
    EXPECT_LE(timeOf(range->schedule),
              1.12 * timeOf(must(selectSchedule(problem, target))))
        << "at M = " << m;
  }
}

TEST(LayerSchedules, DecodingOccupiesMostOfSm100) {
  Target target = {Arch::Sm100a};
  for (auto [a, b] : standardPairs())
    for (auto [n, k] : {std::pair{4096, 4096}, {5120, 13824}, {7168, 2048}}) {
      Problem problem = {a, b, n, k};
      Placement placement = must(checkProblem(problem, target.arch));
      for (const ScheduleRange &range : must(scheduleLayer(problem, target))) {
        if (range.firstM > 64)
          break;
        problem.expectedM = range.lastM;
        Plan plan =
            must(Plan::make(problem, target.arch, placement, range.schedule));
        EXPECT_GE(estimate(plan, target).occupancy, 0.85)
            << toString(problem) << " at M = " << range.lastM;
      }
    }
}

TEST(LayerSchedules, FewComeCloseToTheBestAtEveryM) {
  for (Arch arch : {Arch::Sm90a, Arch::Sm100a, Arch::Sm120f})
    for (auto [a, b] : standardPairs())
      for (auto [n, k] : {std::pair{5120, 13824}, {648, 2880}})
        checkLayer({a, b, n, k}, {arch});
}

} // namespace
} // namespace scalemm
