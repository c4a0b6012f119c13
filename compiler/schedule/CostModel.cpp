#include "compiler/schedule/CostModel.h"

#include "compiler/problem/Hardware.h"
#include "compiler/schedule/Edges.h"
#include "compiler/schedule/GroupSizes.h"
#include "compiler/schedule/Parts.h"
#include "compiler/schedule/Workspace.h"
#include "llvm/Support/MathExtras.h"

#include <cmath>

using llvm::divideCeil;

namespace scalemm {
namespace {

/// With less for each, more SMs only take longer to start.
constexpr double leastBytesOfSm = 32 << 10;

const Machine &machineFor(const Plan &plan, Target target) {
  const Part &part = partOf(target.arch);
  if (&part != &h100)
    return part.machine;
  return isWide(plan.problem.a)                 ? hopperWeightOnly
         : plan.schedule.lookup                 ? hopperLookup
         : plan.problem.groups && !plan.decodes ? hopperGrouped
                                                : hopper;
}

int multiprocessorsOf(Target target) {
  return target.multiprocessors ? target.multiprocessors
                                : partOf(target.arch).multiprocessors;
}

/// A smooth maximum, for limits that overlap well but not wholly. It is
/// `combine` with a norm of 4, and much quicker.
double overlap(std::initializer_list<double> limits) {
  double sum = 0;
  for (double limit : limits)
    sum += limit * limit * limit * limit;
  return std::sqrt(std::sqrt(sum));
}

/// The same with a norm of 8, which is closer to the maximum.
double overlapClosely(std::array<double, 3> limits) {
  auto [x, y, z] = limits;
  return std::sqrt(overlap({x * x, y * y, z * z}));
}

double combine(std::initializer_list<double> limits, double norm) {
  double sum = 0;
  for (double limit : limits)
    sum += std::pow(limit, norm);
  return std::pow(sum, 1 / norm);
}

/// A cluster of more than two must fit in one GPC. Those hold about 16 SMs, and
/// some SMs belong to none.
int clustersAtOnce(int multiprocessors, int size, int resident) {
  if (size <= 2)
    return std::max(1, multiprocessors * resident / size);
  return std::max(1, multiprocessors * 10 / 11 * (16 * resident / size) / 16);
}

double promotionPerCell(const Plan &plan, const Machine &machine) {
  if (!plan.promotes)
    return 0;
  if (plan.columns.promotesEachRow())
    return machine.promote[plan.rows.promotesEachRow() ? 3 : 2] +
           (plan.readsScalesEarly() ? 0 : machine.lateScales);
  return machine.promote[plan.rows.site == Site::Promote ||
                         plan.columns.site == Site::Promote];
}

/// `side.extent.at(m)`, without its division.
int64_t lengthOf(const Side &side, int64_t m) {
  return side.extent.isConstant() ? side.extent.factor : m;
}

/// Of one group.
int64_t columnsOf(const Problem &problem) {
  return cutOf(problem) == Cut::N ? divideCeil(problem.n, problem.groups)
                                  : problem.n;
}

/// The most rows past the side's end that one CTA copies.
int64_t absentRows(const Plan &plan, const Side &side, int64_t m) {
  int64_t extent = lengthOf(side, m);
  if (extent < side.tile)
    return side.tile - extent;
  if (side.cut)
    return 0;
  int alignment = edgeAlignment(plan, side);
  const Schedule &s = plan.schedule;
  int span =
      side.tile * (&side == &plan.rows ? s.clusterRows : s.clusterColumns);
  int64_t inPlace = llvm::alignTo(extent, span) - extent;
  return std::min<int64_t>(
      inPlace, alignment ? llvm::alignTo(extent - side.tile, alignment) -
                               (extent - side.tile)
                         : side.tile);
}

/// 2 for each term of a 16-bit MMA, whose K block is twice as long in bytes.
double widening(const Plan &plan) {
  return double(plan.mmaBlockBytes()) * plan.columns.terms /
         hardware::operandRowBytes;
}

/// From shared memory, by a K block's MMAs.
double rowsRead(const Plan &plan) {
  const Schedule &s = plan.schedule;
  if (plan.target().tensorMemory)
    return plan.rows.held + plan.columns.held;
  // The rows that share a reading of the columns: a warp's, or a warpgroup's.
  int height = plan.target().warpMmas ? plan.partRows / plan.warpRows : 64;
  double rows =
      plan.rows.inRegisters() ? 0 : 1.0 * plan.warpColumns / plan.partColumns;
  return s.rows * s.columns * (1.0 / height + rows);
}

/// What decoding and transposing cost in a K block.
struct Conversion {
  /// For the converting role, and for the warp schedulers.
  double inRole = 0, issue = 0;

  Conversion(const Plan &plan, const Machine &machine) {
    for (const Side *side : {&plan.rows, &plan.columns}) {
      if (side->route == Route::Direct || side->skipsStage())
        continue;
      double weight = (plan.decodes ? 1 : 0) + (side->mnMajor() ? 0.4 : 0);
      weight *= side->terms * (isInteger(side->operand) ? machine.integers : 1);
      if (side->route == Route::LookedUp)
        weight = machine.lookingUp;
      else if (side->route == Route::Permuted)
        weight = machine.rearranging;
      else if (isWide(side->operand))
        weight *= machine.rearranging;
      else if (plan.decodesInOrder())
        weight *= machine.inOrder;
      double turns = divideCeil(side->held, 8 * hardware::warpgroupWarps);
      issue += weight * turns * machine.decodeIssue;
      if (!side->inRegisters())
        inRole += weight * turns * machine.decodeLatency;
    }
  }
};

/// What a K block takes inside the SM, once its operands are there: for a CTA
/// that is alone, and for one beside all that may be resident.
std::array<double, 2> computeTime(const Plan &plan, const Machine &machine) {
  const Schedule &s = plan.schedule;
  double cells = s.rows * s.columns;
  double mma = cells * machine.mmaPerCell * widening(plan);
  // Tensor memory's MMAs take as long for half of its lanes as for all.
  if (plan.target().tensorMemory)
    mma *= 1.0 * hardware::tensorMemoryLanes / s.rows;
  // Three MMAs then do the work of four.
  if (plan.target().longFp4 && plan.blockK > plan.rowBytes &&
      s.columns >= hardware::leastLongMmaColumns)
    mma *= 0.75;
  double promotion = cells * promotionPerCell(plan, machine);
  // Warpgroups take turns on the tensor core, each promoting while it waits.
  int groups = plan.mathWarps() / hardware::warpgroupWarps;
  int parts = s.rows / plan.partRows * (s.columns / plan.partColumns);
  double waiting = promotion / groups + parts * machine.turnaround;
  if (s.lookup)
    waiting += parts * machine.lookupTurnaround;
  if (plan.pairsBlocks)
    waiting *= machine.pairedTurnaround;
  // These keep an MMA in flight at all times.
  if (s.pingpong || (plan.rows.route == Route::Registers && !plan.promotes))
    waiting = 0;
  double turns = mma / groups +
                 combine({mma - mma / groups, waiting}, machine.turnOverlap);
  if (plan.target().tensorMemory)
    turns = combine({mma, promotion}, machine.turnOverlap);
  double read = rowsRead(plan) * machine.readPerRow;
  if (plan.columns.promotesEachRow())
    read += cells * machine.readScalePerCell;
  read += (plan.rows.held + plan.columns.held) * machine.writePerRow;
  Conversion conversion(plan, machine);
  if (plan.decodes)
    turns += machine.perDecodedBlock;
  if (s.clusterRows * s.clusterColumns > 1)
    turns += machine.perSharedBlock;
  if (plan.promotes)
    turns += machine.perRowPart * s.rows / plan.partRows / groups;
  double tensor = turns + promotion * machine.promotionDrag +
                  conversion.issue * machine.decodeDrag;
  double time =
      combine({tensor, read * widening(plan), conversion.inRole,
               conversion.issue, machine.leastPerBlock},
              plan.promotes ? machine.blockOverlap : machine.unpromotedOverlap);
  if (plan.columns.site == Site::Promote && plan.columns.block.rows > 1) {
    int extra =
        plan.scaleVector(plan.columns).count - s.columns / plan.partColumns;
    time += extra * machine.perColumnGranule;
  }
  // These scales take a round trip for each block.
  if (plan.gathers() && !plan.gathersAhead())
    time = overlap({time, machine.refill});
  // With so few stages, every delay of a copy reaches the tensor core.
  time *= 1 + machine.fewStages / ((s.stages - 1) * (s.stages - 1));
  if (s.resident == 1)
    return {time, time};
  double busy = overlap({mma, read * widening(plan), conversion.issue});
  return {time, overlap({time, busy * machine.crowding})};
}

/// What a tile's output costs: in all, and while the SM starts no MMA.
struct Epilogue {
  double whole, exposed;

  Epilogue(const Plan &plan, const Machine &machine, double mainLoop) {
    const Schedule &s = plan.schedule;
    double sums = s.rows * s.columns;
    double outputs = plan.output.rows * plan.output.columns;
    bool byColumn =
        (plan.columns.site == Site::Epilogue && plan.columns.block.rows == 1) ||
        (plan.problem.bias && !s.swap);
    double vectors = byColumn ? sums * machine.columnVectorPerOutput : 0;
    // L2 takes whole sectors of 32 bytes more quickly than parts of them.
    double narrow = plan.storeWidth * outputBits(plan.problem) / 8 < 32
                        ? outputs * machine.narrowStore
                        : 0;
    if (s.offload) {
      exposed = sums * machine.stagePerOutput + vectors;
      double flush = outputs / plan.storeWidth * machine.flushPerLine + narrow;
      whole = exposed + flush + machine.flushLatency;
      exposed += std::max(0.0, flush - mainLoop);
      return;
    }
    double pieces = outputs / plan.teamWarps() / plan.output.stripRows /
                    std::max(plan.storeColumns, 8);
    whole = sums * machine.storePerOutput + pieces * machine.storePerPiece +
            vectors + narrow;
    if (s.swap)
      whole += outputs * machine.transposedStore;
    if (s.splitK > 1)
      whole +=
          machine.splitFixed + sums * (s.splitK - 1) * machine.splitPerOutput;
    if (plan.chainsSums())
      whole += (s.splitK - 2) * machine.splitPerLink;
    exposed = whole;
    if (s.pingpong)
      exposed = std::max(0.0, whole * machine.teamEpilogue - mainLoop) / 2;
    // On SM100 the next tile's MMAs run during an epilogue.
    if (plan.target().tensorMemory && !plan.promotes)
      exposed = std::max(0.0, whole - mainLoop);
  }
};

double bytesMoved(const Plan &plan, int64_t m) {
  const Problem &problem = plan.problem;
  GroupSizes groups(problem, m);
  double rows = groups.rows, columns = columnsOf(problem);
  double ofD =
      rows * columns / (isGated(problem) ? 2 : 1) * outputBits(problem);
  double ofA = rows * elementBits(problem.a.element);
  double ofB = groups.active * columns * elementBits(problem.b.element);
  return (ofD + (ofA + ofB) * problem.k) / 8;
}

/// Each piece of A takes two more launches, and folds all of B again.
double foldTime(const Problem &problem, const Machine &machine, int64_t m) {
  double pieces = divideCeil(m, FoldLayout(problem).rowLimit);
  double elements = (m + pieces * problem.n) * problem.k;
  return pieces * machine.foldLaunch + elements * machine.foldPerElement;
}

} // namespace

CostModel::CostModel(const Plan &plan, Target target)
    : CostModel(plan, machineFor(plan, target), multiprocessorsOf(target)) {
  streamPerByte = partOf(target.arch).streamPerByte;
  leastShare = partOf(target.arch).leastShare;
}

CostModel::CostModel(const Plan &plan, const Machine &machine,
                     int multiprocessors)
    : plan(plan), machine(machine), multiprocessors(multiprocessors),
      concurrent(clustersAtOnce(multiprocessors, plan.clusterSize(),
                                plan.schedule.resident)),
      leastBlock(computeTime(plan, machine)),
      blocksPerTile(divideCeil(plan.kBlocks, plan.schedule.splitK)) {
  for (const Side *side : {&plan.rows, &plan.columns}) {
    double scales =
        plan.native() ? plan.nativeScaleBuffer(*side).slotBytes() : 0;
    scales /= hardware::operandRowBytes;
    int bytes = side->route == Route::Expanded ? plan.mmaBlockBytes()
                                               : plan.stageRowBytes(*side);
    double held = double(side->held) * bytes / hardware::operandRowBytes;
    received += held + scales;
    fetched += held / side->sharers + scales / side->scaleSharers;
    // Each row's scales are a request of their own, for a quarter of a row.
    if (side->gathered)
      fetched += side->tile / 4.0;
  }
  const Schedule &s = plan.schedule;
  int64_t rows = s.rows * s.clusterRows, columns = s.columns * s.clusterColumns;
  span = s.swap ? columns : rows;
  across = divideCeil(columnsOf(plan.problem), s.swap ? rows : columns);
  double cells = s.rows * s.columns;
  powerPerBlock =
      cells * (machine.powerPerCell * widening(plan) +
               promotionPerCell(plan, machine) * machine.powerPerPromotion) +
      rowsRead(plan) * widening(plan) * machine.powerPerRead +
      fetched * machine.powerPerRow;
}

int64_t CostModel::tiles(int64_t m) const {
  return GroupSizes(plan.problem, m).tiles(span) * across;
}

double CostModel::occupancy(int64_t m) const {
  const Schedule &s = plan.schedule;
  int64_t inside =
      GroupSizes(plan.problem, m).tiles(tileRows()) *
      divideCeil(columnsOf(plan.problem), s.swap ? s.rows : s.columns);
  // A cluster's CTAs that lie past an edge do not count.
  double waves = std::max(1.0, double(tiles(m)) / concurrent);
  return std::min(1.0, inside * s.splitK / waves / multiprocessors);
}

double CostModel::tensorTime(int64_t m) const {
  return double(GroupSizes(plan.problem, m).rows) * columnsOf(plan.problem) *
         plan.kBlocks * machine.mmaPerCell * widening(plan) / multiprocessors;
}

double CostModel::handicap(int64_t m) const {
  if (!leastShare)
    return 1;
  double bytes = bytesMoved(plan, m), share = occupancy(m);
  bool streams = bytes * machine.memoryPerByte > tensorTime(m) &&
                 bytes > leastBytesOfSm * multiprocessors;
  return streams && share < leastShare ? 1.5 + leastShare - share : 1;
}

/// `memoryLoad` is the share of the time for which device memory is busy.
double CostModel::blockTime(int64_t absent, double memoryLoad,
                            bool crowded) const {
  double copy = received * machine.receivePerRow +
                fetched * machine.fetchPerRow + absent * machine.absentRow;
  copy *= (1 + memoryLoad * machine.copyUnderLoad) * (1 + crowded);
  double refill = machine.refill * (1 + memoryLoad * machine.refillUnderLoad);
  if (plan.clusterSize() > plan.schedule.splitK)
    refill += machine.refillShared;
  return overlapClosely(
      {leastBlock[crowded], copy, refill / (plan.schedule.stages - 1)});
}

double CostModel::leastTime(int64_t m) const {
  double waves = divideCeil(tiles(m), concurrent);
  double busy = waves * blocksPerTile * leastBlock[0];
  if (plan.skipsStrips())
    busy /= 2;
  double memory = bytesMoved(plan, m) * machine.memoryPerByte;
  return (machine.launch + std::max(busy, memory) + busy * machine.unhidden) /
         1000;
}

double CostModel::time(int64_t m) const {
  const Schedule &s = plan.schedule;
  int64_t count = tiles(m);
  GroupSizes groups(plan.problem, m);
  double bytes = bytesMoved(plan, m);
  double memory = bytes * machine.memoryPerByte;
  double tensor = tensorTime(m);
  double floor = std::max(memory, tensor) + machine.launch;
  double slowdown = 1 + machine.throttle * tensor / floor;

  int64_t absent = 0, absentInCta = 0;
  for (const Side *side : {&plan.rows, &plan.columns}) {
    int64_t rows = absentRows(plan, *side, m);
    absent += rows;
    absentInCta += std::min<int64_t>(rows, side->held / side->sharers);
  }
  bool crowded = s.resident > 1 && count * plan.clusterSize() > multiprocessors;
  double tile = blockTime(absentInCta, memory / floor, crowded) * blocksPerTile;
  bool longRows =
      lengthOf(plan.rows, groups.each) > lengthOf(plan.columns, groups.each);
  const Side &longer = longRows ? plan.rows : plan.columns;
  const Side &shorter = longRows ? plan.columns : plan.rows;
  // The longer operand comes from L2 unless memory is the limit.
  if (double load = memory / std::max(memory, tensor); streamPerByte)
    tile =
        overlap({tile, load * load * longer.held * plan.stageRowBytes(longer) *
                           blocksPerTile * streamPerByte * (1 + crowded)});
  double idle = 0;
  if (plan.skipsStrips()) {
    constexpr int strip = hardware::warpgroupWarps * hardware::stripRows;
    idle = std::max(0.0, 1 - double(groups.tiles(strip)) * strip /
                                 (groups.tiles(span) * span));
    tile *= 1 - idle * std::min(machine.skipping, 1.0) / s.clusterRows;
  }
  Epilogue epilogue(plan, machine, tile);

  int64_t together = int64_t{shorter.tile} * longer.sharers;
  double readers = shorter.extent.isConstant()
                       ? divideCeil(shorter.extent.factor, together)
                       : double(groups.tiles(together)) / groups.active;
  double streaming =
      machine.rereading +
      machine.rereadingOften * std::max(0.0, 1 - 2 / readers) +
      (shorter.sharers > longer.sharers ? machine.sharingShorter : 0);
  streaming *= std::min(readers - 1, 1.0);

  double blocks =
      double(count) * s.clusterRows * s.clusterColumns * plan.kBlocks;
  double power =
      blocks * powerPerBlock * (1 - idle * std::min(machine.skipping, 1.0));
  power *= 1 + machine.heating * power / (power + machine.heatingTime);
  double shared = overlap({memory * (1 + streaming * machine.rereadingInCache),
                           blocks * fetched * machine.cachePerRow, power});

  // The last wave has the GPU's shared limits to itself, however few its tiles.
  int64_t fullWaves = (count - 1) / concurrent;
  double early = double(fullWaves * concurrent) / count;
  double earlyBusy = slowdown * fullWaves * (tile + epilogue.exposed);
  double lastBusy = slowdown * tile;
  double sms = std::min<double>(count, concurrent) * plan.clusterSize();
  double time = overlap({earlyBusy, shared * early}) +
                overlap({lastBusy, shared * (1 - early)}) +
                (earlyBusy + lastBusy) * machine.unhidden +
                memory * streaming * memory / floor +
                bytes * machine.memoryPerByteOfSm / sms;
  time += machine.launch + sms * machine.launchPerSm +
          received * machine.firstRow + absent * machine.firstAbsentRow +
          epilogue.whole * slowdown;
  if (s.splitK > 1)
    time += tile * machine.splitSkew;
  if (s.expand)
    time += machine.expandLaunch +
            double(lengthOf(plan.columns, m)) * plan.kBlocks *
                (plan.mmaBlockBytes() + plan.stageRowBytes(plan.columns)) *
                machine.expandPerByte;
  if (s.fold)
    time += foldTime(plan.problem, machine, m);
  if (plan.clusterSize() > s.splitK)
    time += machine.clusterLaunch;
  // Clusters fill some SMs twice before they reach the others.
  if (s.resident > 1 && s.splitK > 2 && !crowded)
    time += tile * machine.clumping * count * s.splitK / multiprocessors;
  if (plan.clusterSize() > 2)
    time += machine.wideClusterLaunch;
  time *=
      1 + std::max(0, s.clusterRows * s.clusterColumns - 2) * machine.perSharer;
  if (s.expand && plan.columns.sharers > 1)
    time *= 1 + machine.sharingExpanded * memory / floor;
  time *= handicap(m);
  // Ties go to multicasting the longer operand, which streams from memory, and
  // against prefetching, which no measurement has favoured.
  return (time + (longer.sharers == 1) + s.prefetch) / 1000;
}

int64_t plannedM(const Problem &problem) {
  return problem.expectedM ? problem.expectedM : 8192;
}

Estimate estimate(const Plan &plan, Target target) {
  const Part &part = partOf(target.arch);
  int count = multiprocessorsOf(target);
  CostModel model(plan, target);
  Estimate e;
  e.m = plannedM(plan.problem);
  e.time = model.time(e.m);
  e.multiprocessors = count;
  e.tiles = model.tiles(e.m);
  e.occupancy = model.occupancy(e.m);
  e.concurrent = model.concurrentClusters();
  // Packed FP4 runs at twice the FP8 rate.
  double operations = 2.0 * GroupSizes(plan.problem, e.m).rows *
                      columnsOf(plan.problem) * plan.problem.k *
                      plan.mmaBlockBytes() / plan.blockK;
  e.tensorFloor =
      operations / (part.teraflops * 1e6) * part.multiprocessors / count;
  e.memoryFloor = bytesMoved(plan, e.m) / (part.terabytes * 1e6);
  return e;
}

} // namespace scalemm
