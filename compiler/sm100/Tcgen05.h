#ifndef SCALEMM_COMPILER_SM100_TCGEN05_H
#define SCALEMM_COMPILER_SM100_TCGEN05_H

#include "compiler/schedule/Plan.h"
#include "dialects/tile/Tile.h"

namespace scalemm {

/// Expects tile.mma into tensor memory, tile.stage_scales and tile.fetch.
/// Leaves tcgen05 instructions, fenced against the channels around them.
void lowerToTcgen05(tile::KernelOp kernel, const Plan &plan);

} // namespace scalemm

#endif // SCALEMM_COMPILER_SM100_TCGEN05_H
