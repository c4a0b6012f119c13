#include "compiler/passes/Skeleton.h"

#include "compiler/passes/Gemm.h"

using namespace mlir;
using namespace scalemm::tile;

namespace scalemm {

TileOrigin originAt(Operation *op) {
  Block *body = op->getParentOfType<ForEachTileOp>().getBody();
  return {body->getArgument(0), body->getArgument(1)};
}

Axis axisOf(const Plan &plan, const Side &side) {
  return &side == &plan.rows ? Axis::Rows : Axis::Columns;
}

const Side &sideOf(const Plan &plan, Value buffer) {
  return buffer.getDefiningOp<BufferOp>().getAxis() == Axis::Rows
             ? plan.rows
             : plan.columns;
}

Skeleton::Skeleton(KernelOp kernel, const Plan &plan)
    : KernelBuilder(kernel), kernel(kernel), plan(plan) {
  setInsertionPointToEnd(kernel.getBody());
}

void Skeleton::moveToDeclarations() {
  Block *body = KernelOp(kernel).getBody();
  setInsertionPoint(body, find_if(*body, llvm::IsaPred<RoleOp>));
}

Value Skeleton::channel(StringRef label, int slots) {
  InsertionGuard guard(*this);
  moveToDeclarations();
  return ChannelOp::create(*this, getType<ChannelType>(), label, slots,
                           /*remote=*/false, nullptr);
}

BufferOp Skeleton::buffer(const Twine &label, Allocation allocation) {
  InsertionGuard guard(*this);
  moveToDeclarations();
  return BufferOp::create(*this, getType<BufferType>(), label.str(),
                          allocation.slots, allocation.size,
                          allocation.alignment, false, nullptr, nullptr,
                          allocation.overlap, nullptr);
}

Value Skeleton::vectorBuffer(const VectorInput &vector, int slots) {
  BufferOp op = buffer(toString(vector.argument), vector.allocation(slots));
  op.setAxis(vector.alongRows ? Axis::Rows : Axis::Columns);
  op.setGranule(vector.granule);
  return op;
}

Value Skeleton::tensorMap(Argument argument, int bits, ArrayRef<Extent> extents,
                          ArrayRef<int64_t> strides, ArrayRef<int64_t> box,
                          int swizzle) {
  InsertionGuard guard(*this);
  moveToDeclarations();
  SmallVector<int64_t> encoded;
  for (Extent extent : extents)
    encoded.push_back(extent.mDivisor ? -extent.mDivisor : extent.fixed);
  return TensorMapOp::create(*this, getI64Type(), toString(argument), bits,
                             encoded, strides, box, swizzle);
}

RoleOp Skeleton::role(StringRef label, int warps, Body body) {
  InsertionGuard guard(*this);
  setInsertionPointToEnd(KernelOp(kernel).getBody());
  auto op = RoleOp::create(*this, label, warps, false, nullptr);
  appendTo(&op.getRegion().emplaceBlock(), body);
  return op;
}

void Skeleton::scaleRole(int warps, Value channel, Signal signal, Ctas to,
                         function_ref<void(TileOrigin, Int, Value)> fill) {
  role("scales", warps, [&] {
    forEachTile([&](TileOrigin origin) {
      awaitPredecessor();
      forEachK([&](Int k, Int) {
        Value slot = acquire(channel);
        fill(origin, k, slot);
        commit(slot, signal, to);
      });
    });
  });
}

void Skeleton::awaitPredecessor() { AwaitPredecessorOp::create(*this); }

void Skeleton::forEachTile(function_ref<void(TileOrigin)> body) {
  auto op = ForEachTileOp::create(*this);
  Block &block = op.getRegion().emplaceBlock();
  TileOrigin origin = {block.addArgument(getI32Type(), getLoc()),
                       block.addArgument(getI32Type(), getLoc())};
  appendTo(&block, [&] { body(origin); });
}

void Skeleton::forEachK(function_ref<void(Int, Int)> body) {
  auto op = ForEachKOp::create(*this);
  Block &block = op.getRegion().emplaceBlock();
  Int k(*this, block.addArgument(getI32Type(), getLoc()));
  Int afterFirst(*this, block.addArgument(getI1Type(), getLoc()));
  appendTo(&block, [&] { body(k, afterFirst); });
}

Value Skeleton::acquire(Value channel) {
  return AcquireOp::create(*this, getI32Type(), channel);
}

Value Skeleton::wait(Value channel) {
  return WaitOp::create(*this, getI32Type(), channel);
}

void Skeleton::commit(Value slot, Signal signal, Ctas to) {
  CommitOp::create(*this, slot.getDefiningOp<AcquireOp>().getChannel(), slot,
                   signal, to);
}

ReleaseOp Skeleton::release(Value slot, Signal signal, Ctas to) {
  return ReleaseOp::create(*this, slot.getDefiningOp<WaitOp>().getChannel(),
                           slot, signal, to);
}

void Skeleton::gather(const VectorInput &vector, TileOrigin origin, Value k,
                      Value buffer, Value slot) {
  GatherOp::create(*this, toString(vector.argument),
                   origin.along(vector.alongRows), k, buffer, slot,
                   typeOf(getContext(), vector.type), vector.blockRows,
                   /*dense=*/vector.argument == Argument::Bias, /*hint=*/false);
}

} // namespace scalemm
