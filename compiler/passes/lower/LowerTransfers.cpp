// Expects transfers that know their barriers. Leaves the instructions of the
// copy engine, and those that move sums between the CTAs of a split.

#include "compiler/emit/Cluster.h"
#include "compiler/emit/Fragment.h"
#include "compiler/emit/Instructions.h"
#include "compiler/passes/lower/Lowering.h"
#include "compiler/passes/lower/MapGeometry.h"
#include "compiler/problem/Hardware.h"

using namespace mlir;
using namespace scalemm::tile;

namespace scalemm {
namespace {

/// Visits the boxes that this CTA copies of a slot that starts at a position,
/// each with its coordinates and its place in the slot.
template <typename Op>
void forEachBox(KernelBuilder &b, Op op,
                function_ref<void(ValueRange, Int offset)> visit) {
  MapGeometry geometry(op.getMap());
  TensorMapOp map = geometry.map;
  BufferType type = map.getBuffer().getType();
  Int slice = map.getMulticast() ? Cluster(b).amongSharers(*map.getMulticast())
                                 : b.i32(0);
  int rowBytes = type.getRowBytes() / geometry.panels;
  int boxBytes = type.getBoxRows() * rowBytes;
  for (int panel = 0; panel < geometry.panels; ++panel)
    for (int row = 0; row < type.getRows(); row += type.getBoxRows()) {
      Int column =
          b(op.getColumn()) + panel * type.getColumns() / geometry.panels;
      SmallVector<Value> coordinates =
          geometry.at(b, b(op.getRow()) + row, column, slice);
      visit(coordinates, slice * (boxBytes / geometry.slices) +
                             (panel * type.getRows() + row) * rowBytes);
    }
}

void lower(KernelBuilder &b, CopyOp op) {
  auto map = declarationOf<TensorMapOp>(op.getMap());
  Cluster cluster(b);
  Value mask;
  if (map.getMulticast())
    mask = cluster.sharers(*map.getMulticast()).mask(b);
  Int slot = b.address(map.getBuffer(), op.getSlot());
  forEachBox(b, op, [&](ValueRange coordinates, Int offset) {
    ptx::loadTensor(b, {.map = b.address(map),
                        .coordinates = coordinates,
                        .shared = slot + offset,
                        .barrier = op.getBarrier(),
                        .multicastMask = mask,
                        .pair = cluster.pair,
                        .evictFirst = map.getStreamed()});
  });
}

void lower(KernelBuilder &b, PrefetchOp op) {
  forEachBox(b, op, [&](ValueRange coordinates, Int) {
    ptx::prefetchTensor(b, b.address(op.getMap()), coordinates);
  });
}

/// The partials buffer holds one tile per follower. Within a part, each group
/// of four registers is stored for all threads side by side.
class PartialsLayout {
public:
  template <typename Op>
  PartialsLayout(KernelBuilder &b, Op op)
      : followers(op.getChained() ? 1 : Cluster(b).splits - 1),
        start(b.address(op.getBuffer(), op.getSlot())) {
    BufferType buffer = op.getBuffer().getType();
    FragmentType part = op.getFragment().getType();
    tileBytes = buffer.getRows() * buffer.getRowBytes() / followers;
    registerBytes = part.getWarps() * hardware::warpThreads * 4;
    FragmentLayout layout(op.getFragment());
    int before = layout.partStart(Axis::Rows) * buffer.getColumns() +
                 layout.partStart(Axis::Columns) * part.getRows();
    start = start + ptx::threadInTeam(b) * 16 + before * 4;
  }

  Int of(Int follower) const { return start + follower * tileBytes; }
  int offset(int firstRegister) const { return firstRegister * registerBytes; }

  const int followers;

private:
  Int start;
  int tileBytes, registerBytes;
};

void lower(KernelBuilder &b, SendOp op) {
  Cluster cluster(b);
  PartialsLayout layout(b, op);
  Int local = layout.of(op.getChained() ? b.i32(0) : cluster.split() - 1);
  Ctas to = op.getChained() ? Ctas::SplitEarlier : Ctas::SplitLeader;
  Int remote = ptx::mapToCta(b, local, cluster.group(to).first);
  SmallVector<Value> values = b.read(op.getFragment());
  for (size_t i = 0; i < values.size(); i += 4)
    ptx::storeRemote(b, remote + layout.offset(i), ArrayRef(values).slice(i, 4),
                     b(op.getBarrier()));
}

void lower(KernelBuilder &b, ReceiveOp op) {
  PartialsLayout layout(b, op);
  auto addSumOf = [&](Int follower) {
    SmallVector<Value> sums = b.read(op.getFragment());
    Int start = layout.of(follower);
    for (size_t i = 0; i < sums.size(); i += 4)
      for (auto [j, value] : llvm::enumerate(
               ptx::loadShared(b, start + layout.offset(i), b.getF32Type(), 4)))
        sums[i + j] = b.add(sums[i + j], value);
    b.write(op.getFragment(), sums);
  };
  // ptxas starts all unrolled loads at once, which is fastest while they fit.
  int followers = layout.followers;
  if (followers * op.getFragment().getType().getRegisters() <= 32) {
    for (int follower = 0; follower < followers; ++follower)
      addSumOf(b.i32(follower));
    return;
  }
  Int begin = b.i32(0);
  b.rolledLoop(begin, b.i32(followers), addSumOf);
}

} // namespace

LogicalResult lowerTransfers(KernelOp kernel) {
  for (TensorMapOp map : kernel.getOps<TensorMapOp>())
    if (map.getMulticast() && !targetOf(kernel).multicast)
      return map.emitOpError() << "multicasts, which " << kernel.getArch()
                               << " cannot; let each CTA copy for itself";
  auto unconnected = kernel.walk([](Operation *op) -> WalkResult {
    auto copy = dyn_cast<CopyOp>(op);
    auto send = dyn_cast<SendOp>(op);
    if ((copy && !copy.getBarrier()) || (send && !send.getBarrier()))
      return op->emitOpError(
          "signals no barrier; commit its slot after it, and run "
          "tile-lower-channels first");
    return success();
  });
  if (unconnected.wasInterrupted())
    return failure();
  lowerAll<CopyOp, PrefetchOp, SendOp, ReceiveOp>(
      kernel, [](KernelBuilder &b, auto op) { lower(b, op); });
  return success();
}

} // namespace scalemm
