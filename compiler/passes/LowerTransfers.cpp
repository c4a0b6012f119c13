// Expects transfers that know their barriers. Leaves the instructions that move
// data into shared memory, and between the CTAs of a split.

#include "compiler/emit/Cluster.h"
#include "compiler/emit/Fragment.h"
#include "compiler/emit/Instructions.h"
#include "compiler/emit/ScaleAccess.h"
#include "compiler/passes/Passes.h"
#include "compiler/passes/Skeleton.h"
#include "compiler/schedule/Hardware.h"

using namespace mlir;
using namespace scalemm::tile;

namespace scalemm {
namespace {

using hardware::warpThreads;

Int threadInRole(KernelBuilder &b) {
  Int first = b.warp() * warpThreads;
  return first + ptx::lane(b);
}

/// Moves a copy's coordinates to the box that this CTA fetches for its sharers,
/// and returns how many bytes of shared memory the boxes before it fill.
template <typename Op>
Int moveToSlice(KernelBuilder &b, Op op, const Plan &plan,
                SmallVectorImpl<Value> &coordinates) {
  coordinates.assign(op.getCoordinates().begin(), op.getCoordinates().end());
  if (!op.getMulticast())
    return b.i32(0);
  auto map = op.getMap().template getDefiningOp<TensorMapOp>();
  Int place = Cluster(b, plan.schedule).amongSharers(*op.getMulticast());
  coordinates[1] = b(coordinates[1]) + place * map.getBox()[1];
  return place *
         (llvm::product_of(map.getBox()) * llvm::divideCeil(map.getBits(), 8));
}

void lower(KernelBuilder &b, CopyOp op, const Plan &plan) {
  SmallVector<Value> coordinates;
  Int skipped = moveToSlice(b, op, plan, coordinates) + op.getOffset();
  Value mask;
  if (op.getMulticast())
    mask = Cluster(b, plan.schedule).sharers(*op.getMulticast()).mask(b);
  ptx::loadTensor(b,
                  {.map = op.getMap(),
                   .coordinates = coordinates,
                   .shared = b.address(op.getBuffer(), op.getSlot()) + skipped,
                   .barrier = op.getBarrier(),
                   .multicastMask = mask,
                   .pair = plan.schedule.pair});
}

void lower(KernelBuilder &b, PrefetchOp op, const Plan &plan) {
  SmallVector<Value> coordinates;
  moveToSlice(b, op, plan, coordinates);
  ptx::prefetchTensor(b, op.getMap(), coordinates);
}

/// Clamping keeps reads inside the caller's buffer with no branch. What is read
/// for rows past the end reaches only outputs that are dropped.
Int clampedRow(KernelBuilder &b, const Side &side, Int row) {
  return row.min(b.extent(side.extent) - 1);
}

void lower(KernelBuilder &b, GatherOp op, const Plan &plan) {
  auto buffer = op.getBuffer().getDefiningOp<BufferOp>();
  Argument argument = *parseArgument(op.getArgument());
  unsigned bits = op.getElement().getIntOrFloatBitWidth();
  int count = buffer.getSize() / 4;
  int threads = op->getParentOfType<RoleOp>().getWarps() * warpThreads;
  Int source = b(b.parameter(ParameterKind::Pointer, argument));
  if (op.getK()) {
    Int stride = b(b.parameter(ParameterKind::ColumnStride, argument));
    Int column = b(op.getK()) / (sideOf(plan, buffer).block.k / plan.blockK);
    source = source + column.toWidth(64) * stride;
  }
  Int thread = threadInRole(b);
  auto addressOf = [&](Int entry) {
    if (!op.getBlockRows())
      return source;
    Int row = clampedRow(b, sideOf(plan, buffer),
                         b(op.getOrigin()) + entry * *buffer.getGranule());
    Int stride = op.getDense()
                     ? b.integer(bits / 8, 64)
                     : b(b.parameter(ParameterKind::RowStride, argument));
    return source + (row / op.getBlockRows()).toWidth(64) * stride;
  };

  if (op.getHint()) {
    for (int first = 0; first < count; first += threads)
      ptx::prefetchGlobal(b, addressOf((thread + first).min(count - 1)));
    return;
  }

  // All loads go first, so that their latencies overlap.
  SmallVector<Value> values;
  for (int first = 0; first < count && !op.getK(); first += threads)
    values.push_back(
        ptx::decode(b, ptx::loadGlobal(b, addressOf(thread + first), bits),
                    op.getElement()));
  Int target = b.address(buffer, op.getSlot());
  target = target + thread * 4;
  for (int first = 0; first < count; first += threads) {
    Value from =
        op.getK() ? Value(addressOf(thread + first)) : values[first / threads];
    b.when(first + threads <= count ? b.boolean(true) : thread < count - first,
           [&] {
             if (op.getK())
               ptx::copyWordAsync(b, target + first * 4, b(from));
             else
               ptx::storeShared(b, target + first * 4, from);
           });
  }
}

void lower(KernelBuilder &b, GatherChunksOp op, const Plan &plan) {
  const Side &side = sideOf(plan, op.getBuffer());
  // The role has a thread for each row of a chunk.
  Int thread = threadInRole(b);
  SmallVector<Value> words;
  for (int rows = 0; rows < plan.chunkRows(side); ++rows) {
    Int row =
        clampedRow(b, side, b(op.getOrigin()) + thread + rows * chunk::rows);
    for (int k = 0; k < plan.chunksAlongK(); ++k)
      words.push_back(loadScaleWord(b, plan, side, row,
                                    b(op.getK()) * plan.chunksAlongK() + k));
  }
  Int target = b.address(op.getBuffer(), op.getSlot());
  target = target + chunk::rowOffset(thread);
  for (auto [i, word] : llvm::enumerate(words))
    ptx::storeShared(b, target + int64_t(i) * chunk::bytes, word);
}

void lower(KernelBuilder &b, GatherBytesOp op, const Plan &plan) {
  const Side &side = sideOf(plan, op.getBuffer());
  int words = plan.blockK / side.block.k / chunk::scales;
  int threads = op->getParentOfType<RoleOp>().getWarps() * warpThreads;
  // Neighbouring lanes take a row's words, which share a cache line.
  Int thread = threadInRole(b);
  Int word = b(op.getK()) * words + thread % words;
  int count = side.held * words;
  auto rowAt = [&](int first) {
    return clampedRow(b, side,
                      b(op.getOrigin()) + thread / words + first / words);
  };
  if (op.getHint()) {
    for (int first = 0; first < count; first += threads)
      ptx::prefetchGlobal(b,
                          scaleWordAddress(b, plan, side, rowAt(first), word));
    return;
  }
  // All loads go first, so that their latencies overlap.
  SmallVector<Value> loaded;
  for (int first = 0; first < count && !op.getAsync(); first += threads)
    loaded.push_back(loadScaleWord(b, plan, side, rowAt(first), word));
  Int target = b.address(op.getBuffer(), op.getSlot()) + thread * chunk::scales;
  for (int first = 0; first < count; first += threads) {
    Int to = target + first * chunk::scales;
    b.when(first + threads <= count ? b.boolean(true) : thread < count - first,
           [&] {
             if (op.getAsync())
               ptx::copyWordAsync(
                   b, to, scaleWordAddress(b, plan, side, rowAt(first), word));
             else
               ptx::storeShared(b, to, loaded[first / threads]);
           });
  }
}

/// The partials buffer holds one tile per follower. Within a part, each group
/// of four registers is stored for all threads side by side.
class PartialsLayout {
public:
  template <typename Op>
  PartialsLayout(KernelBuilder &b, Op op, const Plan &plan)
      : start(b.address(op.getBuffer(), op.getSlot())),
        tileBytes(plan.rows.tile * plan.columns.tile * 4),
        registerBytes(plan.mathWarps() * warpThreads * 4) {
    FragmentLayout layout(op.getFragment());
    int before = layout.partStart(Axis::Rows) * plan.columns.tile +
                 layout.partStart(Axis::Columns) * plan.partRows;
    start = start + threadInRole(b) * 16 + before * 4;
  }

  Int of(Int follower) const { return start + follower * tileBytes; }
  int offset(int firstRegister) const { return firstRegister * registerBytes; }

private:
  Int start;
  int tileBytes, registerBytes;
};

void lower(KernelBuilder &b, SendOp op, const Plan &plan) {
  Cluster cluster(b, plan.schedule);
  PartialsLayout layout(b, op, plan);
  Int local = layout.of(cluster.split() - 1);
  Int remote = ptx::mapToCta(b, local, cluster.group(Ctas::SplitLeader).first);
  SmallVector<Value> values = b.read(op.getFragment());
  for (size_t i = 0; i < values.size(); i += 4)
    ptx::storeRemote(b, remote + layout.offset(i), ArrayRef(values).slice(i, 4),
                     b(op.getBarrier()));
}

void lower(KernelBuilder &b, ReceiveOp op, const Plan &plan) {
  PartialsLayout layout(b, op, plan);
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
  int followers = plan.schedule.splitK - 1;
  if (followers * op.getFragment().getType().getRegisters() <= 32) {
    for (int follower = 0; follower < followers; ++follower)
      addSumOf(b.i32(follower));
    return;
  }
  Int begin = b.i32(0);
  b.rolledLoop(begin, b.i32(followers), addSumOf);
}

template <typename... Ops>
void lowerAll(KernelOp kernel, const Plan &plan) {
  (lowerEach<Ops>(kernel,
                  [&](KernelBuilder &b, Ops op) { lower(b, op, plan); }),
   ...);
}

} // namespace

void lowerTransfers(KernelOp kernel, const Plan &plan) {
  lowerAll<CopyOp, PrefetchOp, GatherOp, GatherChunksOp, GatherBytesOp, SendOp,
           ReceiveOp>(kernel, plan);
}

} // namespace scalemm
