#include "compiler/schedule/Layer.h"

#include "compiler/schedule/CostModel.h"
#include "compiler/schedule/Select.h"
#include "llvm/ADT/STLExtras.h"

#include <cmath>

namespace scalemm {
namespace {

/// A schedule that is this much slower than the best is of no use at that M.
constexpr double reach = 0.1;
/// The least fall in the mean loss that is worth another compile.
constexpr double leastGain = 1e-4;

/// One M that is far from its best counts for more than many that are near.
double lossOf(double excess) { return excess * (1 + 20 * excess); }

/// What a schedule loses to the best at one of the Ms.
struct Loss {
  size_t at;
  double loss;
};

struct Candidate {
  const Plan &plan;
  CostModel model;
  std::vector<Loss> losses = {};
};

void score(std::vector<Candidate> &candidates, llvm::ArrayRef<int64_t> ms) {
  // Where more rows are no quicker, a time at one M bounds all later ones.
  // With these bounds, few candidates need a full estimate.
  std::vector<double> bounds(candidates.size());
  std::vector<std::pair<Candidate *, double>> near;
  Candidate *favourite = nullptr;
  for (auto [at, m] : llvm::enumerate(ms)) {
    double best = favourite ? favourite->model.time(m) : INFINITY;
    near.clear();
    for (auto [candidate, bound] : llvm::zip(candidates, bounds)) {
      if (bound > best * (1 + reach))
        continue;
      bound = candidate.model.leastTime(m);
      if (bound > best * (1 + reach) || !repaysWorkspace(candidate.plan, m))
        continue;
      double time =
          near.emplace_back(&candidate, candidate.model.time(m)).second;
      if (candidate.model.onlyGrowsFrom(m))
        bound = time;
      if (time < best) {
        best = time;
        favourite = &candidate;
      }
    }
    // Each factor of two in M is as likely as any other.
    double below = at ? ms[at - 1] : std::min(1.0, m / 2.0);
    double weight = std::log(m / below) / std::log(largestRoundedM);
    for (auto [candidate, time] : near)
      if (time < best * (1 + reach))
        candidate->losses.push_back(
            {at, weight * (lossOf(time / best - 1) - lossOf(3 * reach))});
  }
}

/// The candidate that lowers the loss most beside `chosen`, if any is worth it.
Candidate *bestAddition(std::vector<Candidate> &candidates,
                        llvm::ArrayRef<Candidate *> chosen, size_t ms) {
  // Losses are negative, counted from that of an M with nothing in reach.
  std::vector<double> least(ms);
  for (const Candidate *candidate : chosen)
    for (auto [at, loss] : candidate->losses)
      least[at] = std::min(least[at], loss);
  Candidate *best = nullptr;
  double most = leastGain;
  for (Candidate &candidate : candidates) {
    double gain = 0;
    for (auto [at, loss] : candidate.losses)
      gain += std::max(0.0, least[at] - loss);
    if (gain > most) {
      most = gain;
      best = &candidate;
    }
  }
  return best;
}

std::vector<Candidate *> choose(std::vector<Candidate> &candidates, size_t ms) {
  std::vector<Candidate *> chosen;
  // The first choices are compromises, which the later ones may have made
  // needless. So each is made a second time, beside all the others.
  for (size_t turn = 0; turn < 2 * kernelsPerLayer; ++turn) {
    if (turn >= kernelsPerLayer)
      chosen.erase(chosen.begin());
    if (Candidate *next = bestAddition(candidates, chosen, ms))
      chosen.push_back(next);
  }
  return chosen;
}

} // namespace

int64_t roundedExpectedM(const Problem &problem, int64_t expectedM) {
  if (cutOf(problem) != Cut::M)
    return roundedM(expectedM);
  if (expectedM < smallestRoundedM)
    return std::max<int64_t>(expectedM, 1);
  uint64_t groups = std::clamp<int64_t>(problem.groups, 1, 64);
  return roundedM(expectedM, largestRoundedM * std::bit_ceil(groups));
}

int64_t roundedM(const Problem &problem, int64_t m) {
  bool eachGroups = layoutOf(problem.grouping).bounds == Bounds::Counts;
  int64_t groups = std::clamp<int64_t>(problem.groups, 1, mostGroups);
  return roundedExpectedM(problem, std::clamp<int64_t>(m, 0, INT32_MAX) *
                                       (eachGroups ? groups : 1));
}

std::vector<int64_t> allRoundedMs(const Problem &problem) {
  std::vector<int64_t> ms;
  for (int64_t m = roundedExpectedM(problem, 1); ms.empty() || m > ms.back();
       m = roundedExpectedM(problem, m + 1))
    ms.push_back(m);
  return ms;
}

llvm::Expected<std::vector<ScheduleRange>> scheduleLayer(Problem problem,
                                                         Target target) {
  // No other M is offered a schedule that this one is not.
  problem.expectedM = largestRoundedM;
  llvm::Expected<std::vector<Plan>> plans = legalPlans(problem, target);
  if (!plans)
    return plans.takeError();
  std::vector<Candidate> candidates;
  candidates.reserve(plans->size());
  for (const Plan &plan : *plans)
    candidates.push_back({plan, CostModel(plan, target)});

  std::vector<int64_t> ms = allRoundedMs(problem);
  // The larger M is, the less one row of tiles more or fewer matters.
  std::vector<int64_t> sample;
  for (auto [i, m] : llvm::enumerate(ms))
    if ((i + 1) % (m <= 256 ? 1 : m <= 2048 ? 2 : 4) == 0)
      sample.push_back(m);
  score(candidates, sample);
  std::vector<Candidate> useful;
  for (Candidate &candidate : candidates)
    if (!candidate.losses.empty())
      useful.push_back(std::move(candidate));
  std::vector<Candidate *> chosen = choose(useful, sample.size());

  std::vector<ScheduleRange> ranges;
  for (int64_t m : ms) {
    const Candidate *best =
        *std::ranges::min_element(chosen, {}, [&](const Candidate *candidate) {
          return std::pair(!repaysWorkspace(candidate->plan, m),
                           candidate->model.time(m));
        });
    if (ranges.empty() || ranges.back().schedule != best->plan.schedule)
      ranges.push_back({ranges.empty() ? 1 : ranges.back().lastM + 1, m,
                        best->plan.schedule});
    ranges.back().lastM = m;
  }
  return ranges;
}

} // namespace scalemm
