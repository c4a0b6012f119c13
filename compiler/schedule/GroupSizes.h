// What a product's groups are likely to hold, since only the device knows.

#ifndef SCALEMM_COMPILER_SCHEDULE_GROUPSIZES_H
#define SCALEMM_COMPILER_SCHEDULE_GROUPSIZES_H

#include "scalemm/Problem.h"

namespace scalemm {

/// One product is one group of M rows.
class GroupSizes {
public:
  GroupSizes(const Problem &problem, int64_t m);

  /// How many tiles of this height cover all groups.
  int64_t tiles(int64_t height) const;

  /// The groups that have rows, the rows of them all, and those of a usual one.
  int64_t active = 1, rows, each;

private:
  int64_t groups;
  /// The standard deviation of a group's rows.
  double spread = 0;
};

} // namespace scalemm

#endif // SCALEMM_COMPILER_SCHEDULE_GROUPSIZES_H
