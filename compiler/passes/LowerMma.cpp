// The one fork between architectures.

#include "compiler/passes/Passes.h"
#include "compiler/schedule/Hardware.h"
#include "compiler/sm100/Tcgen05.h"
#include "compiler/sm90/Wgmma.h"

namespace scalemm {

void lowerMma(tile::KernelOp kernel, const Plan &plan) {
  if (hardware::hasTensorMemory(plan.arch))
    lowerToTcgen05(kernel, plan);
  else
    lowerToWgmma(kernel, plan);
}

} // namespace scalemm
