// Which problems may expand an operand into global memory, and how much of it.

#ifndef SCALEMM_COMPILER_SCHEDULE_WORKSPACE_H
#define SCALEMM_COMPILER_SCHEDULE_WORKSPACE_H

#include "compiler/problem/Legality.h"

namespace scalemm {

constexpr int64_t workspaceLimit = 128 << 20;
/// Below this M, an operand is used by too few tiles to repay a second launch.
constexpr int64_t leastExpandingM = 128;

/// One row as bf16, in whole K blocks.
int64_t expandedRowBytes(const Problem &problem);
/// The most rows that fit, in whole tiles and scale blocks. It may be 0.
int64_t expandedRowLimit(const Problem &problem);

/// Whether the pair allows it. Sizes play no part, so that the bound below
/// never falls as they grow.
bool canExpand(const Problem &problem, Arch arch, Placement placement);

/// The most that a schedule chosen for `plannedM` rows needs for `m` rows.
int64_t workspaceBound(const Problem &problem, Arch arch, Placement placement,
                       int64_t plannedM, int64_t m);

} // namespace scalemm

#endif // SCALEMM_COMPILER_SCHEDULE_WORKSPACE_H
