// Expects roles that wait for the stream's previous kernel and then load.
// Leaves them first asking for their leading K blocks in L2, so that device
// memory stays busy while that kernel ends. L2 is coherent, so whatever that
// kernel still writes is seen.

#include "compiler/passes/Passes.h"
#include "compiler/passes/build/Skeleton.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace scalemm::tile;

namespace scalemm {
namespace {

/// Whether `op` is a transfer of the side's elements or scales.
bool transfers(Operation *op, const Side &side) {
  Value view;
  if (auto copy = dyn_cast<CopyOp>(op))
    view = declarationOf<TensorMapOp>(copy.getMap()).getView();
  else if (auto gather = dyn_cast<GatherOp>(op);
           gather && gather.getBuffer().getType().getLayout() == Layout::Plain)
    view = gather.getView();
  return view && is_contained({toString(side.data), toString(side.scale)},
                              declarationOf<ViewOp>(view).getLabel());
}

void hint(Skeleton &b, Operation *transfer, IRMapping &values) {
  if (auto copy = dyn_cast<CopyOp>(transfer))
    PrefetchOp::create(b, copy.getMap(), values.lookupOrDefault(copy.getRow()),
                       values.lookupOrDefault(copy.getColumn()));
  else
    cast<GatherOp>(b.clone(*transfer, values)).setHint(true);
}

void hintBlock(Skeleton &b, ForEachKOp loop, const Side &side, Int k) {
  IRMapping values;
  values.map(loop.getBody()->getArgument(0), k);
  for (Operation &op : *loop.getBody())
    if (isa<AcquireOp>(op))
      values.map(op.getResult(0), b.i32(0));
    else if (isPure(&op))
      b.clone(op, values);
    else if (transfers(&op, side))
      hint(b, &op, values);
}

/// Each side has a loop of its own. A branch that ptxas can hoist out of a loop
/// anywhere in the kernel leaves copies of the accumulators in the math loop.
void hintSide(Skeleton &b, ForEachKOp loop, const Side &side) {
  const Schedule &s = b.plan.schedule;
  WorkItem item = itemAt(loop);
  b.setInsertionPoint(findAll<AwaitPredecessorOp>(loop->getParentOp()).front());
  // Of all the clusters that need the data, only the first asks.
  Int first = &side == &b.plan.rows
                  ? b(item.column) < s.columns * s.clusterColumns
                  : b(item.row) < s.rows * s.clusterRows;
  b.when(first & b(TurnOp::create(b, b.getI32Type())).equals(0), [&] {
    Int begin = b(item.firstBlock), end = b(item.lastBlock);
    b.rolledLoop(begin, end.min(begin + s.lead),
                 [&](Int k) { hintBlock(b, loop, side, k); });
  });
}

} // namespace

void prefetchLead(KernelOp kernel, const Plan &plan) {
  if (!plan.schedule.lead)
    return;
  Skeleton b(kernel, plan);
  for (ForEachKOp loop : findAll<ForEachKOp>(kernel))
    for (const Side *side : {&plan.rows, &plan.columns})
      if (llvm::any_of(*loop.getBody(),
                       [&](Operation &op) { return transfers(&op, *side); }))
        hintSide(b, loop, *side);
}

} // namespace scalemm
