// The verifiers of the types, Structure.td, Memory.td and Groups.td.

#include "dialects/smm/Argument.h"
#include "dialects/tile/Rules.h"
#include "mlir/IR/Matchers.h"

namespace scalemm::tile {
namespace {

using Emit = function_ref<InFlightDiagnostic()>;

bool isScalar(Type type) {
  return type.isIntOrFloat() &&
         is_contained({4U, 6U, 8U, 16U, 32U}, type.getIntOrFloatBitWidth());
}

template <typename TakeOp, typename GiveOp>
LogicalResult verifySlot(GiveOp op) {
  auto take = op.getSlot().template getDefiningOp<TakeOp>();
  if (take && take.getChannel() == op.getChannel())
    return success();
  Operation *passed = op.getSlot().getDefiningOp();
  auto slotsOf = [](Value of) {
    return of.getDefiningOp<ChannelOp>().getSlots();
  };
  if (isa_and_nonnull<WaitOp, TakeOp>(passed) &&
      passed->getOperand(0) != op.getChannel() &&
      slotsOf(passed->getOperand(0)) == slotsOf(op.getChannel()))
    return success();
  return op.emitOpError() << "slot must come from a "
                          << TakeOp::getOperationName()
                          << " on the same channel, or be taken from another "
                             "with as many slots";
}

Rules holdsFlags(Operation *op, Value flags) {
  auto view = flags.getDefiningOp<ViewOp>();
  APInt count;
  bool known = matchPattern(view.getColumns(), m_ConstantInt(&count));
  return Rules(op).rowMajor("the view", view.getType(),
                            view.getType().getBits() == 32 && known &&
                                count == 256,
                            "words, 256 to a row");
}

/// Checks what the verifiers of single ops then rely on.
LogicalResult verifyPlace(Operation *op, KernelOp kernel) {
  Dialect *tile = kernel->getDialect();
  for (Value operand : op->getOperands()) {
    Operation *source = operand.getDefiningOp();
    if (&operand.getType().getDialect() == tile &&
        (op->getDialect() != tile || !source || source->getDialect() != tile))
      return op->emitOpError() << "takes a " << operand.getType()
                               << ", which only passes between tile ops";
  }
  if (isa_and_present<RoleOp>(op->getPrevNode()) && !isa<RoleOp>(op))
    return op->emitOpError("must come before the kernel's roles");
  if (op->getDialect() != tile ||
      isa<KernelOp, RoleOp, ParameterOp, SizeOp, AddressOp>(op) ||
      op->hasTrait<OpTrait::HasParent<KernelOp>::Impl>())
    return success();
  auto role = op->getParentOfType<RoleOp>();
  if (!role)
    return op->emitOpError("must stand in a tile.role");
  if (isa<SyncOp, SweepRowOp, MaxInCtaOp, ExpandOp, FoldOp, FlagOp, SortOp>(
          op) &&
      int(role.getWarps()) != kernel.getWarps())
    return op->emitOpError("needs all of the CTA's warps in its role");
  auto loop = op->getParentOfType<ForEachTileOp>();
  if (isa<TurnOp, MoreTilesOp, TakeTurnOp, PassTurnOp, GroupOp>(op) &&
      !(loop && loop.getWork().getDefiningOp<DenseWorkOp>()))
    return op->emitOpError("asks about the current tile, but stands in no "
                           "tile.for_each_tile over a tile.dense_work");
  return success();
}

} // namespace

LogicalResult ViewType::verify(Emit emitError, Type element, Storage storage,
                               int, int) {
  if (!isScalar(element) ||
      (storage == Storage::Swizzled && element.getIntOrFloatBitWidth() != 8))
    return emitError() << "the element is " << element << ", but must have "
                       << "4, 6, 8, 16 or 32 bits, and 8 if it is swizzled";
  return success();
}

LogicalResult BufferType::verify(Emit emitError, int slots, int rows,
                                 int columns, Type element, Layout layout,
                                 int granule, int overlap) {
  if (!isScalar(element) || std::min({slots, rows, columns, granule}) < 1 ||
      int64_t{slots} * rows * columns > 1 << 24)
    return emitError() << "a buffer needs positive extents, at most 2^24 "
                          "elements, and 4, 6, 8, 16 or 32 bits for each";
  if (element.getIntOrFloatBitWidth() == 6 &&
      (!is_contained({KMajor, Padded}, layout) || columns != 128))
    return emitError() << "a buffer of " << element
                       << " must be k_major or padded, with 128 columns";
  if (overlap < 0 || overlap >= (layout == Tensor ? columns : 1))
    return emitError() << "overlap is " << overlap << ", but must be 0, or in "
                       << "tensor memory less than the " << columns
                       << " columns";
  if (layout == Chunks &&
      (rows % 128 || columns % 4 || element.getIntOrFloatBitWidth() != 8))
    return emitError() << rows << "x" << columns << " of " << element
                       << " do not make chunks of 128x4 bytes";
  return success();
}

LogicalResult FragmentType::verify(Emit emitError, int rows, int columns,
                                   Type element, int warpRows,
                                   int warpColumns) {
  if (std::min({rows, columns, warpRows, warpColumns}) < 1 ||
      (rows % (16 * warpRows) && rows != 8 * warpRows) ||
      columns % (8 * warpColumns) ||
      !isa<Float32Type, BFloat16Type, Float16Type, Float8E5M2Type>(element))
    return emitError()
           << warpRows << "x" << warpColumns << " warps cannot hold " << rows
           << "x" << columns << " of " << element
           << ": each holds a multiple of 16x8 of f32, bf16, f16 or e5m2, "
              "or 8 rows of one";
  return success();
}

LogicalResult KernelOp::verify() {
  KernelOp kernel = *this;
  if (walk([&](Operation *op) {
        return WalkResult(verifyPlace(op, kernel));
      }).wasInterrupted())
    return failure();
  int lists =
      llvm::count_if(*getBody(), llvm::IsaPred<DenseWorkOp, GridWorkOp>);
  return Rules(*this)
      .need(getWarps() > 0 && getWarps() <= 32, "the number of warps",
            getWarps(), "from 1 to 32")
      .need(!getPair() || getCluster()[0] % 2 == 0, "the cluster's height",
            getCluster()[0], "even for a pair")
      .need(bool(getRegisters()) == bool(getSpareRegisters()),
            "the trade of registers", "one-sided",
            "both `registers` and `leaving`, or neither")
      .need(lists <= 1, "the number of lists of work", lists, "0 or 1");
}

LogicalResult RoleOp::verify() {
  return Rules(*this).need(
      getWarps() && getTeams() && getWarps() % getTeams() == 0,
      "the number of warps", getWarps(),
      "a positive multiple of its " + Twine(getTeams()) + " teams");
}

LogicalResult ForEachTileOp::verify() {
  Type i32 = Builder(*this).getI32Type();
  return Rules(*this).arguments({i32, i32, i32, i32},
                                "the tile's origin and its range of K");
}

LogicalResult ForEachKOp::verify() {
  Builder builder(*this);
  return Rules(*this).arguments({builder.getI32Type(), builder.getI1Type()},
                                "the block, and whether one came before it");
}

LogicalResult CommitOp::verify() { return verifySlot<AcquireOp>(*this); }
LogicalResult ReleaseOp::verify() { return verifySlot<WaitOp>(*this); }

LogicalResult ParameterOp::verify() {
  Type type = getType();
  bool scalar = getKind() == ParameterKind::Scalar;
  constexpr StringLiteral scalars[] = {"alpha", "beta", "epsilon"};
  return Rules(*this)
      .name(getArgument(), scalar ? ArrayRef(scalars) : argumentNames)
      .need(type.isF32() == scalar, "the result", type,
            "f32 for a scalar, and otherwise i64");
}

LogicalResult SizeOp::verify() {
  return Rules(*this).name(getSize(), sizeNames);
}

LogicalResult ViewOp::verify() {
  size_t strides = getType().getStorage() == Storage::Strided ? 2 : 1;
  APInt rows;
  bool pairsUp =
      !getPairs() || (matchPattern(getRows(), m_ConstantInt(&rows)) &&
                      rows.urem(2 * uint64_t{getPairs()}) == 0 &&
                      getType().getStorage() != Storage::ColumnMajor);
  return Rules(*this)
      .need(getStrides().size() == strides, "the number of strides",
            getStrides().size(), Twine(strides))
      .need(pairsUp && (getPairs() || !getAdjacent()), "pairs", getPairs(),
            "a divisor of half of a constant number of stored rows");
}

LogicalResult TensorMapOp::verify() {
  ViewType view = getView().getType();
  BufferType buffer = getBuffer().getType();
  Layout layout = buffer.getLayout();
  bool fits = false, paired = declarationOf<ViewOp>(getView()).getPairs();
  if (view.getStorage() == Storage::Swizzled)
    fits = layout == Chunks && view.getBlockColumns();
  else if (view.getStorage() == Storage::ColumnMajor)
    fits = is_contained({MnMajor, Boxes}, layout) && !view.hasBlocks();
  else if (view.getStorage() == Storage::RowMajor)
    fits = is_contained({KMajor, Padded, Boxes}, layout) && !view.hasBlocks();
  return Rules(*this)
      .need(fits && view.getElement() == buffer.getElement(), "the buffer",
            buffer, "of the view's element, in a layout that keeps its order")
      .need(buffer.getBoxRows() <= 256 &&
                (buffer.getRowBytes() <= 128 ||
                 (layout == KMajor && buffer.getRowBytes() == 256)),
            "the buffer", buffer,
            "at most 256 rows of 128 bytes, or of 256 if k_major")
      .need(layout != Chunks || (!getClip() && !paired), "the buffer", buffer,
            "of elements, for clip or pairs")
      .need(!paired || (!getClip() && layout != Boxes), "the view", "paired",
            "plain for clip or boxes");
}

LogicalResult GatherOp::verify() {
  ViewType view = getView().getType();
  BufferType buffer = getBuffer().getType();
  Rules rules(*this);
  bool strided = view.getStorage() == Storage::Strided;
  rules.need(bool(getColumn()) == (view.getBlockColumns() || !strided),
             "the view", view,
             "one that varies along a row, or has words, just if a column is "
             "given");
  if (strided)
    return rules.vector(buffer).need(view.getBits() >= (getAsync() ? 32 : 16),
                                     "the view", view,
                                     "of 16 or 32 bits, and 32 for async");
  if (buffer.getLayout() == Chunks)
    rules.warps(4).need(!getHint(), "the buffer", buffer, "plain for a hint");
  return rules.need(is_contained({Plain, Chunks}, buffer.getLayout()) &&
                        buffer.getBits() >= 8 &&
                        buffer.getRowBytes() % 4 == 0 &&
                        view.getElement() == buffer.getElement() &&
                        is_contained({Storage::RowMajor, Storage::Swizzled},
                                     view.getStorage()),
                    "the buffer", buffer,
                    "whole words of a row_major or swizzled view's scales");
}

LogicalResult StageOp::verify() {
  ViewType view = getFrom().getType();
  BufferType buffer = getTo().getType();
  return Rules(*this).square(buffer).rowMajor(
      "the view", view, view.getElement() == buffer.getElement(),
      "with the buffer's element");
}

LogicalResult FlushOp::verify() {
  Rules rules = Rules(*this).staged(getTo(), getFrom(), getMap());
  BufferType buffer = getFrom().getType();
  if (getMap())
    return rules;
  return rules
      .need(buffer.getLayout() == Chunks, "the buffer", buffer,
            "chunks if there is no map")
      .warps(4);
}

LogicalResult SwizzleOp::verify() {
  ViewType plain = getFrom().getType(), swizzled = getTo().getType();
  if (plain.getStorage() == Storage::Swizzled)
    std::swap(plain, swizzled);
  return Rules(*this).warps(4).rowMajor(
      "the plain view", plain,
      swizzled.getStorage() == Storage::Swizzled && plain.getBits() == 8,
      "bytes, beside a swizzled view");
}

LogicalResult ClearOp::verify() {
  BufferType buffer = getBuffer().getType();
  return Rules(*this).warps(4).need(buffer.getLayout() == Chunks &&
                                        buffer.getRows() == 128 &&
                                        buffer.getColumns() <= 8,
                                    "the buffer", buffer, "one or two chunks");
}

LogicalResult PutOp::verify() {
  return Rules(*this).code(getValue(), getView().getType(), getMax());
}

LogicalResult ExpandOp::verify() {
  ViewType from = getFrom().getType(), to = getTo().getType();
  ViewType scales = getScales() ? getScales().getType() : nullptr;
  BufferType scratch = getScratch().getType();
  bool decodable = scales
                       ? areNarrowScales(from.getElement(), scales.getElement(),
                                         scales.getBlockColumns())
                       : from.getBits() == 8;
  Rules rules(*this);
  APInt rows;
  if (auto view = getFrom().getDefiningOp<ViewOp>();
      view && from.getStorage() == Storage::ColumnMajor)
    rules.need(decodable && from.getBits() == 8 && !from.hasBlocks() &&
                   matchPattern(view.getRows(), m_ConstantInt(&rows)) &&
                   rows.urem(4) == 0,
               "the operand", from,
               "FP8 in a multiple of 4 rows, if it is column_major");
  else
    rules.rowMajor("the operand", from, decodable,
                   "FP8, or elements with MX or NV scales");
  return rules.rowMajor("the result", to, to.getElement().isBF16(), "bf16")
      .need(scratch.getLayout() == KMajor && scratch.getRows() == 8 &&
                scratch.getRowBytes() == 256,
            "the scratch buffer", scratch, "k_major 8x128 bf16")
      .warps(scratch.getSlots());
}

LogicalResult FoldOp::verify() {
  ViewType from = getFrom().getType(), to = getTo().getType();
  ViewType scales = getToScales().getType();
  return Rules(*this)
      .rowMajor("the operand", from,
                from.getBits() == 4 &&
                    isa<Float8E8M0FNUType>(getScales().getType().getElement()),
                "FP4 with MX scales")
      .rowMajor("the result", to, isa<Float8E5M2Type>(to.getElement()), "e5m2")
      .need(scales.getElement().isF32() && !scales.getBlockColumns(),
            "the result's scales", scales, "an f32 for each row");
}

LogicalResult FlagOp::verify() {
  uint32_t ctas = (*this)->getParentOfType<KernelOp>().getCtas().value_or(-1);
  return holdsFlags(*this, getFlags())
      .wordPerWarp(getScratch().getType())
      .need(ctas <= 256, "the kernel's ctas", "unbounded or larger",
            "at most 256: each needs a flag");
}

LogicalResult RequireOp::verify() { return holdsFlags(*this, getFlags()); }

LogicalResult CutsOp::verify() {
  BufferType table = getTable().getType();
  auto work = getResult().hasOneUse()
                  ? dyn_cast<DenseWorkOp>(*getResult().user_begin())
                  : nullptr;
  return Rules(*this)
      .words("the offsets", getOffsets().getType())
      .need(bool(getAxis()) != bool(getDepth()), "the cut", "not one",
            "either along an axis, or of K with a depth")
      .need(work && table.getLayout() == Plain && table.getSlots() == 3 &&
                table.getRows() == int(work.getBatch()) &&
                table.getRowBytes() == 4,
            "the table", table,
            "three slots of a plain word for each product of one dense_work")
      .need(getCleared().empty() ||
                (getAxis() && getBounds() == Bounds::Ends && !getSettled()),
            "the number of cleared views", getCleared().size(),
            "0, but for ends along an axis that are not settled");
}

LogicalResult WindowOp::verify() {
  auto map = getWhole().getDefiningOp<TensorMapOp>();
  Rules rules(*this);
  rules
      .need(map || getWhole().getDefiningOp<ViewOp>(), "the whole", "a window",
            "a tile.view or a tile.tensor_map")
      .need(bool(getStride()) == (getIndex() && !map), "the stride",
            getStride() ? "given" : "missing", "given just for a view's index");
  return map ? rules.need(bool(getIndex()) == bool(map.getStack()) &&
                              (!map.getClip() || map.getClip() == getAxis()),
                          "the map", "another kind",
                          "a stack just if there is an index, and clip no "
                          "other axis")
             : rules;
}

LogicalResult SortOp::verify() {
  BufferType scratch = getScratch().getType();
  int warps = (*this)->getParentOfType<KernelOp>().getWarps();
  return Rules(*this)
      .words("the ids", getIds().getType())
      .words("the rows", getRows().getType())
      .words("the ends", getEnds().getType())
      .need(scratch.getLayout() == Plain && scratch.getRowBytes() == 8 &&
                scratch.getRows() >= warps,
            "the scratch buffer", scratch, "two plain words for each warp");
}

LogicalResult IndexAtOp::verify() {
  return Rules(*this).words("the view", getView().getType());
}

} // namespace scalemm::tile
