// The copy engine takes three times as long for a row outside a tensor as for
// one inside. So a tile that would cross the end of M or N moves back, and
// computes some of its neighbour's outputs again, to the same bits.

#ifndef SCALEMM_COMPILER_SCHEDULE_EDGES_H
#define SCALEMM_COMPILER_SCHEDULE_EDGES_H

#include "compiler/schedule/Plan.h"

#include <numeric>

namespace scalemm {

/// A tile may start at any multiple of this along the side. 0 if it must stay
/// in its place.
inline int edgeAlignment(const Plan &plan, const Side &side) {
  // C may be D, which the neighbour may have written. Native scales come in
  // whole chunks. Past a group's end lies the next.
  const Problem &problem = plan.problem;
  if (problem.c || side.site == Site::Native || side.cut)
    return 0;
  // The copy engine moves lines of 16 bytes.
  int line = side.mnMajor()              ? 16
             : !side.extent.isConstant() ? 1
                                         : 128 / outputBits(problem);
  if (side.extent.isConstant() && problem.quantizedOutput)
    line = std::lcm<int>(line, scaleBlock(*problem.quantizedOutput).k);
  if (side.pairs)
    line = 2 * std::lcm(line, side.pairs);
  return std::lcm(line, side.block.rows ? plan.scaleVector(side).granule : 1);
}

} // namespace scalemm

#endif // SCALEMM_COMPILER_SCHEDULE_EDGES_H
