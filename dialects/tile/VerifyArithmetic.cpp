// The verifiers of Products.td and Elements.td.

#include "dialects/tile/Rules.h"

namespace scalemm::tile {
namespace {

bool isOperand(BufferType type) {
  return is_contained({KMajor, Padded, MnMajor}, type.getLayout());
}

/// Whether a buffer has words for each row of an i4 stage, in which `op` finds
/// the values of its groups.
template <typename Op>
bool holdsGroups(Op op, BufferType type) {
  int groups = op.getGroup() ? 128 / op.getGroup() : 1;
  return op.getStage().getType().getElement().isInteger(4) &&
         type.getLayout() == Plain &&
         type.getRows() == op.getStage().getType().getRows() &&
         type.getColumns() == std::max(groups, 32 / type.getBits()) &&
         (op.getFrom() || !op.getGroup() || type.getColumns() == groups);
}

template <typename Op>
Rules decodes(Op op, Type into) {
  BufferType stage = op.getStage().getType();
  BufferType scales = op.getScales() ? op.getScales().getType() : nullptr;
  BufferType zeros = op.getZeros() ? op.getZeros().getType() : nullptr;
  Type element = stage.getElement();
  Rules rules(op);
  rules
      .need((isa<Float8E4M3FNType, Float8E5M2Type, Float6E2M3FNType,
                 Float6E3M2FNType, Float4E2M1FNType, BFloat16Type, Float16Type>(
                 element) ||
             element.isInteger(4)) &&
                stage.getColumns() == 128,
            "the stage", stage, "128 columns of FP8, FP6, FP4, i4, bf16 or f16")
      .need(scales || element.isInteger() || stage.getBits() >= 8, "the stage",
            stage, "FP8 if it has no scales")
      .need(stage.getBits() != 6 || stage.getLayout() == KMajor, "the stage",
            stage, "k_major, if it has 6 bits")
      .need(stage.getBits() < 16 ||
                (stage.getLayout() == KMajor && !op.getInOrder()),
            "the stage", stage, "k_major and not in_order, if it has 16 bits")
      .need(is_contained({0U, 32U, 64U, 128U}, op.getGroup()), "the group",
            op.getGroup(), "0, 32, 64 or 128");
  if (failed(rules))
    return rules;
  if (zeros)
    rules.need(zeros.getElement().isInteger(8) && holdsGroups(op, zeros),
               "the buffer of zero points", zeros,
               "plain words of i8 for the groups of an i4 stage");
  if (!scales)
    return rules;
  if (element.isInteger(4))
    return rules.need(
        isa<BFloat16Type, Float16Type, Float32Type>(scales.getElement()) &&
            holdsGroups(op, scales),
        "the buffer of scales", scales,
        "plain words of bf16, f16 or f32 for the stage's groups");
  return rules
      .need(scales.getLayout() == Plain && stage.getBits() <= 8 &&
                scales.getRows() == stage.getRows() &&
                areNarrowScales(element, scales.getElement(),
                                128 / scales.getColumns()),
            "the buffer of scales", scales,
            "plain MX or NV scales of the stage")
      .need(!into.isF16() || !isa<Float8E8M0FNUType>(scales.getElement()),
            "the result's element", into, "bf16, which has MX's range");
}

template <typename Op>
Rules readsRuns(Op op) {
  BufferType stage = op.getStage().getType(), scales = op.getScales().getType();
  auto role = op->template getParentOfType<RoleOp>();
  int warps = role.getWarps() / role.getTeams();
  int rows = op.getRow() + 16 * warps;
  return Rules(op)
      .need(warps % 4 == 0, "the number of warps", warps, "a multiple of 4")
      .need(isa<Float4E2M1FNType>(stage.getElement()) &&
                stage.getLayout() == KMajor && stage.getColumns() == 128 &&
                stage.getRows() >= rows,
            "the stage", stage,
            "k_major FP4, with 128 columns and " + Twine(rows) +
                " rows or more")
      .need(isa<Float8E8M0FNUType>(scales.getElement()) &&
                scales.getLayout() == Plain && scales.getColumns() == 4 &&
                scales.getRows() == stage.getRows(),
            "the buffer of scales", scales, "plain MX scales of the stage");
}

template <typename Op>
LogicalResult verifyPartials(Op op) {
  int split = op->template getParentOfType<KernelOp>().getCluster()[2];
  BufferType buffer = op.getBuffer().getType();
  auto part = op.getFragment().template getDefiningOp<FragmentOp>();
  int rows = part.getRow() + part.getType().getRows();
  return Rules(op)
      .need(split > 1, "the cluster's split", split, "at least 2")
      .need(buffer.getLayout() == Plain && buffer.getElement().isF32() &&
                buffer.getRows() >= (op.getChained() ? 1 : split - 1) * rows &&
                buffer.getColumns() >=
                    int(part.getColumn() + part.getType().getColumns()),
            "the buffer", buffer, "a plain tile of f32 for each follower");
}

} // namespace

LogicalResult FragmentOp::verify() {
  return Rules(*this).warps(getType().getWarps());
}

LogicalResult WriteOp::verify() {
  size_t registers = getFragment().getType().getRegisters();
  return Rules(*this).need(getValues().size() == registers,
                           "the number of values", getValues().size(),
                           Twine(registers));
}

LogicalResult ConvertOp::verify() {
  BufferType stage = getStage().getType(), to = getTo().getType();
  Type element = to.getElement(), stored = stage.getElement();
  bool wide = isa<BFloat16Type, Float16Type>(element);
  Rules rules = wide ? decodes(*this, element) : Rules(*this);
  bool moves = (stage.getLayout() == MnMajor ||
                (getTo() == getStage() && stage.getBits() == 8)) &&
               !getScales() && !getZeros() && element == stored;
  bool splits = element.isBF16() &&
                (stored.isF16() || (stored.isInteger(4) && getScales()));
  int terms = to.getColumns() / stage.getColumns();
  return rules.warps(4)
      .need(to.getLayout() == KMajor && to.getRows() == stage.getRows() &&
                to.getColumns() == terms * stage.getColumns() &&
                (wide || moves),
            "the result", to,
            "k_major in the stage's shape: 16 bits, or an mn_major stage's "
            "elements")
      .need(terms == 1 || (splits && terms <= 3), "the result", to,
            "one term, or up to three of bf16 from f16 or scaled i4")
      .need(stage.getBits() < 16 || element == stored || terms > 1,
            "the result", to, "exact: the stage's elements, or several terms");
}

LogicalResult ReadRowsOp::verify() {
  BufferType stage = getStage().getType();
  Type into = Builder(*this).getBF16Type();
  for (Operation *user : (*this)->getUsers())
    if (auto decode = dyn_cast<DecodeOp>(user))
      into = decode.getType().getElement().isF16()
                 ? decode.getType().getElement()
                 : into;
  return decodes(*this, into)
      .need(stage.getLayout() == KMajor && stage.getBits() <= 8, "the stage",
            stage, "k_major, with at most 8 bits");
}

LogicalResult FitsOp::verify() { return readsRuns(*this); }

LogicalResult RescaleOp::verify() {
  FragmentType sums = getFragment().getType();
  return readsRuns(*this).need(sums.getRows() == 16 * sums.getWarps(),
                               "the fragment", sums, "16 rows in each warp");
}

LogicalResult DecodeOp::verify() {
  FragmentType type = getType();
  auto rows = getRows().getDefiningOp<ReadRowsOp>();
  Rules rules(*this);
  rules
      .need(getHalf() < 2 && rows, "the half", getHalf(),
            "0 or 1, of a tile.read_rows")
      .need(!type.getElement().isF32() && type.getColumns() == 64 &&
                type.getRows() == 16 * type.getWarps(),
            "the result", type, "16x64 bf16, f16 or e5m2 in each warp");
  if (failed(rules))
    return rules;
  if (!isa<Float8E5M2Type>(type.getElement()))
    return rules.need(!getOnly(), "the result", type, "e5m2 for only one run");
  BufferType stage = rows.getStage().getType();
  return rules.need(
      isa<Float4E2M1FNType>(stage.getElement()) && rows.getScales() &&
          isa<Float8E8M0FNUType>(rows.getScales().getType().getElement()) &&
          !rows.getInOrder(),
      "the stage", stage, "MXFP4, and not in_order, to become e5m2");
}

LogicalResult StageScalesOp::verify() {
  BufferType chunks = getChunks().getType(), to = getTo().getType();
  return Rules(*this).need(
      chunks.getLayout() == Chunks &&
          to == BufferType::get(getContext(), 1, chunks.getRows(),
                                chunks.getColumns(), chunks.getElement(),
                                Tensor, 1, 0),
      "the result", to, "one slot of the same chunks, in tensor memory");
}

LogicalResult MmaOp::verify() {
  auto lhs = dyn_cast<BufferType>(getLhs().getType());
  auto tensor = dyn_cast<BufferType>(getInto().getType());
  auto sums = dyn_cast<FragmentType>(getInto().getType());
  BufferType rhs = getRhs().getType();
  Rules rules(*this);
  rules
      .need(lhs ? isOperand(lhs) && getLhsSlot()
                : bool(getLhs().getDefiningOp<DecodeOp>()),
            "lhs", getLhs().getType(), "a slot of an operand, or a tile.decode")
      .need(isOperand(rhs), "rhs", rhs, "k_major, padded or mn_major")
      .need(sums || (tensor.getLayout() == Tensor && getIntoSlot() &&
                     tensor.getElement().isF32()),
            "the sum", getInto().getType(),
            "a fragment, or a slot of f32 in tensor memory");
  int depth = lhs ? lhs.getColumns() : 64;
  rules.need(int(getK()) + depth <= rhs.getColumns(), "rhs", rhs,
             Twine(getK() + depth) + " columns or more");
  int ctas = (*this)->getParentOfType<KernelOp>().getPair() ? 2 : 1;
  int rows = getRow() + (sums ? sums.getRows() : tensor.getRows());
  int columns =
      getColumn() + (sums ? sums.getColumns() : tensor.getColumns()) / ctas;
  rules
      .need(!lhs || rows <= lhs.getRows(), "lhs", getLhs().getType(),
            Twine(rows) + " rows or more")
      .need(columns <= rhs.getRows(), "rhs", rhs,
            Twine(columns) + " rows or more")
      .need(getScales().size() == 2 || getScales().empty(),
            "the number of scale buffers", getScales().size(), "0 or 2");
  for (auto [side, value] : llvm::enumerate(getScales())) {
    auto load = value.getDefiningOp<LoadOp>();
    auto scales = load ? load.getBuffer().getType()
                       : dyn_cast<BufferType>(value.getType());
    rules.need(load ? load.getFragment() == getInto() &&
                          load.getAxis() == Axis(side)
                    : bool(scales),
               "a scale", "from elsewhere",
               "a buffer, or a tile.load for this sum: along its rows, and "
               "then its columns");
    if (failed(rules))
      break;
    rules.need((load || scales.getLayout() == Tensor) &&
                   areNarrowScales(rhs.getElement(), scales.getElement(),
                                   depth / scales.getColumns()),
               "a buffer of scales", scales,
               load ? "the block's MX or NV scales"
                    : "the block's MX or NV scales, in tensor memory");
  }
  return rules;
}

LogicalResult FetchOp::verify() {
  BufferType buffer = getBuffer().getType();
  FragmentType sums = getFragment().getType();
  return Rules(*this).need(
      buffer.getLayout() == Tensor && buffer.getRows() == sums.getRows() &&
          buffer.getColumns() == sums.getColumns() && sums.getWarpRows() == 4,
      "the buffer", buffer, "tensor memory in the shape of a fragment by 4xN");
}

LogicalResult SendOp::verify() { return verifyPartials(*this); }
LogicalResult ReceiveOp::verify() { return verifyPartials(*this); }
LogicalResult LoadOp::verify() {
  BufferType type = getBuffer().getType();
  if ((*this)->use_empty() ||
      !llvm::all_of((*this)->getUsers(), llvm::IsaPred<MmaOp>))
    return Rules(*this).vector(type);
  auto part = getFragment().getDefiningOp<FragmentOp>();
  int rows = getAxis() == Axis::Rows
                 ? part.getRow() + part.getType().getRows()
                 : part.getColumn() + part.getType().getColumns();
  return Rules(*this).need(
      is_contained({Plain, Chunks}, type.getLayout()) && type.getRows() >= rows,
      "the buffer", type,
      "plain or chunks, with " + Twine(rows) + " rows or more");
}

LogicalResult PromoteOp::verify() {
  Rules rules(*this);
  for (Value scales : getScales()) {
    auto load = scales.getDefiningOp<LoadOp>();
    rules.need(load && load.getFragment().getType() == getTotal().getType(),
               "a scale", "from elsewhere", "a tile.load for such a fragment");
  }
  return rules;
}

LogicalResult EpilogueOp::verify() {
  Rules rules(*this);
  rules.takesElement().need(!getFragments().empty(), "the number of parts", 0,
                            "at least 1");
  for (Type type : getFragments().getTypes()) {
    auto part = cast<FragmentType>(type);
    int held = part.getColumns() / part.getWarpColumns();
    rules.need(getWidth() && getWidth() % 8 == 0 && held % getWidth() == 0,
               "the width", getWidth(),
               "a multiple of 8 that divides a warp's " + Twine(held) +
                   " columns");
  }
  return rules;
}

LogicalResult PairOp::verify() {
  if (getBody()->empty() || !isa<YieldOp>(getBody()->back()))
    return emitOpError("must end with a tile.yield");
  Type f32 = Builder(*this).getF32Type();
  return Rules(*this)
      .arguments({f32, f32}, "the two of a pair")
      .need(getEvery() && getEvery() % 8 == 0, "every", getEvery(),
            "a positive multiple of 8");
}

LogicalResult SweepSquareOp::verify() {
  return Rules(*this).square(getSource().getType()).takesElement();
}

LogicalResult SweepRowOp::verify() {
  ViewType view = getSource().getType();
  return Rules(*this).takesElement().rowMajor(
      "the view", view, view.getBits() >= 16, "elements of 16 or 32 bits");
}

LogicalResult SweepTileOp::verify() {
  ViewType view = getSource().getType();
  return Rules(*this)
      .takesElement()
      .need(getRun() == 4 || getRun() == 8, "the run", getRun(), "4 or 8")
      .rowMajor("the view", view, view.getBits() <= 16,
                "elements of up to 16 bits");
}

LogicalResult ElementOp::verify() {
  return Rules(*this).vector(getBuffer().getType());
}

LogicalResult AmaxOp::verify() {
  auto epilogue = dyn_cast<EpilogueOp>((*this)->getParentOp());
  uint32_t most = epilogue ? epilogue.getWidth() : 128;
  return Rules(*this).need(llvm::isPowerOf2_32(getColumns()) &&
                               getColumns() >= 16 && most % getColumns() == 0,
                           "the block", getColumns(),
                           "a power of two from 16 that divides " +
                               Twine(most));
}

LogicalResult MaxInCtaOp::verify() {
  return Rules(*this).wordPerWarp(getScratch().getType());
}

LogicalResult SumInCtaOp::verify() {
  return Rules(*this).wordPerWarp(getScratch().getType());
}

LogicalResult MeasureOp::verify() {
  size_t count = llvm::range_size((*this)->getBlock()->getOps<MeasureOp>());
  return Rules(*this).need(count == 1, "the sweep's number of measures", count,
                           "1");
}

LogicalResult ScaleOp::verify() {
  auto element = dyn_cast<FloatType>(getElement());
  bool stands = getRule() == ScaleRule::E4M3 &&
                llvm::equal(getGlobal().getTypes(), getResultTypes());
  return Rules(*this)
      .need(element && element.getWidth() <= 8, "the element", getElement(),
            "a float of at most 8 bits")
      .need(getGlobal().empty() || stands, "the rule", stringifyEnum(getRule()),
            "e4m3, under a code and a multiplier");
}

LogicalResult ApplyOp::verify() {
  if (getBody()->empty() || !isa<YieldOp>(getBody()->back()))
    return emitOpError("must end with a tile.yield");
  return Rules(*this).takesElement();
}

LogicalResult StoreOp::verify() {
  ViewType view = getView().getType();
  if (getEnabled() && getEnabled().getParentBlock() == (*this)->getBlock())
    return emitOpError(
        "has a condition from inside its region, but takes only one that "
        "is the same for all elements");
  if (getMap() && !getStaging())
    return emitOpError("has a map but no staging buffer to copy from");
  Rules rules = getStaging()
                    ? Rules(*this).staged(getView(), getStaging(), getMap())
                    : Rules(*this);
  if (view.hasBlocks())
    return rules.code(getValue(), view, getMax())
        .need(!getStaging() || isa<SweepSquareOp>((*this)->getParentOp()),
              "a store of scales", "staged",
              "direct outside a tile.sweep_square");
  bool epilogue = isa<EpilogueOp>((*this)->getParentOp());
  if (epilogue && getMap()) {
    BufferType boxes = getStaging().getType();
    auto parent = cast<EpilogueOp>((*this)->getParentOp());
    int height = cast<FragmentType>(parent.getFragments().front().getType())
                     .getStripRows(),
        width = parent.getWidth();
    if (view.getStorage() == Storage::ColumnMajor)
      std::swap(height, width);
    rules.need(boxes.getRows() == height && boxes.getColumns() == width &&
                   boxes.getSlots() %
                           (*this)->getParentOfType<RoleOp>().getWarps() ==
                       0,
               "the buffer", boxes,
               "a ring of " + Twine(height) + "x" + Twine(width) +
                   " boxes for each warp");
  }
  return rules
      .need(getValue().getType().isF32() && !getMax(), "the view", view,
            "one with blocks for a code or a max")
      .need(epilogue ? view.getStorage() <= Storage::ColumnMajor
                     : view.getStorage() == Storage::RowMajor && !getStaging(),
            "the view", view,
            "row_major; only an epilogue takes column_major or boxes")
      .need(!getStaging() || !getEnabled(), "a store through boxes",
            "conditional", "unconditional");
}

} // namespace scalemm::tile
