// Expects math warps that finish each K block before they look at the next.
// Where they issue their own MMAs on the operands as stored, leaves them
// starting on the next block while those run.

#include "compiler/passes/build/Skeleton.h"
#include "compiler/target/Steps.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace scalemm::tile;

namespace scalemm {
namespace {

class Overlap {
public:
  Overlap(KernelOp kernel, const Plan &plan)
      : b(kernel, plan), mmas(findAll<MmaOp>(kernel)),
        loop(mmas.front()->getParentOfType<ForEachKOp>()),
        wait(mmas.front().getRhsSlot().getDefiningOp<WaitOp>()) {
    b.setInsertionPoint(loop);
  }

  /// A barrier's answer takes long enough to delay the next MMAs.
  void peekAhead() {
    b.setInsertionPointAfter(mmas.back());
    PeekOp::create(b, wait.getChannel());
  }

  /// Promotes the first of two blocks while the second is multiplied. ptxas
  /// serialises MMAs that stay in flight while a loop-carried sum is read, so
  /// both land within an iteration.
  void pairBlocks() {
    Value partial = mmas.front().getInto();
    IRMapping first, second;
    b.clone(*partial.getDefiningOp(), second);
    Operation *await = findAll<AwaitOp>(loop).front();
    Block *body = loop.getBody();
    Int count = blockCount();
    b.rolledLoop(b.i32(0), count / 2, [&](Int) {
      for (IRMapping *values : {&first, &second})
        clone(body->begin(), await->getIterator(), *values);
      AwaitOp::create(b, partial, /*pending=*/1);
      clone(std::next(await->getIterator()), body->end(), first);
      PeekOp::create(b, wait.getChannel());
      clone(await->getIterator(), body->end(), second);
    });
    if (b.plan.schedule.splitK > 1 || b.plan.k.over(b.plan.blockK)->factor % 2)
      b.when((count % 2).differs(0), [&] {
        IRMapping values;
        clone(body->begin(), body->end(), values);
      });
    loop.erase();
  }

  /// A team has the tensor core to itself, so it must never run out of MMAs. A
  /// slot is then free once the next block's first MMA has been issued and
  /// all before it have landed. The tile's last is released after the loop.
  void keepInFlight() {
    Int last = blockCount() - 1;
    b.rolledLoop(b.i32(0), last, [&](Int index) { multiply(index); });
    Value slot = multiply(last);
    b.setInsertionPointAfter(findAll<AwaitOp>(b.kernel()).back());
    b.release(slot, Signal::Warp, Ctas::Sharers);
    loop.erase();
  }

private:
  Int blockCount() { return b(loop.getLast()) - b(loop.getFirst()); }

  void clone(Block::iterator begin, Block::iterator end, IRMapping &values) {
    for (Operation &op : llvm::make_range(begin, end))
      b.clone(op, values);
  }

  Value multiply(Int index) {
    IRMapping values;
    Int afterFirst = index.differs(0);
    values.map(loop.getBody()->getArgument(1), afterFirst);
    Value slot = b.clone(*wait, values)->getResult(0);
    for (MmaOp mma : mmas) {
      b.clone(*mma, values);
      if (mma != mmas.front())
        continue;
      AwaitEarlierOp::create(b);
      b.when(afterFirst, [&] {
        b.release(slot, Signal::Warp, Ctas::Sharers).setPrevious(true);
      });
    }
    return slot;
  }

  Skeleton b;
  SmallVector<MmaOp> mmas;
  ForEachKOp loop;
  WaitOp wait;
};

} // namespace

void overlapMmas(KernelOp kernel, const Plan &plan) {
  if (plan.target().core != TensorCore::Wgmma || plan.decodes ||
      plan.converts())
    return;
  Overlap overlap(kernel, plan);
  if (plan.pairsBlocks)
    overlap.pairBlocks();
  else if (plan.schedule.pingpong)
    overlap.keepInFlight();
  else if (plan.readsScalesEarly())
    overlap.peekAhead();
}

} // namespace scalemm
