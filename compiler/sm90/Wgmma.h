#ifndef SCALEMM_COMPILER_SM90_WGMMA_H
#define SCALEMM_COMPILER_SM90_WGMMA_H

#include "compiler/schedule/Plan.h"
#include "dialects/tile/Tile.h"

namespace scalemm {

/// Expects tile.mma into fragments, and tile.await. Leaves wgmma instructions,
/// and no signal that follows an MMA: the warps wait, then signal themselves.
void lowerToWgmma(tile::KernelOp kernel, const Plan &plan);

} // namespace scalemm

#endif // SCALEMM_COMPILER_SM90_WGMMA_H
