// Predicts a kernel's time well enough to rank schedules.

#ifndef SCALEMM_COMPILER_SCHEDULE_COSTMODEL_H
#define SCALEMM_COMPILER_SCHEDULE_COSTMODEL_H

#include "compiler/schedule/Plan.h"
#include "compiler/schedule/Target.h"

namespace scalemm {

/// Times are in microseconds.
struct Estimate {
  double time;
  int64_t m;
  int multiprocessors;
  /// Cluster tiles, and how many run at once.
  int64_t tiles;
  int concurrent;
  /// The rooflines: no schedule beats either.
  double tensorFloor;
  double memoryFloor;
};

/// The M that a problem is scheduled for.
int64_t plannedM(const Problem &problem);

Estimate estimate(const Plan &plan, Target target);

} // namespace scalemm

#endif // SCALEMM_COMPILER_SCHEDULE_COSTMODEL_H
