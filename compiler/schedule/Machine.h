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
    .mmaPerCell = 0.013,
    .readPerRow = 0.0981,
    .writePerRow = 0.0139,
    .readScalePerCell = 0.00788,
    .receivePerRow = 0.0342,
    .fetchPerRow = 0.0515,
    .absentRow = 1.41,
    .refill = 351,
    .refillUnderLoad = 0.369,
    .copyUnderLoad = 5.69,
    .refillShared = 61.6,
    .perSharedBlock = 20,
    .fewStages = 0.0593,
    .crowding = 1.95,
    .clumping = 0.352,
    .skipping = 0.6,
    .leastPerBlock = 28.6,
    .turnaround = 40.3,
    .pairedTurnaround = 0.00814,
    .promote = {0.00239, 0.00479, 0.00566, 0.00703},
    .lateScales = 0.00189,
    .promotionDrag = 0.465,
    .perRowPart = 7.15,
    .perColumnGranule = 3.71,
    .decodeIssue = 78.3,
    .decodeLatency = 343,
    .perDecodedBlock = 116,
    .inOrder = 1.57,
    .rearranging = 0.359,
    .integers = 0.897,
    .lookingUp = 0.9,
    .lookupTurnaround = 110,
    .decodeDrag = 0.012,
    .sharingExpanded = 0.0703,
    .expandLaunch = 1700,
    .expandPerByte = 0.000281,
    .foldLaunch = 2470,
    .foldPerElement = 0.000576,
    .storePerOutput = 0.0156,
    .storePerPiece = 37.7,
    .transposedStore = 0.0184,
    .narrowStore = 0.0565,
    .columnVectorPerOutput = 0.0095,
    .stagePerOutput = 0.0336,
    .flushPerLine = 0.574,
    .flushLatency = 263,
    .teamEpilogue = 2.24,
    .splitFixed = 38,
    .splitPerOutput = 0.0504,
    .splitPerLink = 208,
    .splitSkew = 0.0214,
    .memoryPerByte = 0.000322,
    .memoryPerByteOfSm = 0.000999,
    .rereading = 0.0189,
    .rereadingOften = 0.0171,
    .sharingShorter = 0.0448,
    .rereadingInCache = 0.298,
    .cachePerRow = 0.00177,
    .throttle = 0.202,
    .powerPerCell = 7.26e-07,
    .powerPerRow = 0.00315,
    .powerPerRead = 0.00154,
    .powerPerPromotion = 0.00376,
    .heating = 1.36,
    .heatingTime = 30000,
    .unhidden = 0.00728,
    .launch = 810,
    .launchPerSm = 5.69,
    .firstRow = 2.99,
    .firstAbsentRow = 18.1,
    .clusterLaunch = 15.4,
    .wideClusterLaunch = 0.715,
    .perSharer = 0.00364,
    .turnOverlap = 4.2,
    .blockOverlap = 1.89,
    .unpromotedOverlap = 2.7};

/// To grouped FP8 products.
constexpr Machine hopperGrouped = {
    .mmaPerCell = 0.0154,
    .readPerRow = 0.479,
    .writePerRow = 0.0144,
    .readScalePerCell = 0.00516,
    .receivePerRow = 0.0857,
    .fetchPerRow = 0.197,
    .absentRow = 2.44,
    .refill = 528,
    .refillUnderLoad = 0.594,
    .copyUnderLoad = 1.14,
    .refillShared = 197,
    .perSharedBlock = 3.48,
    .fewStages = 0.121,
    .crowding = 3.33,
    .clumping = 0.4,
    .skipping = 0.159,
    .leastPerBlock = 43.7,
    .turnaround = 5.06,
    .pairedTurnaround = 0.00778,
    .promote = {0.00239, 0.000329, 0.0112, 0.00703},
    .lateScales = 0.002,
    .promotionDrag = 0.216,
    .perRowPart = 39.6,
    .perColumnGranule = 5.39,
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
    .storePerOutput = 0.0132,
    .storePerPiece = 55,
    .transposedStore = 0.0267,
    .narrowStore = 0.0969,
    .columnVectorPerOutput = 0.0095,
    .stagePerOutput = 0.00673,
    .flushPerLine = 1.63,
    .flushLatency = 253,
    .teamEpilogue = 2.24,
    .splitFixed = 496,
    .splitPerOutput = 0.00772,
    .splitPerLink = 394,
    .splitSkew = 0.02,
    .memoryPerByte = 0.000325,
    .memoryPerByteOfSm = 0.000323,
    .rereading = 0.0281,
    .rereadingOften = 0.00113,
    .sharingShorter = 0.00133,
    .rereadingInCache = 9.47,
    .cachePerRow = 0.00184,
    .throttle = 0.402,
    .powerPerCell = 5.75e-07,
    .powerPerRow = 0.00442,
    .powerPerRead = 0.000948,
    .powerPerPromotion = 0.00212,
    .heating = 1.49,
    .heatingTime = 70400,
    .unhidden = 0.0101,
    .launch = 1280,
    .launchPerSm = 3.22,
    .firstRow = 8.97,
    .firstAbsentRow = 2.73,
    .clusterLaunch = 13.8,
    .wideClusterLaunch = 0.674,
    .perSharer = 0.00258,
    .turnOverlap = 1.48,
    .blockOverlap = 6.81,
    .unpromotedOverlap = 1.66};

/// To schedules with `lookup=1`.
constexpr Machine hopperLookup = {
    .mmaPerCell = 0.0145,
    .readPerRow = 0.289,
    .writePerRow = 0.0151,
    .readScalePerCell = 0.0227,
    .receivePerRow = 0.116,
    .fetchPerRow = 1.05,
    .absentRow = 1.43,
    .refill = 710,
    .refillUnderLoad = 0.414,
    .copyUnderLoad = 0.614,
    .refillShared = 41.6,
    .perSharedBlock = 27.1,
    .fewStages = 0.0657,
    .crowding = 2.15,
    .clumping = 1.1,
    .skipping = 0.6,
    .leastPerBlock = 70.9,
    .turnaround = 37.9,
    .pairedTurnaround = 0.00814,
    .promote = {0.00114, 0.00479, 0.00509, 0.00703},
    .lateScales = 0.00224,
    .promotionDrag = 0.47,
    .perRowPart = 6.61,
    .perColumnGranule = 3.71,
    .decodeIssue = 43.6,
    .decodeLatency = 60.4,
    .perDecodedBlock = 51.9,
    .inOrder = 1.4,
    .rearranging = 0.0595,
    .integers = 1,
    .lookingUp = 1.48,
    .lookupTurnaround = 95.2,
    .decodeDrag = 0.0196,
    .sharingExpanded = 0.0703,
    .expandLaunch = 1700,
    .expandPerByte = 0.000281,
    .foldLaunch = 2470,
    .foldPerElement = 0.000576,
    .storePerOutput = 0.00561,
    .storePerPiece = 39.3,
    .transposedStore = 0.00613,
    .narrowStore = 0.0285,
    .columnVectorPerOutput = 0.0351,
    .stagePerOutput = 0.00989,
    .flushPerLine = 0.676,
    .flushLatency = 158,
    .teamEpilogue = 2.24,
    .splitFixed = 89.9,
    .splitPerOutput = 0.043,
    .splitPerLink = 303,
    .splitSkew = 0.0132,
    .memoryPerByte = 0.000375,
    .memoryPerByteOfSm = 0.000806,
    .rereading = 0.0179,
    .rereadingOften = 0.117,
    .sharingShorter = 0.00976,
    .rereadingInCache = 0.267,
    .cachePerRow = 0.00189,
    .throttle = 0.193,
    .powerPerCell = 7.21e-07,
    .powerPerRow = 0.0113,
    .powerPerRead = 0.000852,
    .powerPerPromotion = 0.0055,
    .heating = 0.225,
    .heatingTime = 53700,
    .unhidden = 0.0961,
    .launch = 139,
    .launchPerSm = 4.16,
    .firstRow = 15.3,
    .firstAbsentRow = 6.24,
    .clusterLaunch = 14.8,
    .wideClusterLaunch = 0.67,
    .perSharer = 0.002,
    .turnOverlap = 0.997,
    .blockOverlap = 8.05,
    .unpromotedOverlap = 1.66};

} // namespace scalemm

#endif // SCALEMM_COMPILER_SCHEDULE_MACHINE_H
