#include "compiler/passes/build/TileBuilder.h"

using namespace mlir;
using namespace scalemm::tile;

namespace scalemm {

WorkItem itemAt(Operation *op) {
  auto arguments =
      !isa<ForEachTileOp>(op)
          ? op->getParentOfType<ForEachTileOp>().getRegion().getArguments()
          : op->getRegion(0).getArguments();
  return {arguments[0], arguments[1], arguments[2], arguments[3]};
}

KernelOp createKernel(Operation *op, const Twine &entry, Arch arch) {
  OpBuilder builder(op);
  KernelOp::Properties properties;
  properties.entry = FlatSymbolRefAttr::get(builder.getStringAttr(entry));
  properties.arch = builder.getStringAttr(toString(arch));
  auto kernel = KernelOp::create(builder, op->getLoc(), TypeRange(),
                                 ValueRange(), properties);
  kernel.getRegion().emplaceBlock();
  return kernel;
}

TileBuilder::TileBuilder(KernelOp kernel) : KernelBuilder(kernel) {
  setInsertionPointToEnd(kernel.getBody());
}

Int TileBuilder::size(Extent value, unsigned bits) {
  for (Operation &op : *kernel().getBody())
    if (op.getNumResults() == 1 && op.getResult(0).getType().isInteger(bits) &&
        (*this)(op.getResult(0)).asExtent() == value)
      return (*this)(op.getResult(0));
  return declare([&] { return extent(value, bits); });
}

Value TileBuilder::channel(StringRef label, int slots) {
  return declare([&] {
    return ChannelOp::create(*this, getType<ChannelType>(), label, slots,
                             /*remote=*/false, nullptr);
  });
}

Value TileBuilder::buffer(const Twine &label, BufferShape shape, Type element) {
  auto type =
      getType<BufferType>(shape.slots, shape.rows, shape.columns, element,
                          shape.layout, shape.granule, shape.overlap);
  return declare(
      [&] { return BufferOp::create(*this, type, label.str(), nullptr); });
}

Value TileBuilder::scratch(int warps) {
  return buffer("scratch", {1, warps, 1, 32, Layout::Plain}, getI32Type());
}

Value TileBuilder::view(const Twine &label, Origin origin, Extent rows,
                        Extent columns, Type element, Storage storage,
                        int blockRows, int blockColumns) {
  if (storage == Storage::Swizzled)
    origin.pitch =
        columns.over(blockColumns * chunk::scales)->times(chunk::bytes);
  return declare([&] {
    auto stride = [&](bool varies, ParameterKind kind) -> Value {
      if (!varies || origin.pitch)
        return size(varies ? *origin.pitch : Extent(), 64);
      return parameter(kind, origin.argument);
    };
    Value base =
        parameter(ParameterKind::Pointer, origin.argument, origin.offset);
    Value height = size(rows), width = size(columns);
    SmallVector<Value> strides = {stride(blockRows, ParameterKind::RowStride)};
    if (storage == Storage::Strided)
      strides.push_back(stride(blockColumns, ParameterKind::ColumnStride));
    return ViewOp::create(
        *this, getType<ViewType>(element, storage, blockRows, blockColumns),
        label.str(), base, height, width, strides);
  });
}

Value TileBuilder::scaleView(const Twine &label, Origin origin, Extent rows,
                             Extent k, const Operand &operand, Storage plain) {
  ScaleBlock block = scaleBlock(operand);
  bool swizzled = operand.scaleLayout == ScaleLayout::Swizzled;
  return view(label, origin, rows, k, type(block.type),
              swizzled ? Storage::Swizzled : plain, block.rows, block.k);
}

Value TileBuilder::scalarView(Argument argument) {
  return view(toString(argument), {argument}, {1}, {1}, getF32Type(),
              Storage::Strided, 0, 0);
}

Value TileBuilder::tensorMap(Value view, Value buffer,
                             std::optional<Sharers> multicast) {
  return declare([&] {
    auto map = TensorMapOp::create(*this, getType<tile::MapType>(), view,
                                   buffer, nullptr, Value(), nullptr, nullptr);
    map.setMulticast(multicast);
    return map;
  });
}

Value TileBuilder::window(Value view, Value first, Value count) {
  return WindowOp::create(*this, view.getType(), view, Value(), Value(),
                          AxisAttr::get(getContext(), Axis::Rows), first,
                          count);
}

ScaleOp TileBuilder::scale(ScaleRule rule, Value amax, Element element,
                           ValueRange global) {
  return ScaleOp::create(*this, getI32Type(), getF32Type(), rule, amax,
                         type(element), global);
}

ScaleOp TileBuilder::blockScale(const Quantization &job, Value amax,
                                ValueRange global) {
  using enum ScaleRule;
  constexpr ScaleRule roundings[] = {Floor, Ceil, Even, Rceil};
  Element element = job.operand.element;
  if (job.operand.scaling == Scaling::NV)
    return scale(E4M3, amax, element, global);
  if (job.operand.scaling == Scaling::MX)
    return scale(roundings[int(job.rounding)], amax, element);
  return scale(job.powerOfTwo ? PowerOfTwo : Exact, amax, element);
}

RoleOp TileBuilder::role(StringRef label, int warps, Body body) {
  InsertionGuard guard(*this);
  setInsertionPointToEnd(kernel().getBody());
  auto op = RoleOp::create(*this, label, warps, false, nullptr);
  appendTo(&op.getRegion().emplaceBlock(), body);
  return op;
}

void TileBuilder::awaitPredecessor() { AwaitPredecessorOp::create(*this); }

void TileBuilder::forEachTile(function_ref<void(WorkItem)> body) {
  Operation &work =
      *find_if(*kernel().getBody(), llvm::IsaPred<DenseWorkOp, GridWorkOp>);
  auto op = ForEachTileOp::create(*this, work.getResult(0));
  Block &block = op.getRegion().emplaceBlock();
  for (int i = 0; i < 4; ++i)
    block.addArgument(getI32Type(), getLoc());
  appendTo(&block, [&] { body(itemAt(op)); });
}

void TileBuilder::forEachElement(Operation *op,
                                 function_ref<void(Value)> body) {
  Block &block = op->getRegion(0).emplaceBlock();
  Value element = block.addArgument(getF32Type(), getLoc());
  if (body)
    appendTo(&block, [&] { body(element); });
}

StoreOp TileBuilder::store(Value value, Value view, Value staging) {
  return StoreOp::create(*this, value, view, staging, Value(), Value());
}

} // namespace scalemm
