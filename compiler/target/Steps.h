// The steps that depend on the tensor core. Each has a folder here.

#ifndef SCALEMM_COMPILER_TARGET_STEPS_H
#define SCALEMM_COMPILER_TARGET_STEPS_H

#include "dialects/tile/Tile.h"

namespace scalemm {

struct Plan;

// These shape a gemm's kernel, and do nothing on the others' targets.
void stageAccumulators(tile::KernelOp kernel, const Plan &plan);
void overlapMmas(tile::KernelOp kernel, const Plan &plan);
void zeroSums(tile::KernelOp kernel, const Plan &plan);

/// Expects tile.mma into fragments, and tile.await. Leaves wgmma instructions,
/// and no signal that follows an MMA: the warps wait, then signal themselves.
mlir::LogicalResult lowerToWgmma(tile::KernelOp kernel);

/// Expects tile.mma into tensor memory, tile.stage_scales and tile.fetch.
/// Leaves tcgen05 instructions, fenced against the channels around them.
mlir::LogicalResult lowerToTcgen05(tile::KernelOp kernel);

/// Expects tile.mma into fragments, and the tile.load of its scales. Leaves
/// ldmatrix and mma.sync instructions, which nothing has to await.
mlir::LogicalResult lowerToMmaSync(tile::KernelOp kernel);

} // namespace scalemm

#endif // SCALEMM_COMPILER_TARGET_STEPS_H
