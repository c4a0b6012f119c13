// The cost model's constants.

#ifndef SCALEMM_COMPILER_SCHEDULE_MACHINE_H
#define SCALEMM_COMPILER_SCHEDULE_MACHINE_H

#include <array>

namespace scalemm {

/// Costs in nanoseconds. A "row" is the 128 bytes that one row of an operand
/// has in a K block, and a "cell" is one output's share of a K block.
struct Machine {
  // One SM, for one K block.
  double mmaPerCell;
  /// wgmma reads its rows once, and the columns again for every 64 of them.
  double readPerRow;
  /// Promotion reads a scale for every column through the same port.
  double readScalePerCell;
  double receivePerRow;
  double fetchPerRow;
  /// From a stage's release until it is full again.
  double refill;
  /// How much longer that takes when device memory is saturated.
  double refillUnderLoad;
  /// However small the tile, a block takes this long to issue and hand over.
  double leastPerBlock;
  /// A warpgroup that issues its own MMAs waits for each, then promotes it.
  double turnaround;
  /// The share of that wait and promotion that pairing K blocks leaves.
  double pairedTurnaround;
  /// Per cell, for a promotion with: no scales, none that varies by column,
  /// some that do, and a product of scales for every cell.
  std::array<double, 4> promote;
  /// The same for scales of every column that are read after the MMAs.
  double lateScales;
  /// The share of a promotion by which its register reads hold up the MMAs.
  double promotionDrag;
  /// What the tensor core loses on each promoted part that has rows of its own.
  double perRowPart;
  /// A tile that straddles blocks of 128 columns needs a scale for each piece.
  double perColumnGranule;

  /// One warp decoding 8 rows: its issue slots, and its time from end to end.
  double decodeIssue;
  double decodeLatency;
  /// The share of its issue slots by which decoding holds up the MMAs.
  double decodeDrag;
  /// The loss when CTAs share expanded operands, of which few stages fit.
  double sharingExpanded;
  /// The launch that fills the workspace, and each byte that it moves.
  double expandLaunch;
  double expandPerByte;
  /// The same for the two launches of a fold, and each element.
  double foldLaunch;
  double foldPerElement;

  // One SM, for one tile.
  double storePerOutput;
  double storePerPiece;
  double transposedStore;
  /// Reading a scale or a bias for every column.
  double columnVectorPerOutput;
  /// Under offload: the math warps' share, and then the helper's.
  double stagePerOutput;
  double flushPerLine;
  double flushLatency;
  double perTile;
  /// How much one team's MMAs slow the other's epilogue.
  double teamEpilogue;
  double splitFixed;
  double splitPerOutput;

  // The whole GPU.
  double memoryPerByte;
  /// One SM has too few requests in flight for more than this.
  double memoryPerByteOfSm;
  /// The share of memory's time that is lost when several clusters stream the
  /// longer operand, and more when they stall each other over the shorter one.
  double rereading;
  double sharingShorter;
  double cachePerRow;
  /// The power limit lowers the clock by this share when tensor cores are busy.
  double throttle;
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
  /// The norms in which the limits of the math warps, the SM and the GPU
  /// combine: 1 adds them, and more tends to the worst.
  double turnOverlap;
  double blockOverlap;
  double unpromotedOverlap;
  double overlap;
};

/// Fitted to `scalemm bench` timings: docs/architecture.md has the method.
constexpr Machine hopper = {.mmaPerCell = 0.0155,
                            .readPerRow = 0.508,
                            .readScalePerCell = 0.011,
                            .receivePerRow = 0.722,
                            .fetchPerRow = 0.0965,
                            .refill = 546,
                            .refillUnderLoad = 0.893,
                            .leastPerBlock = 145,
                            .turnaround = 57,
                            .pairedTurnaround = 0.0423,
                            .promote = {0.000398, 0.00804, 0.00567, 0.0101},
                            .lateScales = 0.00578,
                            .promotionDrag = 0.158,
                            .perRowPart = 27.9,
                            .perColumnGranule = 3.17,
                            .decodeIssue = 80.5,
                            .decodeLatency = 171,
                            .decodeDrag = 0.513,
                            .sharingExpanded = 0.319,
                            .expandLaunch = 1440,
                            .expandPerByte = 0.000101,
                            .foldLaunch = 4890,
                            .foldPerElement = 0.000735,
                            .storePerOutput = 0.0081,
                            .storePerPiece = 75.5,
                            .transposedStore = 0.00897,
                            .columnVectorPerOutput = 0.0223,
                            .stagePerOutput = 0.0296,
                            .flushPerLine = 1.33,
                            .flushLatency = 305,
                            .perTile = 31.2,
                            .teamEpilogue = 1.78,
                            .splitFixed = 463,
                            .splitPerOutput = 0.0771,
                            .memoryPerByte = 0.000307,
                            .memoryPerByteOfSm = 0.0192,
                            .rereading = 0.0785,
                            .sharingShorter = 0.105,
                            .cachePerRow = 0.00716,
                            .throttle = 0.307,
                            .powerPerCell = 9.8e-06,
                            .powerPerRow = 0.00048,
                            .powerPerPromotion = 0.000988,
                            .launch = 1120,
                            .clusterLaunch = 128,
                            .wideClusterLaunch = 1.09,
                            .perSharer = 0.0136,
                            .turnOverlap = 5.61,
                            .blockOverlap = 4.21,
                            .unpromotedOverlap = 5.47,
                            .overlap = 3.18};

/// Estimates, from Hopper and Blackwell's published rates. Nothing here is
/// measured, and what only Hopper's schedules need is left at zero.
constexpr Machine blackwell = [] {
  Machine machine = {};
  machine.mmaPerCell = 0.0076;
  machine.receivePerRow = 0.1265;
  machine.fetchPerRow = 0.172;
  machine.refill = 918;
  machine.promote = {0.00306, 0.00387, 0.0224, 0.0234};
  machine.perColumnGranule = 5.92;
  machine.decodeIssue = 65.5;
  machine.decodeLatency = 170;
  machine.decodeDrag = 0.442;
  machine.storePerOutput = machine.stagePerOutput = 0.0276;
  machine.storePerPiece = 71.7;
  machine.transposedStore = 0.0343;
  machine.splitFixed = 430;
  machine.splitPerOutput = 0.0265;
  machine.memoryPerByte = 1 / 7000.0;
  machine.cachePerRow = 0.00414;
  machine.powerPerCell = 3.03e-05;
  machine.powerPerRow = 0.000422;
  machine.powerPerPromotion = 0.005;
  machine.launch = 1990;
  machine.clusterLaunch = 145;
  machine.wideClusterLaunch = 185;
  // Wide clusters leave SMs idle for certain, and gain an unknown amount.
  machine.perSharer = 0.05;
  machine.turnOverlap = machine.blockOverlap = 2.85;
  machine.unpromotedOverlap = machine.overlap = 2.85;
  return machine;
}();

} // namespace scalemm

#endif // SCALEMM_COMPILER_SCHEDULE_MACHINE_H
