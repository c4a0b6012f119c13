#include "compiler/schedule/CostModel.h"

#include "compiler/schedule/Hardware.h"
#include "llvm/Support/MathExtras.h"

#include <cmath>

using llvm::divideCeil;

namespace scalemm {
namespace {

/// Costs in nanoseconds. A "row" is the 128 bytes that one row of an operand
/// has in a K block, and a "cell" is one output's share of a K block.
struct Machine {
  // One SM, for one K block.
  double mmaPerCell;
  /// wgmma reads its rows once, and the columns again for every 64 of them.
  double readPerRow;
  double receivePerRow;
  double fetchPerRow;
  /// From a stage's release until it is full again.
  double refill;
  /// A warpgroup that issues its own MMAs waits for each, then promotes it.
  double turnaround;
  /// Per cell, for a promotion with: no scales, none that varies by column,
  /// some that do, and a product of scales for every cell.
  double promote[4];
  /// A tile that straddles blocks of 128 columns needs a scale for each piece.
  double perColumnGranule;

  /// One warp decoding 8 rows: its issue slots, and its time from end to end.
  double decodeIssue;
  double decodeLatency;
  /// The share of its issue slots by which decoding holds up the MMAs.
  double decodeDrag;

  // One SM, for one tile.
  double storePerOutput;
  double storePerPiece;
  double transposedStore;
  double splitFixed;
  double splitPerOutput;

  // The whole GPU.
  double memoryPerByte;
  double cachePerRow;
  /// Long kernels run at the power limit, where their time follows their
  /// energy.
  double powerPerCell;
  double powerPerRow;
  double powerPerPromotion;
  double launch;
  double clusterLaunch;
  /// A cluster of more than two waits for room in one GPC.
  double wideClusterLaunch;
  /// CTAs that share operands stall together: the loss for each beyond two.
  double perSharer;
  /// The norm in which limits combine: 1 adds them, and more tends to the
  /// worst.
  double overlap;
};

/// Fitted to `scalemm bench` timings: docs/architecture.md has the method.
constexpr Machine hopper = {.mmaPerCell = 0.0152,
                            .readPerRow = 0.725,
                            .receivePerRow = 0.253,
                            .fetchPerRow = 0.344,
                            .refill = 918,
                            .turnaround = 92.5,
                            .promote = {0.00306, 0.00387, 0.0224, 0.0234},
                            .perColumnGranule = 5.92,
                            .decodeIssue = 65.5,
                            .decodeLatency = 170,
                            .decodeDrag = 0.442,
                            .storePerOutput = 0.0276,
                            .storePerPiece = 71.7,
                            .transposedStore = 0.0343,
                            .splitFixed = 430,
                            .splitPerOutput = 0.0265,
                            .memoryPerByte = 0.000327,
                            .cachePerRow = 0.00828,
                            .powerPerCell = 6.66e-05,
                            .powerPerRow = 0.000843,
                            .powerPerPromotion = 0.005,
                            .launch = 1990,
                            .clusterLaunch = 145,
                            .wideClusterLaunch = 185,
                            .perSharer = 0.00859,
                            .overlap = 2.85};

/// Hopper's, with Blackwell's published rates. Nothing here is measured.
constexpr Machine blackwell = [] {
  Machine machine = hopper;
  machine.mmaPerCell /= 2;
  machine.powerPerCell /= 2.2;
  for (double *perRow : {&machine.receivePerRow, &machine.fetchPerRow,
                         &machine.cachePerRow, &machine.powerPerRow})
    *perRow /= 2;
  machine.memoryPerByte = 1 / 7000.0;
  machine.turnaround = machine.readPerRow = 0;
  // Wide clusters leave SMs idle for certain, and gain an unknown amount.
  machine.perSharer = 0.05;
  return machine;
}();

/// A GPU's data sheet: dense FP8 operations and memory traffic per second.
struct Part {
  const Machine &machine;
  int multiprocessors;
  double teraflops, terabytes;
};
constexpr Part h100 = {hopper, 132, 1979, 3.35};
constexpr Part b200 = {blackwell, 148, 4500, 8};

double combine(std::initializer_list<double> limits, double norm) {
  double sum = 0;
  for (double limit : limits)
    sum += std::pow(limit, norm);
  return std::pow(sum, 1 / norm);
}

/// A cluster of more than two must fit in one GPC. Those hold about 16 SMs, and
/// some SMs belong to none.
int concurrentClusters(int multiprocessors, int size) {
  if (size <= 2)
    return std::max(1, multiprocessors / size);
  return std::max(1, multiprocessors * 10 / 11 * (16 / size) / 16);
}

double promotionPerCell(const Plan &plan, const Machine &machine) {
  if (!plan.promotes)
    return 0;
  auto varies = [](const Side &side) {
    return side.site == Site::Promote && side.block.rows == 1;
  };
  if (varies(plan.columns))
    return machine.promote[varies(plan.rows) ? 3 : 2];
  return machine.promote[plan.rows.site == Site::Promote ||
                         plan.columns.site == Site::Promote];
}

/// Rows that a CTA receives in a K block, and those that it asks L2 for.
struct Traffic {
  double received = 0, fetched = 0;

  explicit Traffic(const Plan &plan) {
    for (const Side *side : {&plan.rows, &plan.columns}) {
      double scales = plan.native() ? plan.chunkBuffer(*side).size : 0;
      scales /= hardware::operandRowBytes;
      int bytes = side->route == Route::Expanded ? plan.mmaBlockBytes()
                                                 : plan.stageRowBytes(*side);
      double held = double(side->held) * bytes / hardware::operandRowBytes;
      received += held + scales;
      fetched += held / side->sharers + scales / side->scaleSharers;
    }
  }
};

/// 2 for an MMA on bf16, whose K block is twice as long in bytes.
double widening(const Plan &plan) {
  return double(plan.mmaBlockBytes()) / hardware::operandRowBytes;
}

/// What decoding and transposing cost in a K block.
struct Conversion {
  /// For the converting role, and for the warp schedulers.
  double inRole = 0, issue = 0;

  Conversion(const Plan &plan, const Machine &machine) {
    for (const Side *side : {&plan.rows, &plan.columns}) {
      if (side->route == Route::Direct || side->route == Route::Expanded)
        continue;
      double weight = (plan.decodes ? 1 : 0) + (side->mnMajor() ? 0.4 : 0);
      double turns = divideCeil(side->held, 8 * hardware::warpgroupWarps);
      issue += weight * turns * machine.decodeIssue;
      if (side->route == Route::Converted)
        inRole += weight * turns * machine.decodeLatency;
    }
  }
};

double blockTime(const Plan &plan, const Machine &machine) {
  const Schedule &s = plan.schedule;
  double cells = s.rows * s.columns;
  double mma = cells * machine.mmaPerCell * widening(plan);
  double promotion = cells * promotionPerCell(plan, machine);
  // Warpgroups take turns on the tensor core, each promoting while it waits.
  int groups = plan.mathWarps() / hardware::warpgroupWarps;
  int parts = s.rows / plan.partRows * (s.columns / plan.partColumns);
  double turn = hardware::hasTensorMemory(plan.arch)
                    ? promotion
                    : (mma + promotion) / groups + parts * machine.turnaround;
  double read = s.rows *
                (s.columns / 64.0 + 1.0 * s.columns / plan.partColumns) *
                machine.readPerRow;
  if (plan.rows.route == Route::Registers)
    read = s.rows * s.columns / 64.0 * machine.readPerRow;
  Conversion conversion(plan, machine);
  Traffic traffic(plan);
  double copy = traffic.received * machine.receivePerRow +
                traffic.fetched * machine.fetchPerRow;
  double time =
      combine({mma + conversion.issue * machine.decodeDrag, turn,
               read * widening(plan), copy, machine.refill / (s.stages - 1),
               conversion.inRole, conversion.issue},
              machine.overlap);
  if (plan.columns.site == Site::Promote && plan.columns.block.rows > 1) {
    int extra =
        plan.scaleVector(plan.columns).count - s.columns / plan.partColumns;
    time += extra * machine.perColumnGranule;
  }
  return time;
}

double epilogueTime(const Plan &plan, const Machine &machine) {
  const Schedule &s = plan.schedule;
  double outputs = s.rows * s.columns;
  double pieces = outputs / plan.mathWarps() / hardware::stripRows /
                  std::max(plan.storeColumns, 8);
  double time =
      outputs * machine.storePerOutput + pieces * machine.storePerPiece;
  if (s.swap)
    time += outputs * machine.transposedStore;
  if (s.splitK > 1)
    time +=
        machine.splitFixed + outputs * (s.splitK - 1) * machine.splitPerOutput;
  return time;
}

double bytesMoved(const Plan &plan, int64_t m) {
  double bytes = double(m) * plan.problem.n * byteSize(plan.problem.output);
  for (const Side *side : {&plan.rows, &plan.columns})
    bytes += double(side->extent.at(m)) * plan.problem.k *
             elementBits(side->operand.element) / 8;
  return bytes;
}

Estimate estimateOn(const Plan &plan, const Machine &machine,
                    int multiprocessors) {
  const Schedule &s = plan.schedule;
  Estimate e;
  e.m = plannedM(plan.problem);
  e.multiprocessors = multiprocessors;
  e.tiles =
      divideCeil(plan.rows.extent.at(e.m), s.rows * s.clusterRows) *
      divideCeil(plan.columns.extent.at(e.m), s.columns * s.clusterColumns);
  e.concurrent = concurrentClusters(multiprocessors, plan.clusterSize());

  double tile = blockTime(plan, machine) * divideCeil(plan.kBlocks, s.splitK);
  double epilogue = epilogueTime(plan, machine);
  // On SM100 the next tile's MMAs run during an epilogue.
  bool hidden = hardware::hasTensorMemory(plan.arch) && !plan.promotes;
  double waves = divideCeil(e.tiles, e.concurrent);
  double busy = tile + (waves - 1) * (hidden ? std::max(tile, epilogue)
                                             : tile + epilogue);

  double blocks =
      double(e.tiles) * s.clusterRows * s.clusterColumns * plan.kBlocks;
  double fetched = blocks * Traffic(plan).fetched;
  double perCell = machine.powerPerCell * widening(plan) +
                   promotionPerCell(plan, machine) * machine.powerPerPromotion;
  double power =
      blocks * s.rows * s.columns * perCell + fetched * machine.powerPerRow;
  double memory = bytesMoved(plan, e.m) * machine.memoryPerByte;
  double time = machine.launch + epilogue +
                combine({busy, memory, fetched * machine.cachePerRow, power},
                        machine.overlap);
  if (s.expand)
    time += machine.launch +
            double(plan.columns.extent.at(e.m)) * plan.kBlocks *
                (plan.mmaBlockBytes() + plan.stageRowBytes(plan.columns)) *
                machine.memoryPerByte;
  if (plan.clusterSize() > s.splitK)
    time += machine.clusterLaunch;
  if (plan.clusterSize() > 2)
    time += machine.wideClusterLaunch;
  time *=
      1 + std::max(0, s.clusterRows * s.clusterColumns - 2) * machine.perSharer;
  // Ties go to multicasting the longer operand, which streams from memory, and
  // against prefetching, which no measurement has favoured.
  bool longRows = plan.rows.extent.at(e.m) > plan.columns.extent.at(e.m);
  bool shared = (longRows ? plan.rows : plan.columns).sharers > 1;
  e.time = (time + !shared + s.prefetch) / 1000;
  return e;
}

} // namespace

int64_t plannedM(const Problem &problem) {
  return problem.expectedM ? problem.expectedM : 8192;
}

Estimate estimate(const Plan &plan, Target target) {
  const Part &part = target.arch == Arch::Sm90a ? h100 : b200;
  int count =
      target.multiprocessors ? target.multiprocessors : part.multiprocessors;
  Estimate e = estimateOn(plan, part.machine, count);
  // Packed FP4 runs at twice the FP8 rate.
  double operations = 2.0 * e.m * plan.problem.n * plan.problem.k *
                      plan.mmaBlockBytes() / plan.blockK;
  e.tensorFloor =
      operations / (part.teraflops * 1e6) * part.multiprocessors / count;
  e.memoryFloor = bytesMoved(plan, e.m) / (part.terabytes * 1e6);
  return e;
}

} // namespace scalemm
