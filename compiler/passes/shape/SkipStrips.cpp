// Expects math warps that multiply and promote every part of their tile. Leaves
// a copy of their K loop for each number of parts that a warpgroup may have
// inside its group, so that a group's last tile costs only what it holds.

#include "compiler/passes/Passes.h"
#include "compiler/passes/build/Skeleton.h"
#include "compiler/problem/Hardware.h"

using namespace mlir;
using namespace scalemm::tile;

namespace scalemm {

/// The sums of the parts from `row` on stay zero.
static void dropParts(Operation *loop, int row) {
  for (MmaOp mma : findAll<MmaOp>(loop)) {
    if (int(mma.getRow()) < row)
      continue;
    Operation *op = mma;
    for (bool last = false; !last;) {
      Operation *next = op->getNextNode();
      last = isa<PromoteOp>(op);
      if (isa<MmaOp, AwaitOp, PromoteOp>(op))
        op->erase();
      op = next;
    }
  }
  for (LoadOp load : findAll<LoadOp>(loop))
    if (load->use_empty())
      load.erase();
}

static void chooseLoop(Skeleton &b, Operation *loop, Int first, Int count,
                       int rows) {
  auto copy = [&] { dropParts(b.clone(*loop), rows); };
  if (!rows)
    return copy();
  int fewer = rows - b.plan.partRows;
  b.when(first + fewer < count, copy,
         [&] { chooseLoop(b, loop, first, count, fewer); });
}

void skipStrips(KernelOp kernel, const Plan &plan, Value count) {
  using namespace hardware;
  Skeleton b(kernel, plan);
  auto loop = findAll<MmaOp>(kernel).front()->getParentOfType<ForEachKOp>();
  b.setInsertionPoint(loop);
  Int first = b.warp() / warpgroupWarps * (warpgroupWarps * stripRows);
  chooseLoop(b, loop, first + b(itemAt(loop).row), b(count), plan.rows.tile);
  loop.erase();
}

} // namespace scalemm
