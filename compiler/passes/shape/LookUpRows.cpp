// Expects MMAs of an MXFP4 stage by an FP8 one, each followed by its promotion.
// Leaves them reading e5m2 from registers. A K block with a scale that e5m2
// cannot hold is multiplied a run at a time, and its scales applied in f32.

#include "compiler/emit/Decoding.h"
#include "compiler/passes/Passes.h"
#include "compiler/passes/shape/Epilogue.h"
#include "mlir/IR/IRMapping.h"

#include <cmath>

using namespace mlir;
using namespace scalemm::tile;

namespace scalemm {

static void multiply(Skeleton &b, MmaOp mma, Value scales, Value only) {
  const Plan &plan = b.plan;
  int depth = plan.blockK / 2;
  auto type =
      b.getType<FragmentType>(plan.partRows, depth, b.type(Element::E5M2),
                              plan.warpRows, plan.warpColumns);
  Value stored = ReadRowsOp::create(
      b, b.getType<tile::VectorType>(), mma.getLhs(), mma.getLhsSlot(), scales,
      Value(), Value(), 0, /*in_order=*/false, mma.getRow());
  for (int half : {0, 1}) {
    Value rows = DecodeOp::create(b, type, stored, half, only);
    Value accumulate = b.boolean(half);
    auto piece = cast<MmaOp>(b.clone(*mma));
    piece.getLhsMutable().assign(rows);
    piece.getLhsSlotMutable().clear();
    piece.getAccumulateMutable().assign(accumulate);
    piece.setK(half * depth);
  }
}

/// The scales are checked while the MMAs run, whose product is dropped if they
/// do not fit.
static void lookUpPart(Skeleton &b, MmaOp mma, Value scales) {
  Value stage = mma.getLhs(), slot = mma.getLhsSlot();
  Operation *await = mma->getNextNode();
  SmallVector<Operation *> rest;
  for (Operation *op = await; !isa<PromoteOp>(op);)
    rest.push_back(op = op->getNextNode());

  b.setInsertionPoint(mma);
  multiply(b, mma, scales, nullptr);
  Value fits =
      FitsOp::create(b, b.getI1Type(), stage, slot, scales, mma.getRow());
  PeekOp::create(b, slot.getDefiningOp<WaitOp>().getChannel());
  b.setInsertionPointAfter(rest.back());
  auto promote = [&](bool releasing) {
    IRMapping values;
    for (Operation *op : rest)
      if (releasing || !isa<ReleaseOp>(op))
        b.clone(*op, values);
  };
  b.when(
      b(fits), [&] { promote(true); },
      [&] {
        Int first = b.i32(0);
        b.rolledLoop(first, b.i32(lookup::runsInBlock), [&](Int run) {
          multiply(b, mma, scales, run);
          b.clone(*await);
          RescaleOp::create(b, stage, slot, scales, mma.getRow(), run,
                            mma.getInto());
          promote(false);
        });
        for (Operation *op : make_filter_range(rest, llvm::IsaPred<ReleaseOp>))
          b.clone(*op);
      });
  for (Operation *op : llvm::reverse(rest))
    op->erase();
  mma.erase();
}

void lookUpRows(KernelOp kernel, const Plan &plan, Value scales) {
  Skeleton b(kernel, plan);
  for (MmaOp mma : findAll<MmaOp>(kernel))
    lookUpPart(b, mma, scales);
  Epilogue(b).multiply([&] { return b.f32(std::ldexp(1, -lookup::excess)); });
}

} // namespace scalemm
