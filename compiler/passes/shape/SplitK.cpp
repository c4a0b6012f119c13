// Expects every CTA to store its own sum. Where the schedule splits K, leaves
// the followers sending theirs to the leader, which alone runs the epilogue.
// The reduction stays on chip, and its order is fixed. Where the leader has no
// room for all their sums, each CTA adds the next one's and passes it on.

#include "compiler/emit/Cluster.h"
#include "compiler/passes/Passes.h"
#include "compiler/passes/build/Skeleton.h"

using namespace mlir;
using namespace scalemm::tile;

namespace scalemm {

void splitK(KernelOp kernel, const Plan &plan) {
  if (plan.schedule.splitK == 1)
    return;
  Skeleton b(kernel, plan);
  if (RoleOp role = vectorsRole(kernel))
    role.setOnly(Ctas::SplitLeader);

  EpilogueOp sums = findAll<EpilogueOp>(kernel).front();
  Block *tileBody = sums->getBlock();
  SmallVector<Operation *> epilogue;
  for (Operation *op = &tileBody->back(); !isa<ForEachKOp, AwaitOp>(op);
       op = op->getPrevNode())
    epilogue.insert(epilogue.begin(), op);

  Value channel = b.channel("partials", 1);
  channel.getDefiningOp<ChannelOp>().setRemote(true);
  Value buffer = b.buffer("partials", plan.partialsBuffer(), b.getF32Type());
  b.setInsertionPointToEnd(tileBody);
  bool chained = plan.chainsSums();
  auto receive = [&] {
    Value slot = b.wait(channel);
    for (Value part : sums.getFragments())
      ReceiveOp::create(b, buffer, slot, part, chained);
    b.when(b(MoreTilesOp::create(b, b.getI1Type())), [&] {
      b.release(slot, Signal::Warp,
                chained ? Ctas::SplitLater : Ctas::SplitFollowers);
    });
  };
  if (chained)
    b.when(Cluster(b).split() < plan.schedule.splitK - 1, receive);
  b.when(
      Cluster(b).is(Ctas::SplitLeader),
      [&] {
        if (!chained)
          receive();
        for (Operation *op : epilogue)
          op->moveBefore(b.getInsertionBlock(), b.getInsertionPoint());
      },
      [&] {
        Value slot = b.acquire(channel);
        for (Value part : sums.getFragments())
          SendOp::create(b, buffer, slot, part, Value(), chained);
        b.commit(slot, Signal::Sends,
                 chained ? Ctas::SplitEarlier : Ctas::SplitLeader);
      });
}

} // namespace scalemm
