// Expects an oriented smm.gemm. Leaves beside it a tile.kernel that multiplies
// the stored elements with no scale or epilogue: a load role and a math role,
// joined by the operands channel. It is the same on every target.

#include "compiler/emit/Cluster.h"
#include "compiler/passes/Gemm.h"
#include "compiler/passes/Passes.h"
#include "compiler/passes/Skeleton.h"
#include "compiler/schedule/Hardware.h"

using namespace mlir;
using namespace scalemm::tile;

namespace scalemm {
namespace {

using hardware::operandRowBytes;

struct OperandPath {
  const Side &side;
  Value map;
  Value buffer;
};

class PipelineBuilder : Skeleton {
public:
  PipelineBuilder(KernelOp kernel, const Plan &plan)
      : Skeleton(kernel, plan),
        operands(channel("operands", plan.schedule.stages)),
        paths{declare(plan.rows), declare(plan.columns)} {}

  void build() {
    role("load", 1, [&] { emitLoads(); }).setElected(true);
    role("math", plan.teamWarps(), [&] { emitMath(); });
  }

private:
  Value mapOf(const Side &side) {
    bool padded = plan.padded(side);
    Extent k = {padded
                    ? plan.problem.k
                    : plan.problem.k * elementBits(side.operand.element) / 8};
    int bytes = plan.stageRowBytes(side);
    if (side.mnMajor()) {
      int width = Plan::boxWidth(side);
      return tensorMap(side.data, 8, {side.extent, k}, {0},
                       {width, bytes / side.sharers}, width > 16 ? width : 0);
    }
    // Warps read shorter rows without conflicts as they lie.
    return tensorMap(side.data, padded ? 4 : 8, {k, side.extent}, {0},
                     {bytes, side.held / side.sharers},
                     bytes == operandRowBytes ? bytes : 0);
  }

  OperandPath declare(const Side &side) {
    Value map = mapOf(side);
    return {side, map, buffer(toString(side.data), plan.operandBuffer(side))};
  }

  /// Visits the boxes of both operands' K block, each with its place in a slot.
  void forEachBox(
      TileOrigin origin, Int k,
      function_ref<void(const OperandPath &, ValueRange, int offset)> visit) {
    for (const OperandPath &path : paths) {
      const Side &side = path.side;
      Int first(*this, origin.along(&side == &plan.rows));
      if (side.held != side.tile)
        first = first + Cluster(*this, plan.schedule).inPair() * side.held;
      int bytes = plan.stageRowBytes(side);
      // Maps count packed FP4 in bytes, and all else in elements.
      Int alongK = k * std::min(bytes, plan.blockK);
      if (!side.mnMajor()) {
        visit(path, {alongK, first}, 0);
        continue;
      }
      for (int row = 0; row < side.held; row += Plan::boxWidth(side))
        visit(path, {first + row, alongK}, row * bytes);
    }
  }

  SharersAttr multicast(const Side &side) {
    if (side.sharers == 1)
      return nullptr;
    return SharersAttr::get(
        getContext(), &side == &plan.rows ? Sharers::Rows : Sharers::Columns);
  }

  void emitLoads() {
    const Schedule &schedule = plan.schedule;
    forEachTile([&](TileOrigin origin) {
      awaitPredecessor();
      forEachK([&](Int k, Int) {
        Value slot = acquire(operands);
        forEachBox(origin, k,
                   [&](const OperandPath &path, ValueRange at, int offset) {
                     CopyOp::create(*this, path.map, at, path.buffer, slot,
                                    Value(), multicast(path.side), offset);
                   });
        commit(slot, Signal::Copies,
               schedule.pair ? Ctas::PairLeader : Ctas::Self);
        if (!schedule.prefetch)
          return;
        Int ahead = k + schedule.prefetch;
        when(ahead < plan.kBlocks, [&] {
          forEachBox(
              origin, ahead, [&](const OperandPath &path, ValueRange at, int) {
                PrefetchOp::create(*this, path.map, at, multicast(path.side));
              });
        });
      });
    });
  }

  SmallVector<FragmentOp> declareParts() {
    auto type = getType<FragmentType>(plan.partRows, plan.partColumns,
                                      plan.warpRows, plan.warpColumns);
    SmallVector<FragmentOp> parts;
    for (int row = 0; row < plan.rows.tile; row += plan.partRows)
      for (int column = 0; column < plan.columns.tile;
           column += plan.partColumns)
        parts.push_back(FragmentOp::create(*this, type, row, column));
    return parts;
  }

  void emitMath() {
    Value map, staging;
    if (plan.storeColumns) {
      SmallVector<int64_t> box = {plan.storeWidth, plan.storeHeight()};
      int size = byteSize(plan.problem.output);
      int width = box[0] * size;
      map = tensorMap(Argument::D, 8 * size, {{plan.problem.n}, {0, 1}}, {0},
                      box, width > 16 ? width : 0);
      staging = buffer("d", plan.stagingBuffer());
    }

    forEachTile([&](TileOrigin origin) {
      awaitPredecessor();
      SmallVector<FragmentOp> parts = declareParts();
      forEachK([&](Int, Int afterFirst) {
        Value slot = wait(operands);
        for (FragmentOp part : parts)
          MmaOp::create(*this, paths[0].buffer, paths[1].buffer, slot, part,
                        Value(), afterFirst, ValueRange(), ValueRange(),
                        part.getRow(), part.getColumn(), Value(), ValueRange());
        release(slot, Signal::Mma, Ctas::Sharers);
      });
      for (FragmentOp part : parts)
        AwaitOp::create(*this, part);
      for (FragmentOp part : parts) {
        auto store = StoreOp::create(*this, part, origin.row, origin.column,
                                     map, staging);
        Block &body = store.getRegion().emplaceBlock();
        Value sum = body.addArgument(getF32Type(), getLoc());
        appendTo(&body, [&] { YieldOp::create(*this, sum); });
      }
    });
  }

  Value operands;
  std::array<OperandPath, 2> paths;
};

} // namespace

LogicalResult buildPipeline(smm::GemmOp gemm) {
  FailureOr<Plan> plan = planOf(gemm);
  if (failed(plan))
    return failure();
  if (plan->schedule.swap != gemm.getTransposed() || plan->schedule.fold)
    return gemm.emitOpError("is not oriented as its schedule asks; run "
                            "smm-orient first");
  KernelBuilder b(gemm);
  b.setInsertionPointAfter(gemm);
  auto kernel = KernelOp::create(b, gemm.getSymName(), buildPipelineName,
                                 nullptr, nullptr, nullptr);
  kernel.getRegion().emplaceBlock();
  PipelineBuilder(kernel, *plan).build();
  return success();
}

} // namespace scalemm
