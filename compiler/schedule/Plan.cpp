#include "compiler/schedule/Plan.h"

#include "compiler/problem/Error.h"
#include "compiler/problem/Hardware.h"
#include "compiler/problem/Kinds.h"
#include "compiler/schedule/Registers.h"
#include "compiler/schedule/Rules.h"
#include "compiler/schedule/Workspace.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <numeric>

using llvm::SmallVector;

namespace scalemm {

using namespace hardware;

namespace {

constexpr int leastStagingBytes = 1024;

/// The driver takes the same from each CTA on an SM.
int sharedLimitOf(const Plan &plan) {
  return (plan.target().sharedBytes + sharedReserve) / plan.schedule.resident -
         sharedReserve;
}

Route routeOf(const Plan &plan, const Side &side, bool alongRows) {
  bool registers = plan.target().registerOperand;
  if (isWide(side.operand) && side.terms == 1) {
    if (plan.rows.route != Route::Registers)
      return Route::Direct;
    // Rearranging few columns costs less than decoding the rows in order.
    int most = plan.schedule.rows > 128 ? 64 : 32;
    return plan.schedule.columns > most ? Route::Copied : Route::Permuted;
  }
  if (plan.schedule.lookup)
    return alongRows ? Route::LookedUp : Route::Permuted;
  if (plan.schedule.expand && !alongRows)
    return Route::Expanded;
  if (plan.decodes && alongRows && !side.mnMajor() && registers)
    return Route::Registers;
  bool readable = !side.mnMajor() || (plan.target().mnMajor &&
                                      elementBits(side.operand.element) == 8 &&
                                      side.held % mmaRowBytes == 0);
  return plan.decodes || !readable ? Route::Converted : Route::Direct;
}

/// Whether the chunks of swizzled scales serve a tile as they are stored. An
/// MMA must not read their padding, which may hold NaN.
bool copiesChunks(const Plan &plan, const Side &side) {
  if (side.operand.scaleLayout == ScaleLayout::Plain || side.pairs)
    return false;
  // The thread that issues MMAs can skip some, and start halfway into a chunk.
  if (plan.target().tensorMemory)
    return plan.problem.k % (plan.blockK * mmaRowBytes / operandRowBytes) ==
               0 &&
           side.tile % (chunk::rows / 2) == 0;
  return plan.problem.k % (side.block.k * chunk::scales) == 0 &&
         side.tile % chunk::rows == 0;
}

Side makeSide(const Plan &plan, Placement placement, bool alongRows) {
  const Schedule &schedule = plan.schedule;
  Side side;
  if (alongRows != schedule.swap) {
    side.operand = plan.problem.a;
    side.site = placement.a;
    side.data = Argument::A;
    side.scale = Argument::AScale;
    side.extent = Extent::of(Size::M);
  } else {
    side.operand = plan.problem.b;
    side.site = placement.b;
    side.data = Argument::B;
    side.scale = Argument::BScale;
    side.extent = {plan.problem.n};
  }
  Cut cut = cutOf(plan.problem);
  side.cut = cut == (side.data == Argument::A ? Cut::M : Cut::N);
  bool shifted = side.cut && !isStacked(plan.problem, side.data);
  side.block = scaleBlock(side.operand);
  // A group may start anywhere in a block of rows.
  if (shifted)
    side.block.rows = std::min<int64_t>(side.block.rows, 1);
  if (side.data == Argument::B && isGated(plan.problem))
    side.pairs = swizzleRows;
  side.terms = alongRows ? 1 : termsOf(plan.problem);

  int ctasPerMma = schedule.pair ? 2 : 1;
  side.tile = alongRows ? schedule.rows : schedule.columns;
  side.held = alongRows ? side.tile : side.tile / ctasPerMma;
  side.route = routeOf(plan, side, alongRows);
  side.sharers =
      alongRows ? schedule.clusterColumns : schedule.clusterRows / ctasPerMma;
  side.gathered =
      side.site == Site::Native && (shifted || !copiesChunks(plan, side));
  // Both CTAs of a pair need all columns' scales.
  int needing = alongRows ? schedule.clusterColumns : schedule.clusterRows;
  side.scaleSharers =
      !side.gathered && (needing == 2 || needing == 4) ? needing : 1;
  return side;
}

/// The columns of D that share a scale, or 1.
int outputBlock(const Problem &problem) {
  return problem.quantizedOutput ? scaleBlock(*problem.quantizedOutput).k : 1;
}

/// Gives each warp one strip of each part.
void stackWarps(Plan &plan) {
  const Schedule &schedule = plan.schedule;
  // Beside few columns, decoding is the whole job, and needs all the warps it
  // can get to hide its latencies.
  int few = schedule.lookup ? 48 : 16;
  if (schedule.rows == 256 &&
      !(plan.rows.inRegisters() && schedule.columns <= few))
    plan.partRows = 128;
  if (schedule.pingpong)
    plan.partRows = warpgroupWarps * stripRows;
  plan.warpRows = plan.partRows / stripRows;
  plan.warpColumns = 1;
}

/// The squarer a warp's share, the less it loads for each of its own MMAs.
void arrangeLoadingWarps(Plan &plan) {
  constexpr int warps = 2 * warpgroupWarps;
  int unit =
      std::max(8, outputBlock(plan.problem)) * (plan.columns.pairs ? 2 : 1);
  bool wide = plan.partColumns >= 64 && plan.partColumns % (2 * unit) == 0;
  plan.warpColumns = wide ? 2 : 1;
  plan.warpRows = std::min(warps / plan.warpColumns, plan.partRows / stripRows);
}

void arrangeWarps(Plan &plan) {
  const Schedule &schedule = plan.schedule;
  plan.partRows = schedule.rows;
  plan.partColumns = schedule.columns;
  if (plan.target().tensorMemory) {
    plan.warpRows = warpgroupWarps;
    plan.warpColumns = schedule.columns >= 64 ? 2 : 1;
    return;
  }
  if (plan.target().warpMmas && !plan.rows.inRegisters())
    arrangeLoadingWarps(plan);
  else
    stackWarps(plan);
  // Halves share one partial sum, which leaves room for a wider total.
  if (!schedule.lookup && plan.warpColumns == 1 &&
      ((plan.promotes && plan.spareRegisters() < workingRegisters) ||
       (plan.converts() && isMmaTooWide(plan))))
    plan.partColumns /= 2;
}

/// With one part and few warpgroups, a promotion and the start of the next
/// block take longer than the others' MMAs, and the tensor core would idle.
bool shouldPairBlocks(Plan plan) {
  const Schedule &schedule = plan.schedule;
  if (plan.target().core != TensorCore::Wgmma || !plan.promotes ||
      plan.decodes || plan.converts() || plan.columns.promotesEachRow() ||
      schedule.rows > 128 || plan.partColumns < schedule.columns)
    return false;
  plan.pairsBlocks = true;
  return plan.spareRegisters() >= workingRegisters;
}

void shapeOutput(Plan &plan) {
  const Schedule &s = plan.schedule;
  OutputTile &output = plan.output;
  output = {s.rows, s.columns, plan.partRows,
            plan.partColumns / plan.warpColumns, stripRows};
  if (plan.rows.pairs) {
    output.rows /= 2;
    output.partRows /= 2;
    output.stripRows = std::min(stripRows, output.partRows / plan.warpRows);
  } else if (plan.columns.pairs) {
    output.columns /= 2;
    output.warpWidth = output.columns / plan.warpColumns;
    // Promotion pays for each change of scale along a thread's columns.
    if (plan.columns.block.rows > 1 && output.warpWidth % swizzleRows == 0)
      plan.columns.pairs = std::gcd<int>(output.warpWidth, plan.problem.n / 2);
  }
}

llvm::Error checkOutput(const Plan &plan) {
  int unit = std::max(8, outputBlock(plan.problem));
  if (plan.output.warpWidth % unit)
    return makeError("a warp has {0} columns of D, but needs a multiple of {1}",
                     plan.output.warpWidth, unit);
  for (const Side *side : {&plan.rows, &plan.columns})
    if (int slice = side->held / side->sharers;
        side->pairs && slice % (2 * side->pairs) && side->pairs % slice)
      return makeError("a CTA would copy {0} rows of a gated B, which come in "
                       "pairs of {1}; use a smaller cluster",
                       slice, side->pairs);
  return llvm::Error::success();
}

/// Where few whole stages fit, each would be refilled too late. Only a warp's
/// own loads take shorter rows, and a block's scales must still fill a word.
bool halvesBlocks(const Plan &plan, Placement placement) {
  constexpr int enoughStages = 4;
  const Operand &a = plan.problem.a, &b = plan.problem.b;
  int stage = (plan.schedule.rows + plan.schedule.columns) * operandRowBytes;
  int bits = placement.a == Site::Native ? 4 : 8;
  return plan.target().warpMmas && !plan.decodes && !plan.promotes &&
         elementBits(a.element) == bits && elementBits(b.element) == bits &&
         a.order == Order::KMajor && b.order == Order::KMajor &&
         enoughStages * stage > plan.target().sharedBytes;
}

Plan outline(const Problem &problem, Arch arch, Placement placement,
             const Schedule &schedule) {
  Plan plan;
  plan.problem = problem;
  KRange range = rangeOfK(problem);
  plan.problem.k = range.planned;
  int64_t step = std::min(range.least, KRange::step);
  plan.k = range.varies() ? Extent{step, Size::K, step} : Extent{problem.k};
  plan.arch = arch;
  plan.schedule = schedule;
  int bits = mmaBits(problem.a, problem.b);
  plan.decodes = placement.decodes() && !schedule.lookup;
  plan.decoded = problem.a.element == Element::F16 && termsOf(problem) == 1
                     ? Element::F16
                     : Element::BF16;
  plan.blockK = operandRowBytes * 8 / (plan.decodes ? 8 : bits);
  plan.promotes =
      placement.a == Site::Promote || placement.b == Site::Promote ||
      schedule.lookup ||
      (plan.target().shortFp8Sums && !problem.fastAccum && !plan.decodes);
  plan.rowBytes = operandRowBytes;
  if (halvesBlocks(plan, placement)) {
    plan.rowBytes /= 2;
    plan.blockK /= 2;
  }
  plan.kBlocks = llvm::divideCeil(range.planned, plan.blockK);
  plan.rows = makeSide(plan, placement, true);
  plan.columns = makeSide(plan, placement, false);
  arrangeWarps(plan);
  plan.pairsBlocks = shouldPairBlocks(plan);
  shapeOutput(plan);
  return plan;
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
  if (schedule.pingpong && (plan.target().core != TensorCore::Wgmma ||
                            plan.promotes || plan.decodes || plan.converts()))
    return makeError("pingpong=1 needs sm_90a, fast accumulation and K-major "
                     "FP8 operands with tensor or row scales; use pingpong=0");
  if (schedule.pingpong && cutOf(plan.problem) == Cut::K)
    return makeError("pingpong=1 needs tiles with equal K; use pingpong=0");
  if (schedule.pingpong + schedule.offload + (schedule.splitK > 1) > 1)
    return makeError("pingpong is {0}, offload {1} and split {2}, but at most "
                     "one of them can be in use",
                     int(schedule.pingpong), int(schedule.offload),
                     schedule.splitK);
  int blocks = llvm::divideCeil(rangeOfK(plan.problem).least, plan.blockK);
  if (schedule.splitK > blocks)
    return makeError("split={0} is more than the {1} blocks of K",
                     schedule.splitK, blocks);
  // A split's leader has another CTA's sum in flight beside its own.
  int inFlight =
      schedule.splitK > 1 && !plan.pairsBlocks
          ? schedule.rows * schedule.columns / (plan.mathWarps() * warpThreads)
          : 0;
  if (plan.partColumns % 8 || isMmaTooWide(plan) ||
      plan.spareRegisters() < workingRegisters + inFlight)
    return makeError("the accumulators of a {0}x{1} tile do not fit in "
                     "registers; use a smaller tile",
                     schedule.rows, schedule.columns);
  return checkOutput(plan);
}

void fitTensorMemory(Plan &plan) {
  SmallVector<Allocation> all;
  if (plan.native())
    all = {plan.tensorScaleBuffer(plan.rows),
           plan.tensorScaleBuffer(plan.columns)};
  int room = tensorMemoryColumns - layOut(all).total;
  plan.accumulatorSlots =
      std::min(plan.promotes ? 4 : 2, room / plan.schedule.columns);
  if (plan.accumulatorSlots == 1)
    plan.accumulatorOverlap =
        llvm::alignTo(2 * plan.schedule.columns - room, 32);
  all.push_back(plan.accumulatorBuffer());
  plan.tensorColumns = roundTensorColumns(layOut(all).total);
}

/// Gives each warp up to `bytes` in which to stage its output.
void stageOutput(Plan &plan, int bytes) {
  const OutputTile &output = plan.output;
  int size = outputBits(plan.problem) / 8;
  int line = !plan.schedule.swap     ? output.warpWidth
             : plan.schedule.offload ? output.partRows
                                     : output.stripRows;
  // The copy engine moves lines of 16 bytes, and a cut N starts anywhere.
  if (!size || outputColumns(plan.problem) * size % 16 || line * size % 16 ||
      cutOf(plan.problem) == Cut::N)
    return;
  int whole = output.rows * output.columns * size / plan.teamWarps();
  // With two pieces or more, one is filled while another is copied.
  int widest = std::min(operandRowBytes, bytes / 2 / stripRows) / size;
  if (plan.schedule.offload) {
    bytes = whole;
    widest = operandRowBytes / size;
  }
  // More values than this at once would not fit in registers.
  widest = std::max(std::min(widest, 64), outputBlock(plan.problem));
  plan.storeColumns = std::gcd(output.warpWidth, widest);
  plan.stagingBytesPerWarp =
      std::clamp(bytes, plan.storeColumns * output.stripRows * size, whole);
  plan.storeWidth = plan.storeColumns;
  if (plan.schedule.swap)
    plan.storeWidth =
        plan.schedule.offload ? std::gcd(line, operandRowBytes / size) : line;
}

int sharedTotal(const Plan &plan) {
  int stages = plan.schedule.stages;
  SmallVector<Allocation, 24> all = {barrierAllocation(stages)};
  bool promoted = false;
  SmallVector<VectorInput> perTile;
  for (const Side *side : {&plan.rows, &plan.columns}) {
    if (side->site == Site::Epilogue)
      perTile.push_back(plan.scaleVector(*side));
    if (side->site == Site::Promote) {
      promoted = true;
      all.push_back(plan.scaleVector(*side).buffer(stages));
    }
    if (side->skipsStage()) {
      all.push_back(plan.convertedBuffer(*side));
      continue;
    }
    all.push_back(plan.operandBuffer(*side));
    if (plan.native())
      all.push_back(plan.nativeScaleBuffer(*side));
    if (side->site == Site::Operand)
      all.push_back(plan.wordsBuffer(*side, byteSize(side->block.type)));
    if (side->operand.zeroPoints)
      all.push_back(plan.wordsBuffer(*side, 1));
    if (side->route == Route::Converted)
      all.push_back(plan.convertedBuffer(*side));
  }
  if (plan.converts() || plan.columns.skipsStage())
    all.push_back(barrierAllocation(plan.convertedSlots()));
  if ((promoted && !plan.scalesShareOperandChannel()) ||
      (plan.gathersAhead() && plan.target().tensorMemory))
    all.push_back(barrierAllocation(stages));

  for (const EpilogueInput &input : epilogueInputs)
    if (input.typeIn(plan.problem))
      perTile.push_back(plan.inputVector(input));
  for (const VectorInput &vector : perTile)
    all.push_back(vector.buffer(plan.teams()));
  if (!perTile.empty())
    all.push_back(barrierAllocation(plan.teams()));

  if (cutOf(plan.problem) != Cut::None)
    all.push_back(plan.groupTable());
  if (plan.schedule.splitK > 1)
    all.append({plan.partialsBuffer(), barrierAllocation(1)});
  if (plan.storeColumns)
    all.push_back(plan.stagingBuffer());
  if (plan.schedule.offload)
    all.push_back(barrierAllocation(1));
  if (plan.accumulatorSlots)
    all.append({barrierAllocation(plan.accumulatorSlots), tensorMemoryAddress});
  return layOut(all).total;
}

/// Stages the output in as much of what is left as helps.
void fitSharedMemory(Plan &plan) {
  for (int bytes = 8192; bytes >= leastStagingBytes; bytes /= 2) {
    stageOutput(plan, bytes);
    plan.sharedBytes = sharedTotal(plan);
    if (plan.sharedBytes <= sharedLimitOf(plan))
      return;
  }
}

} // namespace

llvm::Expected<Plan> Plan::make(const Problem &problem, Arch arch,
                                Placement placement, const Schedule &schedule) {
  if (llvm::Error error = checkSchedule(problem, arch, placement, schedule))
    return error;
  Plan plan = schedule.fold
                  ? outline(foldedProblem(problem), arch,
                            {Site::Epilogue, Site::Epilogue}, schedule)
                  : outline(problem, arch, placement, schedule);
  if (llvm::Error error = checkGeometry(plan))
    return error;
  if (plan.target().tensorMemory)
    fitTensorMemory(plan);
  fitSharedMemory(plan);
  if (schedule.offload && !plan.storeColumns)
    return makeError("offload=1 needs rows of D and of the tile that are "
                     "multiples of 16 bytes, of elements of a byte or more, "
                     "and an N that is not cut; use offload=0");
  if (plan.sharedBytes > sharedLimitOf(plan))
    return makeError("it needs {0} bytes of shared memory, but a CTA has {1}; "
                     "use fewer stages or a smaller tile",
                     plan.sharedBytes, sharedLimitOf(plan));
  return plan;
}

int Plan::maxStages(const Problem &problem, Arch arch, Placement placement,
                    const Schedule &schedule) {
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
  int sharedLimit = sharedLimitOf(*plan);
  return two > sharedLimit ? 0 : 2 + (sharedLimit - two) / perStage;
}

bool Plan::gathersAhead() const {
  // Past the end of a group's K, scales must be replaced by zeros.
  return gathers() && cutOf(problem) != Cut::K &&
         (!rows.gathered || hasWholeWords(rows, 1)) &&
         (!columns.gathered || hasWholeWords(columns, 1));
}

bool Plan::chainsSums() const {
  constexpr int mostBytes = 96 << 10;
  // Only a weight that is decoded takes long enough to repay the chain.
  return schedule.splitK > 2 && (isWide(problem.a) || schedule.lookup) &&
         (schedule.splitK - 1) * schedule.rows * schedule.columns * 4 >
             mostBytes;
}

bool Plan::skipsStrips() const {
  return rows.cut && problem.groups > 1 && promotes &&
         target().core == TensorCore::Wgmma && !decodes && !converts() &&
         !pairsBlocks;
}

bool Plan::scalesShareOperandChannel() const { return !target().tensorMemory; }

bool Plan::readsScalesEarly() const {
  // A scale for every column takes a quarter as many registers as columns.
  return !columns.promotesEachRow() ||
         (!decodes && partRows == rows.tile && partColumns == columns.tile &&
          spareRegisters() >= workingRegisters + partColumns / 4);
}

int Plan::epilogueWidth() const {
  return storeColumns
             ? storeColumns
             : std::max(output.warpWidth % 16 ? 8 : 16, outputBlock(problem));
}

int Plan::threads() const {
  return (mathWarps() + warpgroupWarps * (1 + gathers() + converts())) *
         warpThreads;
}

int Plan::clusterSize() const {
  return schedule.clusterRows * schedule.clusterColumns * schedule.splitK;
}

} // namespace scalemm
