// Expects MMAs of an MXFP4 stage by an FP8 one, each followed by its promotion.
// Leaves them reading e5m2 from registers. A K block with a scale that e5m2
// cannot hold is multiplied a run at a time, and its scales applied in f32.

#include "compiler/emit/Decoding.h"
#include "compiler/passes/Passes.h"
#include "compiler/passes/shape/Epilogue.h"

#include <cmath>

using namespace mlir;
using namespace scalemm::tile;

namespace scalemm {

static void lookUpPart(Skeleton &b, MmaOp mma, Value scales) {
  const Plan &plan = b.plan;
  Value stage = mma.getLhs(), slot = mma.getLhsSlot();
  SmallVector<Operation *> rest;
  for (Operation *op = mma; !isa<PromoteOp>(op);)
    if (op = op->getNextNode(); !isa<ReleaseOp>(op))
      rest.push_back(op);

  b.setInsertionPoint(mma);
  Int fits =
      b(FitsOp::create(b, b.getI1Type(), stage, slot, scales, mma.getRow()));
  Int zero = b.i32(0), one = b.i32(1);
  b.rolledLoop(zero, b.select(fits, one, b.i32(runsInBlock)), [&](Int run) {
    Value runs = ReadRunsOp::create(b, b.getType<tile::VectorType>(), stage,
                                    slot, scales, mma.getRow(), fits, run);
    int depth = plan.blockK / 2;
    auto type =
        b.getType<FragmentType>(plan.partRows, depth, b.type(Element::E5M2),
                                plan.warpRows, plan.warpColumns);
    for (int half : {0, 1}) {
      Value rows = DecodeOp::create(b, type, runs, half);
      Value accumulate = b.boolean(half);
      auto piece = cast<MmaOp>(b.clone(*mma));
      piece.getLhsMutable().assign(rows);
      piece.getLhsSlotMutable().clear();
      piece.getAccumulateMutable().assign(accumulate);
      piece.setK(half * depth);
    }
    for (Operation *op : rest) {
      op->moveBefore(b.getInsertionBlock(), b.getInsertionPoint());
      if (isa<AwaitOp>(op))
        b.when(fits ^ 1, [&] {
          RescaleOp::create(b, stage, slot, scales, mma.getRow(), run,
                            mma.getInto());
        });
    }
  });
  mma.erase();
}

void lookUpRows(KernelOp kernel, const Plan &plan, Value scales) {
  Skeleton b(kernel, plan);
  for (MmaOp mma : findAll<MmaOp>(kernel))
    lookUpPart(b, mma, scales);
  Epilogue(b).multiply([&] { return b.f32(std::ldexp(1, -lookupExcess)); });
}

} // namespace scalemm
