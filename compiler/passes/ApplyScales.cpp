// Expects the bare pipeline. Leaves one whose stores yield the scaled sum.
// There is one pattern for each site, and none for any pair. Scales at the
// operand site are left to the next pass, which decodes their elements.

#include "compiler/passes/Epilogue.h"
#include "compiler/passes/Passes.h"
#include "compiler/schedule/Hardware.h"

using namespace mlir;
using namespace scalemm::tile;

namespace scalemm {
namespace {

void applyInEpilogue(Skeleton &b) {
  Epilogue epilogue(b);
  SmallVector<VectorInput> vectors = b.plan.scaleVectors(Site::Epilogue);
  llvm::append_range(vectors, b.plan.globalScaleVectors());
  for (const VectorInput &vector : vectors)
    epilogue.multiply(epilogue.stage(vector));
}

/// Sends every MMA to one partial sum, which is then added to the MMA's part.
class Promotion {
public:
  explicit Promotion(Skeleton &b)
      : b(b), plan(b.plan), mmas(findAll<MmaOp>(b.kernel)),
        release(userOf<ReleaseOp>(mmas.front().getSlot())),
        vectors(plan.scaleVectors(Site::Promote)),
        shared(plan.scalesShareOperandChannel()),
        together(shared && plan.readsScalesEarly() && !plan.decodes) {}

  void apply() {
    if (!vectors.empty())
      supplyScales();
    for (AwaitOp await : findAll<AwaitOp>(b.kernel))
      await.erase();
    b.setInsertionPoint(mmas.front()->getParentOp());
    partial = FragmentOp::create(b, mmas.front().getInto().getType(), 0, 0);
    for (MmaOp mma : mmas)
      promote(mma);
  }

private:
  void supplyScales() {
    int stages = plan.schedule.stages;
    channel = shared ? release.getChannel() : b.channel("scales", stages);
    int values = 0;
    for (const VectorInput &vector : vectors) {
      buffers.push_back(b.vectorBuffer(vector, stages));
      values += vector.count;
    }
    // Each value's address stays in a register, and helper warps have few.
    int warps = shared && values > 160 ? 2 : 1;
    b.scaleRole(warps, channel, Signal::Gathers, Ctas::Self,
                [&](TileOrigin origin, Int k, Value slot) {
                  for (auto [vector, buffer] : llvm::zip(vectors, buffers))
                    b.gather(vector, origin, k, buffer, slot);
                });
  }

  SmallVector<Value> loadScales(Value slot, Value total) {
    SmallVector<Value> scales;
    auto part = total.getDefiningOp<FragmentOp>();
    for (auto [vector, buffer] : llvm::zip(vectors, buffers)) {
      // Parts that cover the same scales share one read of them.
      int first = vector.alongRows ? part.getRow() : part.getColumn();
      Value &load = loads[{buffer, vector.count > 1 ? first : 0}];
      if (!load || !together)
        load = LoadOp::create(b, b.getType<tile::VectorType>(), buffer, slot,
                              total);
      scales.push_back(load);
    }
    return scales;
  }

  void promote(MmaOp mma) {
    Value total = mma.getInto();
    total.getDefiningOp<FragmentOp>().setZeroed(true);
    mma.getIntoMutable().assign(partial);
    b.setInsertionPoint(mma);
    mma.getAccumulateMutable().assign(b.boolean(false));
    bool last = mma == mmas.back();

    if (!shared) {
      b.setInsertionPointAfter(release);
      AwaitOp::create(b, partial);
      Value slot = b.wait(channel);
      PromoteOp::create(b, partial, total, loadScales(slot, total));
      b.release(slot, Signal::Warp, Ctas::Self);
      return;
    }
    // Reading the scales first hides their latency behind the MMAs, and frees
    // the stage before the promotion.
    bool early = plan.readsScalesEarly();
    SmallVector<Value> scales;
    if (together)
      b.setInsertionPoint(mmas.front());
    if (early)
      scales = loadScales(mma.getSlot(), total);
    b.setInsertionPointAfter(mma);
    AwaitOp::create(b, partial);
    if (!early)
      scales = loadScales(mma.getSlot(), total);
    auto op = PromoteOp::create(b, partial, total, scales);
    // The scales' loads may still be in flight at the release. That is safe
    // only because cp.async refills them, and not the copy engine.
    if (last) {
      release.setSignal(Signal::Warp);
      if (early)
        release->moveBefore(op);
    }
  }

  Skeleton &b;
  const Plan &plan;
  SmallVector<MmaOp> mmas;
  ReleaseOp release;
  SmallVector<VectorInput, 2> vectors;
  bool shared;
  /// All parts' scales are read at once.
  bool together;
  DenseMap<std::pair<Value, int>, Value> loads;
  Value channel, partial;
  SmallVector<Value> buffers;
};

/// Swizzled scales already are chunks, so the copy engine takes them as they
/// are.
void copyChunks(Skeleton &b, const Side &side, CommitOp commit, Value buffer) {
  const Plan &plan = b.plan;
  bool alongRows = &side == &plan.rows;
  // The map cuts chunks into the smallest lines that can be copied apart.
  constexpr int64_t lineBytes = 128, chunkLines = chunk::bytes / lineBytes;
  int64_t lines =
      swizzledBytes(scaleShape(side.operand.scaling, 1, plan.problem.k)) /
      lineBytes;
  int64_t stageLines = plan.chunksAlongK() * chunkLines;
  Extent chunkRows =
      side.extent.mDivisor
          ? Extent{.mDivisor = chunk::rows}
          : Extent{llvm::divideCeilSigned(side.extent.fixed, chunk::rows)};
  Value map =
      b.tensorMap(side.scale, 32, {{lineBytes / 4}, {lines}, chunkRows},
                  {lineBytes, lineBytes * lines},
                  {lineBytes / 4, stageLines / side.scaleSharers, 1}, 0);
  b.setInsertionPoint(commit);
  Int line = b(commit->getBlock()->getArgument(0)) * stageLines;
  Int firstRow = b(originAt(commit).along(alongRows)) / chunk::rows;
  for (int row = 0; row < plan.chunkRows(side); ++row) {
    SmallVector<Value> coordinates = {b.i32(0), line, firstRow + row};
    auto copy =
        CopyOp::create(b, map, coordinates, buffer, commit.getSlot(), Value(),
                       SharersAttr(), row * stageLines * lineBytes);
    if (side.scaleSharers > 1)
      copy.setMulticast(alongRows ? Sharers::Rows : Sharers::AllColumns);
  }
}

void applyNatively(Skeleton &b) {
  const Plan &plan = b.plan;
  MmaOp mma = findAll<MmaOp>(b.kernel).front();
  auto commit = userOf<CommitOp>(findAll<CopyOp>(b.kernel).front().getSlot());
  SmallVector<BufferOp> gathered;
  SmallVector<Value> inTensorMemory;
  for (const Side *side : {&plan.rows, &plan.columns}) {
    BufferOp chunks = b.buffer(toString(side->scale), plan.chunkBuffer(*side));
    chunks.setAxis(axisOf(plan, *side));
    BufferOp staged =
        b.buffer(toString(side->scale), plan.tensorScaleBuffer(*side));
    staged.setTensor(true);
    inTensorMemory.push_back(staged);
    if (side->gathered)
      gathered.push_back(chunks);
    else
      copyChunks(b, *side, commit, chunks);
    b.setInsertionPoint(mma);
    StageScalesOp::create(b, chunks, mma.getSlot(), staged);
  }
  mma.getScalesMutable().assign(inTensorMemory);
  mma.getPositionMutable().assign(
      {mma->getBlock()->getArgument(0), originAt(mma).column});

  if (!gathered.empty())
    b.scaleRole(hardware::warpgroupWarps, commit.getChannel(), Signal::Writes,
                commit.getTo(), [&](TileOrigin origin, Int k, Value slot) {
                  for (BufferOp chunks : gathered)
                    GatherChunksOp::create(
                        b, origin.along(chunks.getAxis() == Axis::Rows), k,
                        chunks, slot);
                });
}

} // namespace

void applyScales(KernelOp kernel, const Plan &plan) {
  Skeleton b(kernel, plan);
  if (plan.native())
    applyNatively(b);
  if (plan.promotes)
    Promotion(b).apply();
  applyInEpilogue(b);
}

} // namespace scalemm
