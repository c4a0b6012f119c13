#include "compiler/schedule/Plan.h"

#include "compiler/problem/Error.h"
#include "compiler/schedule/Hardware.h"
#include "compiler/schedule/Workspace.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <numeric>

using llvm::SmallVector;

namespace scalemm {

using namespace hardware;

namespace {

/// Registers for addresses, counters and values on their way out.
constexpr int workingRegisters = 32;
constexpr int leastStagingBytes = 2048;

int registersAtEntry(int threads) {
  return std::min<int>(maxRegisters,
                       llvm::alignDown(registersPerSm / threads, registerStep));
}

Side makeSide(const Plan &plan, Placement placement, bool alongRows) {
  const Schedule &schedule = plan.schedule;
  Side side;
  if (alongRows != schedule.swap) {
    side.operand = plan.problem.a;
    side.site = placement.a;
    side.data = Argument::A;
    side.scale = Argument::AScale;
    side.globalScale = Argument::AGlobalScale;
    side.extent = {.mDivisor = 1};
  } else {
    side.operand = plan.problem.b;
    side.site = placement.b;
    side.data = Argument::B;
    side.scale = Argument::BScale;
    side.globalScale = Argument::BGlobalScale;
    side.extent = {.fixed = plan.problem.n};
  }
  side.block = scaleBlock(side.operand.scaling);
  side.route =
      plan.decodes || side.mnMajor() ? Route::Converted : Route::Direct;
  // Only wgmma's rows can come from registers.
  if (plan.decodes && alongRows && !side.mnMajor() &&
      !hasTensorMemory(plan.arch))
    side.route = Route::Registers;
  if (schedule.expand && !alongRows)
    side.route = Route::Expanded;
  int ctasPerMma = schedule.pair ? 2 : 1;
  side.tile = alongRows ? schedule.rows : schedule.columns;
  side.held = alongRows ? side.tile : side.tile / ctasPerMma;
  side.sharers =
      alongRows ? schedule.clusterColumns : schedule.clusterRows / ctasPerMma;
  // An MMA that K ends inside would read the swizzled layout's padding, which
  // may hold NaN. Gathering replaces it.
  int mmaK = plan.blockK / (operandRowBytes / mmaRowBytes);
  side.gathered = side.site == Site::Native &&
                  (side.operand.scaleLayout == ScaleLayout::Plain ||
                   plan.problem.k % mmaK != 0);
  // Both CTAs of a pair need all columns' scales.
  int needing = alongRows ? schedule.clusterColumns : schedule.clusterRows;
  side.scaleSharers =
      !side.gathered && (needing == 2 || needing == 4) ? needing : 1;
  return side;
}

/// ptxas checks each instruction against the registers at entry, before any
/// have been traded.
bool isMmaTooWide(const Plan &plan) {
  return !hasTensorMemory(plan.arch) &&
         plan.partColumns / 2 + workingRegisters >
             registersAtEntry(plan.threads());
}

void arrangeWarps(Plan &plan) {
  const Schedule &schedule = plan.schedule;
  plan.partRows = schedule.rows;
  plan.partColumns = schedule.columns;
  if (hasTensorMemory(plan.arch)) {
    plan.warpRows = warpgroupWarps;
    plan.warpColumns = schedule.columns >= 64 ? 2 : 1;
    return;
  }
  // Beside few columns, decoding is the whole job, and needs all the warps it
  // can get to hide its latencies.
  if (schedule.rows == 256 &&
      !(plan.rows.route == Route::Registers && schedule.columns <= 16))
    plan.partRows = 128;
  plan.warpRows = plan.partRows / stripRows;
  plan.warpColumns = 1;
  // Halves share one partial sum, which leaves room for a wider total.
  if ((plan.promotes && plan.spareRegisters() < workingRegisters) ||
      (plan.converts() && isMmaTooWide(plan)))
    plan.partColumns /= 2;
}

Plan outline(const Problem &problem, Arch arch, Placement placement,
             const Schedule &schedule) {
  Plan plan;
  plan.problem = problem;
  plan.arch = arch;
  plan.schedule = schedule;
  int bits =
      std::max(elementBits(problem.a.element), elementBits(problem.b.element));
  plan.decodes = placement.decodes();
  plan.blockK = operandRowBytes * 8 / (plan.decodes ? 8 : bits);
  plan.kBlocks = llvm::divideCeil(problem.k, plan.blockK);
  plan.promotes =
      placement.a == Site::Promote || placement.b == Site::Promote ||
      (!hasTensorMemory(arch) && !problem.fastAccum && !plan.decodes);
  plan.rows = makeSide(plan, placement, true);
  plan.columns = makeSide(plan, placement, false);
  arrangeWarps(plan);
  return plan;
}

llvm::Error checkTile(const Schedule &schedule, Arch arch, bool native) {
  bool blackwell = hasTensorMemory(arch);
  if (blackwell
          ? schedule.rows != tensorMemoryLanes
          : schedule.rows % 64 || schedule.rows < 64 || schedule.rows > 256)
    return makeError("the tile has {0} rows, but {1} takes {2}", schedule.rows,
                     toString(arch),
                     blackwell ? "128 (pair=1 makes 256 of two CTAs)"
                               : "64, 128, 192 or 256");
  int step = native ? 64 : !blackwell ? 8 : schedule.columns > 32 ? 32 : 16;
  if (schedule.columns % step || schedule.columns < step ||
      schedule.columns > mmaColumns)
    return makeError("the tile has {0} columns, but needs a multiple of {1} up "
                     "to {2}",
                     schedule.columns, step, mmaColumns);
  return llvm::Error::success();
}

llvm::Error checkCluster(const Schedule &schedule, Arch arch) {
  int64_t size = 1;
  for (int extent :
       {schedule.clusterRows, schedule.clusterColumns, schedule.splitK})
    size *= std::clamp(extent, 0, 1024);
  if (size < 1 || size > maxClusterSize(arch))
    return makeError("cluster={0}x{1} with split={2} makes {3} CTAs, but {4} "
                     "takes 1 to {5}",
                     schedule.clusterRows, schedule.clusterColumns,
                     schedule.splitK, size, toString(arch),
                     maxClusterSize(arch));
  if (schedule.pair && (!hasTensorMemory(arch) || schedule.clusterRows % 2))
    return makeError("pair=1 needs sm_100a or sm_103a and an even number of "
                     "cluster rows, but has {0} and {1}",
                     toString(arch), schedule.clusterRows);
  return llvm::Error::success();
}

llvm::Error checkExpansion(const Problem &problem, Arch arch,
                           Placement placement, const Schedule &schedule) {
  if (!canExpand(problem, arch, placement))
    return makeError("expand=1 needs sm_90a, K-major operands, mx or nv scales "
                     "and none that are promoted; use expand=0");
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

llvm::Error checkGeometry(const Plan &plan) {
  const Schedule &schedule = plan.schedule;
  for (const Side *side : {&plan.rows, &plan.columns}) {
    int lines = side->mnMajor() ? plan.stageRowBytes(*side) : side->held;
    if (lines % (side->sharers * swizzleRows))
      return makeError("{0} CTAs cannot share {1} rows of {2}: each must copy "
                       "a multiple of {3}",
                       side->sharers, lines, toString(side->data), swizzleRows);
    if (side->mnMajor() && side->held % 16)
      return makeError("the tile takes {0} rows of {1}, but an MN-major "
                       "operand is copied in multiples of 16",
                       side->held, toString(side->data));
  }
  if (schedule.pair && plan.converts())
    return makeError("pair=1 does not go with operands that are decoded or "
                     "transposed; use pair=0");
  if (schedule.splitK > plan.kBlocks)
    return makeError("split={0} is more than the {1} blocks of K",
                     schedule.splitK, plan.kBlocks);
  // A split's leader has another CTA's sum in flight beside its own.
  int inFlight = schedule.splitK > 1 ? schedule.rows * schedule.columns /
                                           (plan.mathWarps() * warpThreads)
                                     : 0;
  if (plan.partColumns % 8 || isMmaTooWide(plan) ||
      plan.spareRegisters() < workingRegisters + inFlight)
    return makeError("the accumulators of a {0}x{1} tile do not fit in "
                     "registers; use a smaller tile",
                     schedule.rows, schedule.columns);
  return llvm::Error::success();
}

void fitTensorMemory(Plan &plan) {
  SmallVector<Allocation> all;
  if (plan.native())
    all = {plan.tensorScaleBuffer(plan.rows),
           plan.tensorScaleBuffer(plan.columns)};
  int room = tensorMemoryColumns - layOut(all).total;
  plan.accumulatorSlots = std::min(
      plan.promotes ? 4 : 2, room / plan.accumulatorBuffer().slotStride());
  if (plan.accumulatorSlots == 1)
    plan.accumulatorOverlap =
        llvm::alignTo(2 * plan.schedule.columns - room, 32);
  all.push_back(plan.accumulatorBuffer());
  plan.tensorColumns = roundTensorColumns(layOut(all).total);
}

/// Gives each warp up to `bytes` in which to stage its output.
void stageOutput(Plan &plan, int bytes) {
  int size = byteSize(plan.problem.output);
  int warpWidth = plan.partColumns / plan.warpColumns;
  // The copy engine moves lines of 16 bytes.
  if (plan.problem.n * size % 16 ||
      (!plan.schedule.swap && warpWidth * size % 16))
    return;
  int whole =
      plan.schedule.rows * plan.schedule.columns * size / plan.mathWarps();
  // With two pieces or more, one is filled while another is copied.
  int widest = std::min(operandRowBytes, bytes / 2 / stripRows) / size;
  // More values than this at once would not fit in registers.
  widest = std::min(widest, 64);
  plan.storeColumns = std::gcd(warpWidth, widest);
  plan.stagingBytesPerWarp = std::min(bytes, whole);
}

int sharedTotal(const Plan &plan) {
  int stages = plan.schedule.stages;
  SmallVector<Allocation, 24> all = {barrierAllocation(stages),
                                     barrierAllocation(1)};
  for (const Side *side : {&plan.rows, &plan.columns}) {
    if (side->route == Route::Expanded) {
      all.push_back(plan.convertedBuffer(*side));
      continue;
    }
    all.push_back(plan.operandBuffer(*side));
    if (plan.native())
      all.push_back(plan.chunkBuffer(*side));
    if (side->site == Site::Operand)
      all.push_back(plan.scaleBytesBuffer(*side));
    if (side->route == Route::Converted)
      all.push_back(plan.convertedBuffer(*side));
  }
  if (plan.converts() || plan.schedule.expand)
    all.push_back(barrierAllocation(plan.convertedSlots()));
  auto promoted = plan.scaleVectors(Site::Promote);
  for (const VectorInput &vector : promoted)
    all.push_back(vector.allocation(stages));
  if (!promoted.empty() && !plan.scalesShareOperandChannel())
    all.push_back(barrierAllocation(stages));

  SmallVector<VectorInput> perTile = plan.scaleVectors(Site::Epilogue);
  llvm::append_range(perTile, plan.globalScaleVectors());
  for (const auto &vector :
       {plan.alphaVector(), plan.biasVector(), plan.resultScaleVector()})
    if (vector)
      perTile.push_back(*vector);
  for (const VectorInput &vector : perTile)
    all.push_back(vector.allocation(1));
  if (perTile.empty())
    all[1].slots = 0;

  if (plan.schedule.splitK > 1)
    all.append({plan.partialsBuffer(), barrierAllocation(1)});
  if (plan.storeColumns)
    all.push_back(plan.stagingBuffer());
  if (plan.accumulatorSlots)
    all.append({barrierAllocation(plan.accumulatorSlots), tensorMemoryAddress});
  return layOut(all).total;
}

/// Stages the output in as much of what is left as helps.
void fitSharedMemory(Plan &plan) {
  for (int bytes = 8192; bytes >= leastStagingBytes; bytes /= 2) {
    stageOutput(plan, bytes);
    plan.sharedBytes = sharedTotal(plan);
    if (plan.sharedBytes <= sharedBytes)
      return;
  }
}

} // namespace

llvm::Expected<Plan> Plan::make(const Problem &problem, Arch arch,
                                Placement placement, const Schedule &schedule) {
  if (llvm::Error error =
          checkTile(schedule, arch, placement.a == Site::Native))
    return error;
  if (llvm::Error error = checkCluster(schedule, arch))
    return error;
  for (auto [name, value, least, most] :
       {std::tuple{"stages", schedule.stages, 2, 32},
        {"group", schedule.group, 1, 64},
        {"prefetch", schedule.prefetch, 0, 64}})
    if (value < least || value > most)
      return makeError("{0} is {1}, but must be from {2} to {3}", name, value,
                       least, most);

  if (schedule.expand)
    if (llvm::Error error = checkExpansion(problem, arch, placement, schedule))
      return error;

  Plan plan = outline(problem, arch, placement, schedule);
  if (llvm::Error error = checkGeometry(plan))
    return error;
  if (hasTensorMemory(arch))
    fitTensorMemory(plan);
  fitSharedMemory(plan);
  if (plan.sharedBytes > hardware::sharedBytes)
    return makeError("it needs {0} bytes of shared memory, but a CTA has {1}; "
                     "use fewer stages or a smaller tile",
                     plan.sharedBytes, hardware::sharedBytes);
  return plan;
}

int Plan::maxStages(const Problem &problem, Arch arch, Placement placement,
                    const Schedule &schedule, int sharedLimit) {
  Schedule shallow = schedule;
  shallow.stages = 2;
  llvm::Expected<Plan> plan = make(problem, arch, placement, shallow);
  if (!plan) {
    llvm::consumeError(plan.takeError());
    return 0;
  }
  stageOutput(*plan, leastStagingBytes);
  int two = sharedTotal(*plan);
  plan->schedule.stages = 3;
  int perStage = sharedTotal(*plan) - two;
  return two > sharedLimit ? 0 : 2 + (sharedLimit - two) / perStage;
}

bool Plan::scalesShareOperandChannel() const { return !hasTensorMemory(arch); }

int Plan::threads() const {
  return (mathWarps() + warpgroupWarps * (1 + gathers() + converts())) *
         warpThreads;
}

int Plan::clusterSize() const {
  return schedule.clusterRows * schedule.clusterColumns * schedule.splitK;
}

int Plan::accumulatorRegisters() const {
  int held = schedule.rows * schedule.columns +
             (promotes ? partRows * partColumns : 0);
  // Decoded rows stay in registers for as long as their MMAs run.
  if (rows.route == Route::Registers)
    held += partRows * mmaBlockBytes() / 4;
  return held / (mathWarps() * warpThreads);
}

RegisterSplit Plan::registers() const {
  int atEntry = registersAtEntry(threads());
  if (atEntry == maxRegisters)
    return {atEntry, atEntry};
  int groups = threads() / warpThreads / warpgroupWarps;
  int mathGroups = mathWarps() / warpgroupWarps;
  auto leaving = [&](int helper) -> RegisterSplit {
    int rest = atEntry * groups - helper * (groups - mathGroups);
    int each = std::min(rest / mathGroups, maxRegisters);
    return {helper, int(llvm::alignDown(each, registerStep))};
  };
  // Helper roles can spill in the least, so they get it only when they must.
  RegisterSplit generous = leaving(gathers() || converts() ? 72 : 56);
  if (generous.math - accumulatorRegisters() >= workingRegisters + 16)
    return generous;
  if (converts())
    return leaving(56);
  return leaving(mathGroups == 3 ? 32 : 40);
}

int Plan::spareRegisters() const {
  return registers().math - accumulatorRegisters();
}

} // namespace scalemm
