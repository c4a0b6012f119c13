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
  double occupancy;
  /// The rooflines: no schedule beats either.
  double tensorFloor;
  double memoryFloor;
};

/// The M that a problem is scheduled for.
int64_t plannedM(const Problem &problem);

struct Machine;

/// One plan's time at any M. What does not depend on M is worked out once. The
/// plan and the machine must outlive it.
class CostModel {
public:
  CostModel(const Plan &plan, Target target);
  CostModel(const Plan &plan, const Machine &machine, int multiprocessors);

  double time(int64_t m) const;
  /// No more than that, and much quicker to find.
  double leastTime(int64_t m) const;

  int64_t tiles(int64_t m) const;
  /// The share of the SMs that have work at first.
  double occupancy(int64_t m) const;
  /// No larger M is quicker. One can be that fills the first tile, or that
  /// spreads the stream from memory over more SMs.
  bool onlyGrowsFrom(int64_t m) const {
    return m >= tileRows() && !streamPerByte;
  }
  int concurrentClusters() const { return concurrent; }

private:
  /// The rows of A in one CTA's tile.
  int tileRows() const {
    return (plan.schedule.swap ? plan.columns : plan.rows).tile;
  }
  /// The factor that counts against too low an occupancy.
  double handicap(int64_t m) const;
  double tensorTime(int64_t m) const;
  double blockTime(int64_t absentRows, double memoryLoad, bool crowded) const;

  const Plan &plan;
  const Machine &machine;
  int multiprocessors;
  int concurrent;
  /// In nanoseconds: the limits of a K block that hold at any M, combined.
  /// The second is for a CTA that shares its SM.
  std::array<double, 2> leastBlock;
  /// The rows that a CTA receives in a K block, and those that it asks L2 for.
  double received = 0, fetched = 0;
  int blocksPerTile;
  /// The rows of A that a cluster takes, and the clusters that N takes.
  int64_t span, across;
  double powerPerBlock;
  double streamPerByte = 0, leastShare = 0;
};

Estimate estimate(const Plan &plan, Target target);

} // namespace scalemm

#endif // SCALEMM_COMPILER_SCHEDULE_COSTMODEL_H
