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
  /// The MMAs' reads of shared memory, and the copies' writes.
  double readPerRow;
  double writePerRow;
  /// Promotion reads a scale for every column through the same port.
  double readScalePerCell;
  double receivePerRow;
  double fetchPerRow;
  /// More for a row outside the tensor, which the copy engine fills with zeros.
  double absentRow;
  /// From a stage's release until it is full again.
  double refill;
  /// How much longer that and a copy take when device memory is saturated.
  double refillUnderLoad;
  double copyUnderLoad;
  /// What multicast adds to a refill, and to each block.
  double refillShared;
  double perSharedBlock;
  /// The share of a block's time that is lost with only two stages.
  double fewStages;
  /// What an SM's second CTA adds to a block, as a share of the time for which
  /// one keeps the tensor core, shared memory and the schedulers busy.
  double crowding;
  /// The share of a tile's time that is lost when the GPU puts two CTAs of
  /// clusters on one SM, though it has an SM for each.
  double clumping;
  /// The share of a strip's time that is saved by skipping it.
  double skipping;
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
  double perDecodedBlock;
  /// What those come to, as a share, when decoding keeps K's order, when it
  /// only rearranges 16-bit values, and for integers.
  double inOrder;
  double rearranging;
  double integers;
  /// The same for MXFP4 that becomes FP8, and what that adds to a turnaround.
  double lookingUp;
  double lookupTurnaround;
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
  double narrowStore;
  /// Reading a scale or a bias for every column.
  double columnVectorPerOutput;
  /// Under offload: the math warps' share, and then the helper's.
  double stagePerOutput;
  double flushPerLine;
  double flushLatency;
  /// How much one team's MMAs slow the other's epilogue.
  double teamEpilogue;
  double splitFixed;
  double splitPerOutput;
  /// Each further step of a chain of sums.
  double splitPerLink;
  /// The share of its time by which the slowest CTA of a split ends later.
  double splitSkew;

  // The whole GPU.
  double memoryPerByte;
  /// Few SMs have too few requests in flight to keep memory busy.
  double memoryPerByteOfSm;
  /// The share of memory's time that is lost when several clusters stream the
  /// longer operand: two, many, or some that stall each other over the shorter
  /// one.
  double rereading;
  double rereadingOften;
  double sharingShorter;
  /// How much of that loss counts again while the SMs are busy too.
  double rereadingInCache;
  double cachePerRow;
  /// The power limit lowers the clock by this share when tensor cores are busy.
  double throttle;
  /// Long kernels run at the power limit, where their time follows their
  /// energy.
  double powerPerCell;
  double powerPerRow;
  double powerPerRead;
  double powerPerPromotion;
  /// The clock falls further, by this share, in a kernel far longer than that.
  double heating;
  double heatingTime;
  /// The share of the SMs' time that the GPU's limits never hide.
  double unhidden;
  double launch;
  double launchPerSm;
  /// The first K block, which nothing overlaps.
  double firstRow;
  double firstAbsentRow;
  double clusterLaunch;
  /// A cluster of more than two waits for room in one GPC.
  double wideClusterLaunch;
  /// CTAs that share operands stall together: the loss for each beyond two.
  double perSharer;
  /// The norms in which the limits of the math warps and of the SM
  /// combine: 1 adds them, and more tends to the worst.
  double turnOverlap;
  double blockOverlap;
  double unpromotedOverlap;
};

/// Written by tools/fit/fit.py: docs/performance.md has the method.
constexpr Machine hopper = {.mmaPerCell = 0.0107,
                            .readPerRow = 0.247,
                            .writePerRow = 0.0131,
                            .readScalePerCell = 0.00788,
                            .receivePerRow = 0.092,
                            .fetchPerRow = 0.413,
                            .absentRow = 1.27,
                            .refill = 548,
                            .refillUnderLoad = 0.336,
                            .copyUnderLoad = 0.754,
                            .refillShared = 76.4,
                            .perSharedBlock = 11.1,
                            .fewStages = 0.0625,
                            .crowding = 1.8,
                            .clumping = 0.4,
                            .skipping = 0.6,
                            .leastPerBlock = 74.1,
                            .turnaround = 40.3,
                            .pairedTurnaround = 0.00814,
                            .promote = {0.00239, 0.00479, 0.00566, 0.00703},
                            .lateScales = 0.00189,
                            .promotionDrag = 0.465,
                            .perRowPart = 7.15,
                            .perColumnGranule = 3.71,
                            .decodeIssue = 60,
                            .decodeLatency = 60.4,
                            .perDecodedBlock = 51.9,
                            .inOrder = 1.4,
                            .rearranging = 0.5,
                            .integers = 1,
                            .lookingUp = 0.9,
                            .lookupTurnaround = 110,
                            .decodeDrag = 0.0166,
                            .sharingExpanded = 0.0703,
                            .expandLaunch = 1700,
                            .expandPerByte = 0.000281,
                            .foldLaunch = 2470,
                            .foldPerElement = 0.000576,
                            .storePerOutput = 0.0168,
                            .storePerPiece = 28.6,
                            .transposedStore = 0.0143,
                            .narrowStore = 0.129,
                            .columnVectorPerOutput = 0.0095,
                            .stagePerOutput = 0.0238,
                            .flushPerLine = 0.781,
                            .flushLatency = 271,
                            .teamEpilogue = 2.24,
                            .splitFixed = 139,
                            .splitPerOutput = 0.0604,
                            .splitPerLink = 500,
                            .splitSkew = 0.0875,
                            .memoryPerByte = 0.0003,
                            .memoryPerByteOfSm = 0.000775,
                            .rereading = 0.0861,
                            .rereadingOften = 0.219,
                            .sharingShorter = 0.0601,
                            .rereadingInCache = 0.272,
                            .cachePerRow = 0.00189,
                            .throttle = 0.143,
                            .powerPerCell = 7.3e-07,
                            .powerPerRow = 0.00466,
                            .powerPerRead = 0.00108,
                            .powerPerPromotion = 0.00376,
                            .heating = 0.658,
                            .heatingTime = 81300,
                            .unhidden = 0.153,
                            .launch = 1320,
                            .launchPerSm = 2.23,
                            .firstRow = 1.31,
                            .firstAbsentRow = 8.62,
                            .clusterLaunch = 19.5,
                            .wideClusterLaunch = 0.667,
                            .perSharer = 0.00151,
                            .turnOverlap = 4.2,
                            .blockOverlap = 1.89,
                            .unpromotedOverlap = 1.66};

/// The same, fitted to products whose A has 16 bits.
constexpr Machine hopperWeightOnly = {
    .mmaPerCell = 0.0112,
    .readPerRow = 0.166,
    .writePerRow = 0.0136,
    .readScalePerCell = 0.00788,
    .receivePerRow = 0.0676,
    .fetchPerRow = 0.116,
    .absentRow = 2.3,
    .refill = 521,
    .refillUnderLoad = 0.38,
    .copyUnderLoad = 2.25,
    .refillShared = 60.5,
    .perSharedBlock = 8.89,
    .fewStages = 0.0657,
    .crowding = 1.8,
    .clumping = 0.4,
    .skipping = 0.6,
    .leastPerBlock = 49.6,
    .turnaround = 40.3,
    .pairedTurnaround = 0.00814,
    .promote = {0.00239, 0.00479, 0.00566, 0.00703},
    .lateScales = 0.00189,
    .promotionDrag = 0.465,
    .perRowPart = 7.15,
    .perColumnGranule = 3.71,
    .decodeIssue = 72.6,
    .decodeLatency = 260,
    .perDecodedBlock = 128,
    .inOrder = 1.47,
    .rearranging = 0.317,
    .integers = 0.969,
    .lookingUp = 0.9,
    .lookupTurnaround = 110,
    .decodeDrag = 0.0168,
    .sharingExpanded = 0.0703,
    .expandLaunch = 1700,
    .expandPerByte = 0.000281,
    .foldLaunch = 2470,
    .foldPerElement = 0.000576,
    .storePerOutput = 0.0105,
    .storePerPiece = 14.7,
    .transposedStore = 0.00941,
    .narrowStore = 0.129,
    .columnVectorPerOutput = 0.0095,
    .stagePerOutput = 0.0153,
    .flushPerLine = 0.471,
    .flushLatency = 269,
    .teamEpilogue = 2.24,
    .splitFixed = 73.1,
    .splitPerOutput = 0.0665,
    .splitPerLink = 500,
    .splitSkew = 0.0343,
    .memoryPerByte = 0.000337,
    .memoryPerByteOfSm = 0.000433,
    .rereading = 0.108,
    .rereadingOften = 0.111,
    .sharingShorter = 0.0471,
    .rereadingInCache = 0.346,
    .cachePerRow = 0.00182,
    .throttle = 0.157,
    .powerPerCell = 7.39e-07,
    .powerPerRow = 0.000968,
    .powerPerRead = 0.00327,
    .powerPerPromotion = 0.00376,
    .heating = 1.19,
    .heatingTime = 69800,
    .unhidden = 0.0213,
    .launch = 736,
    .launchPerSm = 5.68,
    .firstRow = 3.57,
    .firstAbsentRow = 9.08,
    .clusterLaunch = 14.7,
    .wideClusterLaunch = 0.672,
    .perSharer = 0.00196,
    .turnOverlap = 4.2,
    .blockOverlap = 1.89,
    .unpromotedOverlap = 1.85};

/// To grouped FP8 products.
constexpr Machine hopperGrouped = {
    .mmaPerCell = 0.0107,
    .readPerRow = 0.247,
    .writePerRow = 0.0131,
    .readScalePerCell = 0.00788,
    .receivePerRow = 0.092,
    .fetchPerRow = 0.413,
    .absentRow = 1.27,
    .refill = 548,
    .refillUnderLoad = 0.336,
    .copyUnderLoad = 0.754,
    .refillShared = 76.4,
    .perSharedBlock = 11.1,
    .fewStages = 0.0625,
    .crowding = 1.8,
    .clumping = 0.4,
    .skipping = 0.6,
    .leastPerBlock = 74.1,
    .turnaround = 40.3,
    .pairedTurnaround = 0.00814,
    .promote = {0.00239, 0.00479, 0.00566, 0.00703},
    .lateScales = 0.00189,
    .promotionDrag = 0.465,
    .perRowPart = 7.15,
    .perColumnGranule = 3.71,
    .decodeIssue = 60,
    .decodeLatency = 60.4,
    .perDecodedBlock = 51.9,
    .inOrder = 1.4,
    .rearranging = 0.5,
    .integers = 1,
    .lookingUp = 0.9,
    .lookupTurnaround = 110,
    .decodeDrag = 0.0166,
    .sharingExpanded = 0.0703,
    .expandLaunch = 1700,
    .expandPerByte = 0.000281,
    .foldLaunch = 2470,
    .foldPerElement = 0.000576,
    .storePerOutput = 0.0168,
    .storePerPiece = 28.6,
    .transposedStore = 0.0143,
    .narrowStore = 0.129,
    .columnVectorPerOutput = 0.0095,
    .stagePerOutput = 0.0238,
    .flushPerLine = 0.781,
    .flushLatency = 271,
    .teamEpilogue = 2.24,
    .splitFixed = 139,
    .splitPerOutput = 0.0604,
    .splitPerLink = 500,
    .splitSkew = 0.0875,
    .memoryPerByte = 0.0003,
    .memoryPerByteOfSm = 0.000775,
    .rereading = 0.0861,
    .rereadingOften = 0.219,
    .sharingShorter = 0.0601,
    .rereadingInCache = 0.272,
    .cachePerRow = 0.00189,
    .throttle = 0.143,
    .powerPerCell = 7.3e-07,
    .powerPerRow = 0.00466,
    .powerPerRead = 0.00108,
    .powerPerPromotion = 0.00376,
    .heating = 0.658,
    .heatingTime = 81300,
    .unhidden = 0.153,
    .launch = 1320,
    .launchPerSm = 2.23,
    .firstRow = 1.31,
    .firstAbsentRow = 8.62,
    .clusterLaunch = 19.5,
    .wideClusterLaunch = 0.667,
    .perSharer = 0.00151,
    .turnOverlap = 4.2,
    .blockOverlap = 1.89,
    .unpromotedOverlap = 1.66};

/// To schedules with `lookup=1`.
constexpr Machine hopperLookup = {
    .mmaPerCell = 0.0107,
    .readPerRow = 0.247,
    .writePerRow = 0.0131,
    .readScalePerCell = 0.00788,
    .receivePerRow = 0.092,
    .fetchPerRow = 0.413,
    .absentRow = 1.27,
    .refill = 548,
    .refillUnderLoad = 0.336,
    .copyUnderLoad = 0.754,
    .refillShared = 76.4,
    .perSharedBlock = 11.1,
    .fewStages = 0.0625,
    .crowding = 1.8,
    .clumping = 0.4,
    .skipping = 0.6,
    .leastPerBlock = 74.1,
    .turnaround = 40.3,
    .pairedTurnaround = 0.00814,
    .promote = {0.00239, 0.00479, 0.00566, 0.00703},
    .lateScales = 0.00189,
    .promotionDrag = 0.465,
    .perRowPart = 7.15,
    .perColumnGranule = 3.71,
    .decodeIssue = 60,
    .decodeLatency = 60.4,
    .perDecodedBlock = 51.9,
    .inOrder = 1.4,
    .rearranging = 0.2,
    .integers = 1,
    .lookingUp = 0.7,
    .lookupTurnaround = 110,
    .decodeDrag = 0.0166,
    .sharingExpanded = 0.0703,
    .expandLaunch = 1700,
    .expandPerByte = 0.000281,
    .foldLaunch = 2470,
    .foldPerElement = 0.000576,
    .storePerOutput = 0.0168,
    .storePerPiece = 28.6,
    .transposedStore = 0.0143,
    .narrowStore = 0.129,
    .columnVectorPerOutput = 0.0095,
    .stagePerOutput = 0.0238,
    .flushPerLine = 0.781,
    .flushLatency = 271,
    .teamEpilogue = 2.24,
    .splitFixed = 139,
    .splitPerOutput = 0.0604,
    .splitPerLink = 500,
    .splitSkew = 0.0875,
    .memoryPerByte = 0.0003,
    .memoryPerByteOfSm = 0.000775,
    .rereading = 0.0861,
    .rereadingOften = 0.219,
    .sharingShorter = 0.0601,
    .rereadingInCache = 0.272,
    .cachePerRow = 0.00189,
    .throttle = 0.143,
    .powerPerCell = 7.3e-07,
    .powerPerRow = 0.00466,
    .powerPerRead = 0.00108,
    .powerPerPromotion = 0.00376,
    .heating = 0.658,
    .heatingTime = 81300,
    .unhidden = 0.153,
    .launch = 1320,
    .launchPerSm = 2.23,
    .firstRow = 1.31,
    .firstAbsentRow = 8.62,
    .clusterLaunch = 19.5,
    .wideClusterLaunch = 0.667,
    .perSharer = 0.00151,
    .turnOverlap = 4.2,
    .blockOverlap = 1.89,
    .unpromotedOverlap = 1.66};

/// Estimates, from Hopper and Blackwell's published rates. Nothing here is
/// measured, and what only Hopper's schedules need is left at zero.
constexpr Machine blackwell = [] {
  Machine machine = {};
  machine.mmaPerCell = 0.0076;
  machine.receivePerRow = 0.1265;
  machine.fetchPerRow = 0.172;
  machine.absentRow = hopper.absentRow;
  machine.refill = 918;
  machine.promote = {0.00306, 0.00387, 0.0224, 0.0234};
  machine.perColumnGranule = 5.92;
  machine.decodeIssue = 65.5;
  machine.decodeLatency = 170;
  machine.decodeDrag = 0.442;
  machine.inOrder = machine.integers = machine.rearranging = 1;
  machine.storePerOutput = machine.stagePerOutput = 0.0276;
  machine.storePerPiece = 71.7;
  machine.transposedStore = 0.0343;
  machine.splitFixed = machine.splitPerLink = 430;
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
  machine.unpromotedOverlap = 2.85;
  return machine;
}();

} // namespace scalemm

#endif // SCALEMM_COMPILER_SCHEDULE_MACHINE_H
