// Expects roles that wait for the stream's previous kernel and then load.
// Leaves them first asking for their leading K blocks in L2, so that device
// memory stays busy while that kernel ends. L2 is coherent, so whatever that
// kernel still writes is seen.

#include "compiler/emit/Cluster.h"
#include "compiler/passes/Passes.h"
#include "compiler/passes/Skeleton.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace scalemm::tile;

namespace scalemm {
namespace {

/// Whether `op` is a transfer of the side's elements or scales.
bool transfers(Operation *op, const Side &side, const Plan &plan) {
  std::optional<Argument> source;
  if (auto copy = dyn_cast<CopyOp>(op))
    source =
        parseArgument(copy.getMap().getDefiningOp<TensorMapOp>().getArgument());
  else if (auto gather = dyn_cast<GatherOp>(op))
    source = parseArgument(gather.getArgument());
  else if (auto gather = dyn_cast<GatherBytesOp>(op))
    source = sideOf(plan, gather.getBuffer()).scale;
  return source == side.data || source == side.scale;
}

void hint(Skeleton &b, Operation *transfer, IRMapping &values) {
  if (auto copy = dyn_cast<CopyOp>(transfer)) {
    auto at = llvm::map_to_vector(copy.getCoordinates(), [&](Value coordinate) {
      return values.lookupOrDefault(coordinate);
    });
    PrefetchOp::create(b, copy.getMap(), at, copy.getMulticastAttr());
    return;
  }
  Operation *clone = b.clone(*transfer, values);
  if (auto gather = dyn_cast<GatherOp>(clone))
    gather.setHint(true);
  else
    cast<GatherBytesOp>(clone).setHint(true);
}

void hintBlock(Skeleton &b, ForEachKOp loop, const Side &side, Int k) {
  IRMapping values;
  values.map(loop.getBody()->getArgument(0), k);
  for (Operation &op : *loop.getBody())
    if (isa<AcquireOp>(op))
      values.map(op.getResult(0), b.i32(0));
    else if (isPure(&op))
      b.clone(op, values);
    else if (transfers(&op, side, b.plan))
      hint(b, &op, values);
}

/// Each side has a loop of its own. A branch that ptxas can hoist out of a loop
/// anywhere in the kernel leaves copies of the accumulators in the math loop.
void hintSide(Skeleton &b, ForEachKOp loop, const Side &side) {
  const Schedule &s = b.plan.schedule;
  TileOrigin origin = originAt(loop);
  b.setInsertionPoint(findAll<AwaitPredecessorOp>(loop->getParentOp()).front());
  // Of all the clusters that need the data, only the first asks.
  Int first = &side == &b.plan.rows
                  ? b(origin.column) < s.columns * s.clusterColumns
                  : b(origin.row) < s.rows * s.clusterRows;
  b.when(first & b(TurnOp::create(b, b.getI32Type())).equals(0), [&] {
    auto [begin, end] = Cluster(b, s).blocks(b.plan.kBlocks);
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
      if (llvm::any_of(*loop.getBody(), [&](Operation &op) {
            return transfers(&op, *side, plan);
          }))
        hintSide(b, loop, *side);
}

} // namespace scalemm
