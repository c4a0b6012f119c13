// Expects MMAs that overwrite their sums in a tile's first K block. mma.sync
// has no flag for that, so on its targets this leaves sums that start as zeros.

#include "compiler/passes/build/Skeleton.h"
#include "compiler/target/Steps.h"

using namespace mlir;
using namespace scalemm::tile;

namespace scalemm {

void zeroSums(KernelOp kernel, const Plan &plan) {
  if (!plan.target().warpMmas)
    return;
  for (MmaOp mma : findAll<MmaOp>(kernel)) {
    KernelBuilder b(mma);
    if (b(mma.getAccumulate()).asConstant())
      continue;
    mma.getInto().getDefiningOp<FragmentOp>().setZeroed(true);
    mma.getAccumulateMutable().assign(b.boolean(true));
  }
}

} // namespace scalemm
