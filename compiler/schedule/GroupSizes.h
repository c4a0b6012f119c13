// What a product's groups are likely to hold, since only the device knows.

#ifndef SCALEMM_COMPILER_SCHEDULE_GROUPSIZES_H
#define SCALEMM_COMPILER_SCHEDULE_GROUPSIZES_H

#include "scalemm/Problem.h"

#include "llvm/ADT/SmallVector.h"

namespace scalemm {

/// One product is one group of M rows.
class GroupSizes {
public:
  /// Rows fall on groups at random. One group in so many draws several shares,
  /// which is about half way from an even router to Zipf's law, and each
  /// group's share drifts from that by some part of it.
  static constexpr int popularOneIn = 8, popularity = 3;
  static constexpr double drift = 0.25;

  GroupSizes(const Problem &problem, int64_t m);

  /// How many tiles of this height cover all groups.
  int64_t tiles(int64_t height) const;

  /// The groups that have rows, the rows of them all, and those of a usual one.
  int64_t active = 1, rows, each;

private:
  struct Kind {
    double groups, meanRows;
  };
  /// Empty if all groups are alike.
  llvm::SmallVector<Kind, 2> kinds;
};

} // namespace scalemm

#endif // SCALEMM_COMPILER_SCHEDULE_GROUPSIZES_H
