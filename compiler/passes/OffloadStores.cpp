// Expects math warps that hand their own output to the copy engine, whose short
// queue holds them up until nearly all of it has left the SM. Where the
// schedule offloads, leaves them filling a buffer for the whole tile, which a
// helper stores during the next tile's MMAs.

#include "compiler/passes/Passes.h"
#include "compiler/passes/Skeleton.h"

using namespace mlir;
using namespace scalemm::tile;

namespace scalemm {

/// The role that fetches the epilogue's vectors is idle for most of a tile, and
/// no warp may be left for another.
static ForEachTileOp helperLoop(Skeleton &b) {
  RoleOp role;
  for (GatherOp gather : findAll<GatherOp>(b.kernel))
    if (!gather.getK())
      role = gather->getParentOfType<RoleOp>();
  if (!role)
    role = b.role("store", 1, [&] {
      b.forEachTile([&](TileOrigin) { b.awaitPredecessor(); });
    });
  return findAll<ForEachTileOp>(role).front();
}

void offloadStores(KernelOp kernel, const Plan &plan) {
  if (!plan.schedule.offload)
    return;
  Skeleton b(kernel, plan);
  SmallVector<StoreOp> stores = findAll<StoreOp>(kernel);
  Value map = stores.front().getMap(), staging = stores.front().getStaging();
  Value channel = b.channel("output", 1);
  b.setInsertionPoint(stores.front());
  Value filling = b.acquire(channel);
  b.setInsertionPointAfter(stores.back());
  b.commit(filling, Signal::Writes, Ctas::Self);
  for (StoreOp store : stores)
    store.getMapMutable().clear();

  Block *body = helperLoop(b).getBody();
  b.setInsertionPointToEnd(body);
  Value full = b.wait(channel);
  FlushOp::create(b, staging, body->getArgument(0), body->getArgument(1), map);
  b.release(full, Signal::Warp, Ctas::Self);
}

} // namespace scalemm
