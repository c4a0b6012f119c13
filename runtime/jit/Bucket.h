// The values of M that kernels are chosen and tuned for. A schedule is chosen
// for each rounded M. Tuning takes far longer, and so knows a few buckets.

#ifndef SCALEMM_RUNTIME_JIT_BUCKET_H
#define SCALEMM_RUNTIME_JIT_BUCKET_H

#include "compiler/schedule/Layer.h"

namespace scalemm {

constexpr int64_t largestBucket = 8192;

inline int64_t bucketOf(int64_t m) {
  return static_cast<int64_t>(std::bit_ceil(
      static_cast<uint64_t>(std::clamp(m, smallestRoundedM, largestBucket))));
}

/// Rounds the expected M. A negative one is left to be refused.
inline Problem withRoundedM(Problem problem) {
  if (problem.expectedM >= 0)
    problem.expectedM = problem.expectedM
                            ? roundedExpectedM(problem, problem.expectedM)
                            : largestBucket;
  return problem;
}

/// The same, up to its bucket.
inline Problem inBucket(Problem problem) {
  problem = withRoundedM(problem);
  if (problem.expectedM > 0)
    problem.expectedM = bucketOf(problem.expectedM);
  return problem;
}

/// The problem at its rounded expected M, or with none at every rounded M.
inline std::vector<Problem> atEveryM(Problem problem) {
  if (problem.expectedM != 0)
    return {withRoundedM(problem)};
  std::vector<Problem> all;
  for (int64_t m : allRoundedMs(problem))
    all.emplace_back(problem).expectedM = m;
  return all;
}

/// The same, but with none only at the top of each bucket.
inline std::vector<Problem> atEveryBucket(const Problem &problem) {
  std::vector<Problem> all = atEveryM(problem);
  if (problem.expectedM == 0)
    std::erase_if(all,
                  [](const Problem &each) { return each != inBucket(each); });
  return all;
}

} // namespace scalemm

#endif // SCALEMM_RUNTIME_JIT_BUCKET_H
