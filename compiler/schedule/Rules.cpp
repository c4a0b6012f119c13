#include "compiler/schedule/Rules.h"

#include "compiler/problem/Error.h"
#include "compiler/problem/Formats.h"
#include "compiler/problem/Hardware.h"
#include "compiler/problem/Targets.h"
#include "compiler/schedule/Workspace.h"
#include "llvm/Support/InterleavedRange.h"

#include <algorithm>

namespace scalemm {
namespace {

using namespace hardware;

llvm::Error checkTile(const Schedule &schedule, Arch arch) {
  const Capabilities &target = capabilitiesOf(arch);
  if (llvm::ArrayRef<int> rows = tileRowsOf(arch);
      !llvm::is_contained(rows, schedule.rows))
    return makeError("the tile has {0} rows, but {1} takes {2}{3}{4}{5}",
                     schedule.rows, toString(arch),
                     llvm::interleaved(rows.drop_back()).str(),
                     rows.size() > 1 ? " or " : "", rows.back(),
                     target.ctaPairs ? " (pair=1 makes 256 of two CTAs)" : "");
  int step = columnStepOf(arch);
  if (schedule.columns % step || schedule.columns < step ||
      schedule.columns > mmaColumns)
    return makeError("the tile has {0} columns, but needs a multiple of {1} up "
                     "to {2}",
                     schedule.columns, step, mmaColumns);
  return llvm::Error::success();
}

llvm::Error checkCluster(const Schedule &schedule, Arch arch) {
  const Capabilities &target = capabilitiesOf(arch);
  int64_t size = 1;
  for (int extent :
       {schedule.clusterRows, schedule.clusterColumns, schedule.splitK})
    size *= std::clamp(extent, 0, 1024);
  if (size < 1 || size > target.maxClusterSize)
    return makeError("cluster={0}x{1} with split={2} makes {3} CTAs, but {4} "
                     "takes 1 to {5}",
                     schedule.clusterRows, schedule.clusterColumns,
                     schedule.splitK, size, toString(arch),
                     target.maxClusterSize);
  if (size > schedule.splitK && !target.multicast)
    return makeError("cluster={0}x{1} shares operands by multicast, which {2} "
                     "lacks; use cluster=1x1",
                     schedule.clusterRows, schedule.clusterColumns,
                     toString(arch));
  if (schedule.pair && (!target.ctaPairs || schedule.clusterRows % 2))
    return makeError("pair=1 needs sm_100a or sm_103a and an even number of "
                     "cluster rows, but has {0} and {1}",
                     toString(arch), schedule.clusterRows);
  return llvm::Error::success();
}

llvm::Error checkExpansion(const Problem &problem, Arch arch,
                           Placement placement, const Schedule &schedule) {
  if (!canExpand(problem, arch, placement))
    return makeError(
        "expand=1 needs sm_90a or sm_120f, K-major operands, mx or nv scales "
        "and none that are promoted, and no groups or 16-bit or int4 "
        "operand, but an FP8 B may be MN-major; use expand=0");
  if (problem.b.order == Order::MNMajor && (schedule.swap || problem.n % 4))
    return makeError("swap is {0} and N is {1}, but expand=1 takes an MN-major "
                     "B only with swap=0 and a multiple of 4; use expand=0",
                     int(schedule.swap), problem.n);
  // The expanding warps borrow the columns' slots.
  constexpr int leastColumns = 96, mostRows = 192;
  if (schedule.columns < leastColumns || schedule.rows > mostRows)
    return makeError("the tile is {0}x{1}, but expand=1 takes at most {2} rows "
                     "and at least {3} columns",
                     schedule.rows, schedule.columns, mostRows, leastColumns);
  if (!expandedRowLimit(problem))
    return makeError("K is {0}, which leaves a workspace no room for a tile; "
                     "use expand=0",
                     problem.k);
  if (!schedule.swap && problem.n > expandedRowLimit(problem))
    return makeError("B has {0} rows, but a workspace holds {1}; use swap=1, "
                     "which expands A in pieces",
                     problem.n, expandedRowLimit(problem));
  return llvm::Error::success();
}

llvm::Error checkFold(const Problem &problem, Arch arch,
                      const Schedule &schedule) {
  if (!canFold(problem, arch) || schedule.expand)
    return makeError(
        "fold=1 needs sm_90a, two K-major mxfp4 operands, a fixed K, no groups "
        "and expand=0; use fold=0");
  if (!FoldLayout(problem).rowLimit)
    return makeError(
        "B is {0}x{1}, which as FP8 leaves a workspace no room for "
        "a tile of A; use fold=0",
        problem.n, problem.k);
  return llvm::Error::success();
}

bool canLookUp(const Problem &problem, Arch arch) {
  const Operand &a = problem.a, &b = problem.b;
  return capabilitiesOf(arch).registerOperand && elementBits(a.element) == 8 &&
         !hasNarrowScales(a) && b.element == Element::E2M1 &&
         b.scaling == Scaling::MX && a.order == Order::KMajor &&
         b.order == Order::KMajor;
}

} // namespace

llvm::ArrayRef<int> tileRowsOf(Arch arch) {
  static constexpr int ofWarpgroups[] = {64, 128, 192, 256},
                       ofWarps[] = {64, 128, 256},
                       ofLanes[] = {tensorMemoryLanes / 2, tensorMemoryLanes};
  if (capabilitiesOf(arch).tensorMemory)
    return ofLanes;
  if (capabilitiesOf(arch).warpMmas)
    return ofWarps;
  return ofWarpgroups;
}

int columnStepOf(Arch arch) {
  return capabilitiesOf(arch).tensorMemory ? 16 : 8;
}

bool mayLookUp(const Problem &problem, Arch arch) {
  return canLookUp(problem, arch) && problem.output != DataType::F32 &&
         !problem.quantizedOutput;
}

int termsOf(const Problem &problem) {
  const Operand &a = problem.a, &b = problem.b;
  if (a.element == Element::F16 && b.scaling == Scaling::MX)
    return 2;
  int64_t group = scaleBlock(b.scaling).k;
  if (!isInteger(b) || isWide(a) || group % 128 == 0)
    return 1;
  return b.scaleType == DataType::F32 ? 3 : 2;
}

std::optional<bool> requiredSwap(const Problem &problem) {
  if (isWide(problem.a) || termsOf(problem) > 1)
    return isWide(problem.a);
  // A block of D must be in one warp.
  if (problem.quantizedOutput)
    return false;
  return std::nullopt;
}

llvm::Error checkSchedule(const Problem &problem, Arch arch,
                          Placement placement, const Schedule &schedule) {
  if (llvm::Error error = checkTile(schedule, arch))
    return error;
  if (llvm::Error error = checkCluster(schedule, arch))
    return error;
  for (auto [name, value, least, most] :
       {std::tuple{"stages", schedule.stages, 2, 32},
        {"group", schedule.group, 1, 64},
        {"prefetch", schedule.prefetch, 0, 64},
        {"lead", schedule.lead, 0, 64},
        {"resident", schedule.resident, 1, 2}})
    if (value < least || value > most)
      return makeError("{0} is {1}, but must be from {2} to {3}", name, value,
                       least, most);

  bool tensorMemory = capabilitiesOf(arch).tensorMemory;
  if (tensorMemory && schedule.resident > 1)
    return makeError("resident is 2, but a kernel on {0} takes all of an SM's "
                     "tensor memory; use resident=1",
                     toString(arch));

  if (requiredSwap(problem) == !schedule.swap)
    return makeError(
        "{0} x {1}{2} needs {3} along the MMA's columns; use swap={4}",
        toString(problem.a), toString(problem.b),
        problem.quantizedOutput ? " with a quantised output" : "",
        schedule.swap ? "B" : "A", int(!schedule.swap));
  if (schedule.expand)
    if (llvm::Error error = checkExpansion(problem, arch, placement, schedule))
      return error;

  if (schedule.fold)
    if (llvm::Error error = checkFold(problem, arch, schedule))
      return error;

  if (schedule.lookup &&
      (!canLookUp(problem, arch) || !schedule.swap || schedule.expand))
    return makeError(
        "lookup=1 needs sm_90a or sm_120f, an FP8 A with f32 scales, an mxfp4 "
        "B, both K-major, swap=1 and expand=0; use lookup=0");

  // Last, since a search tells its first refusal, and starts with such tiles.
  bool native = placement.a == Site::Native;
  if (tensorMemory && schedule.rows < tensorMemoryLanes &&
      (native || schedule.pair))
    return makeError("the tile has {0} rows, but needs {1} with {2}",
                     schedule.rows, tensorMemoryLanes,
                     native ? "mx or nv scales on both sides" : "pair=1");
  return llvm::Error::success();
}

} // namespace scalemm
