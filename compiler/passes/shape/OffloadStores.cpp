// Expects math warps that store their own output. The copy engine's short queue
// would hold them up until nearly all of it has left the SM. Where the schedule
// offloads, leaves them filling a buffer for the whole tile, which a helper
// stores during the next tile's MMAs.

#include "compiler/passes/Passes.h"
#include "compiler/passes/build/Skeleton.h"

using namespace mlir;
using namespace scalemm::tile;

namespace scalemm {

/// The role that fetches the epilogue's vectors is idle for most of a tile, and
/// no warp may be left for another.
static ForEachTileOp helperLoop(Skeleton &b) {
  RoleOp role = vectorsRole(b.kernel());
  if (!role)
    role = b.role("store", 1, [&] {
      b.forEachTile([&](WorkItem) { b.awaitPredecessor(); });
    });
  return findAll<ForEachTileOp>(role).front();
}

void offloadStores(KernelOp kernel, const Plan &plan) {
  if (!plan.schedule.offload)
    return;
  Skeleton b(kernel, plan);
  StoreOp store = findAll<StoreOp>(kernel).front();
  store.getStagingMutable().assign(b.stagingBuffer());
  Value map = b.tensorMap(store.getView(), store.getStaging());
  Value channel = b.channel("output", 1);
  b.setInsertionPoint(store->getParentOp());
  Value filling = b.acquire(channel);
  b.setInsertionPointAfter(store->getParentOp());
  b.commit(filling, Signal::Writes, Ctas::Self);

  ForEachTileOp loop = helperLoop(b);
  b.setInsertionPointToEnd(loop.getBody());
  Value full = b.wait(channel);
  auto [row, column] = b.outputOrigin(itemAt(loop));
  FlushOp::create(b, store.getStaging(), store.getView(), row, column, map);
  b.release(full, Signal::Warp, Ctas::Self);
}

} // namespace scalemm
