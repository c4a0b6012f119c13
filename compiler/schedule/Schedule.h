// The choices that shape a kernel without changing what it computes.

#ifndef SCALEMM_COMPILER_SCHEDULE_SCHEDULE_H
#define SCALEMM_COMPILER_SCHEDULE_SCHEDULE_H

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <compare>
#include <optional>
#include <string>

namespace scalemm {

/// Rows and columns are those of the MMA: M and N, or N and M under `swap`.
struct Schedule {
  /// One CTA's share of the output.
  int rows = 128;
  int columns = 128;
  /// K blocks in flight in shared memory.
  int stages = 4;
  /// CTAs that share operands by multicast.
  int clusterRows = 1;
  int clusterColumns = 1;
  /// CTAs of a cluster that divide K among them.
  int splitK = 1;
  /// Two CTAs along the rows run one MMA (SM100).
  bool pair = false;
  /// B supplies the MMA's rows, which suits a small M.
  bool swap = false;
  /// Cluster tiles along the rows that are visited together, for the L2 cache.
  int group = 8;
  /// How many K blocks ahead of the copies the L2 cache is filled.
  int prefetch = 0;
  /// The columns' operand is decoded once, into a workspace, and not by every
  /// tile that needs it.
  bool expand = false;
  /// Two warpgroups take whole tiles in turn, so that one's epilogue runs
  /// beside the other's MMAs.
  bool pingpong = false;
  /// The math warps leave each tile in shared memory, and a helper stores it.
  bool offload = false;
  /// K blocks that are brought into L2 while the previous kernel still runs.
  int lead = 0;
  /// MXFP4 operands are first rewritten as rowwise FP8, whose GEMM the other
  /// fields then describe.
  bool fold = false;
  /// CTAs that share an SM, so that one computes while another waits.
  int resident = 1;
  /// MXFP4 weights become FP8 in registers, and not 16-bit values.
  bool lookup = false;

  auto operator<=>(const Schedule &) const = default;
};

/// Every field, as in "tile=128x256,stages=4,cluster=2x1,...".
std::string toString(const Schedule &schedule);

/// Values for some of a schedule's fields.
struct ScheduleRequest {
  std::optional<int> rows, columns, stages, clusterRows, clusterColumns, splitK,
      pair, swap, group, prefetch, expand, pingpong, offload, lead, fold,
      resident, lookup;
};

/// Reads what `toString` writes, with any fields left out.
llvm::Expected<ScheduleRequest> parseScheduleRequest(llvm::StringRef text);
/// Fields that are left out keep their defaults.
llvm::Expected<Schedule> parseSchedule(llvm::StringRef text);

} // namespace scalemm

#endif // SCALEMM_COMPILER_SCHEDULE_SCHEDULE_H
