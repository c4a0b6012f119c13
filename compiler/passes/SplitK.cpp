// Expects every CTA to store its own sum. Where the schedule splits K, leaves
// the followers sending theirs to the leader, which alone runs the epilogue.
// The reduction stays on chip, and its order is fixed.

#include "compiler/emit/Cluster.h"
#include "compiler/passes/Passes.h"
#include "compiler/passes/Skeleton.h"

using namespace mlir;
using namespace scalemm::tile;

namespace scalemm {

void splitK(KernelOp kernel, const Plan &plan) {
  if (plan.schedule.splitK == 1)
    return;
  Skeleton b(kernel, plan);
  for (GatherOp gather : findAll<GatherOp>(kernel))
    if (!gather.getK())
      gather->getParentOfType<RoleOp>().setOnly(Ctas::SplitLeader);

  SmallVector<StoreOp> stores = findAll<StoreOp>(kernel);
  Block *tileBody = stores.front()->getBlock();
  SmallVector<Operation *> epilogue;
  for (Operation *op = &tileBody->back(); !isa<ForEachKOp, AwaitOp>(op);
       op = op->getPrevNode())
    epilogue.insert(epilogue.begin(), op);

  Value channel = b.channel("partials", 1);
  channel.getDefiningOp<ChannelOp>().setRemote(true);
  Value buffer = b.buffer("partials", plan.partialsBuffer());
  b.setInsertionPointToEnd(tileBody);
  b.when(
      Cluster(b, plan.schedule).is(Ctas::SplitLeader),
      [&] {
        Value slot = b.wait(channel);
        for (StoreOp store : stores)
          ReceiveOp::create(b, buffer, slot, store.getFragment());
        b.when(b(MoreTilesOp::create(b, b.getI1Type())),
               [&] { b.release(slot, Signal::Warp, Ctas::SplitFollowers); });
        for (Operation *op : epilogue)
          op->moveBefore(b.getInsertionBlock(), b.getInsertionPoint());
      },
      [&] {
        Value slot = b.acquire(channel);
        for (StoreOp store : stores)
          SendOp::create(b, store.getFragment(), buffer, slot, Value());
        b.commit(slot, Signal::Sends, Ctas::SplitLeader);
      });
}

} // namespace scalemm
