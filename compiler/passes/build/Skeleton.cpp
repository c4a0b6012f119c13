#include "compiler/passes/build/Skeleton.h"

#include "compiler/emit/Cluster.h"
#include "compiler/schedule/Workspace.h"

using namespace mlir;
using namespace scalemm::tile;

namespace scalemm {

Origin Skeleton::originOf(const Side &side, Argument argument,
                          int64_t inRow) const {
  if (!plan.folded)
    return {argument};
  FoldLayout layout(plan.problem);
  int64_t start = side.data == Argument::A ? layout.startOfA : layout.flagBytes;
  return {Argument::Workspace, start + inRow, Extent{layout.rowBytes}};
}

Value Skeleton::dataView(const Side &side) {
  return view(toString(side.data), originOf(side, side.data, 0), side.extent,
              plan.k, type(side.operand.element),
              side.mnMajor() ? Storage::ColumnMajor : Storage::RowMajor);
}

Value Skeleton::scaleView(const Side &side) {
  return TileBuilder::scaleView(
      toString(side.scale), originOf(side, side.scale, plan.problem.k),
      side.extent, plan.k, side.operand,
      side.site == Site::Operand || side.site == Site::Native
          ? Storage::RowMajor
          : Storage::Strided);
}

Value Skeleton::zeroView(const Side &side) {
  return view(toString(Argument::BZero), {Argument::BZero}, side.extent, plan.k,
              getI8Type(), Storage::RowMajor, 1, side.block.k);
}

Value Skeleton::resultView(Argument argument, Type element) {
  Extent m = Extent::of(Size::M), n = {outputColumns(plan.problem)};
  return plan.schedule.swap
             ? view(toString(argument), {argument}, n, m, element,
                    Storage::ColumnMajor)
             : view(toString(argument), {argument}, m, n, element);
}

Type Skeleton::outputType() {
  const std::optional<Operand> &quantized = plan.problem.quantizedOutput;
  return quantized ? type(quantized->element) : type(plan.problem.output);
}

std::pair<Value, Value> Skeleton::outputOrigin(WorkItem item) {
  auto along = [&](const Side &side, Value origin) {
    return side.pairs ? Value((*this)(origin) / 2) : origin;
  };
  return {along(plan.rows, item.row), along(plan.columns, item.column)};
}

Value Skeleton::stagingBuffer() {
  return buffer("d_tile", plan.stagingBuffer(), outputType());
}

Value Skeleton::flagsView() {
  return view("flags", {Argument::Workspace, 0, Extent()}, {1},
              {FoldLayout::flags}, getI32Type());
}

Value Skeleton::dataBuffer(const Side &side, BufferShape shape,
                           StringRef prefix) {
  return buffer(prefix + toString(side.data) + "_tile", shape,
                type(!prefix.empty() && plan.decodes ? plan.decoded
                                                     : side.operand.element));
}

Value Skeleton::scaleBuffer(const Side &side, BufferShape shape) {
  return buffer(toString(side.scale) + "_tile", shape,
                side.site == Site::Promote ? getF32Type()
                                           : type(side.block.type));
}

Value Skeleton::firstHeld(WorkItem item, const Side &side) {
  Int first(*this, item.along(&side == &plan.rows));
  return side.held == side.tile ? first
                                : first + Cluster(*this).inPair() * side.held;
}

std::optional<Sharers> Skeleton::sharersOf(const Side &side) const {
  if (side.sharers == 1)
    return std::nullopt;
  return &side == &plan.rows ? Sharers::Rows : Sharers::Columns;
}

RoleOp Skeleton::scaleRole(int warps, Value channel, Signal signal, Ctas to,
                           function_ref<void(WorkItem, Int, Value)> fill) {
  return role("scales", warps, [&] {
    forEachTile([&](WorkItem item) {
      awaitPredecessor();
      forEachK(item, [&](Int, Int) {
        Value slot = acquire(channel);
        fill(item, currentK(), slot);
        commit(slot, signal, to);
      });
    });
  });
}

void Skeleton::forEachK(WorkItem item, function_ref<void(Int, Int)> body) {
  auto op = ForEachKOp::create(*this, item.firstBlock, item.lastBlock);
  Block &block = op.getRegion().emplaceBlock();
  Int k(*this, block.addArgument(getI32Type(), getLoc()));
  Int afterFirst(*this, block.addArgument(getI1Type(), getLoc()));
  appendTo(&block, [&] { body(k, afterFirst); });
}

Int Skeleton::currentK() {
  return (*this)(getInsertionBlock()->getArgument(0)) * plan.blockK;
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

RoleOp vectorsRole(KernelOp kernel) {
  for (GatherOp gather : findAll<GatherOp>(kernel))
    if (!gather.getColumn())
      return gather->getParentOfType<RoleOp>();
  return nullptr;
}

} // namespace scalemm
