#include "compiler/emit/Descriptor.h"
#include "compiler/emit/Fragment.h"
#include "compiler/emit/Instructions.h"
#include "compiler/emit/Types.h"
#include "compiler/target/Steps.h"

using namespace mlir;
using namespace scalemm::tile;
using scalemm::ptx::MmaKind;

namespace scalemm {
namespace {

using namespace hardware;

constexpr uint64_t descriptorVersion = uint64_t{1} << 46;
constexpr uint64_t swizzle128 = descriptorVersion | uint64_t{2} << 61;
/// A tensor-memory address is its lane, times this, plus its column.
constexpr int laneUnit = 1 << 16;

BufferType bufferType(Value buffer) {
  return cast<BufferType>(buffer.getType());
}

LogicalResult checkForm(MmaOp op) {
  auto sums = dyn_cast<BufferType>(op.getInto().getType());
  bool mayBeHalf =
      op.getScales().empty() && !op->getParentOfType<KernelOp>().getPair();
  if (!sums || !op.getLhsSlot() ||
      (sums.getRows() != tensorMemoryLanes &&
       !(mayBeHalf && 2 * sums.getRows() == tensorMemoryLanes)) ||
      sums.getColumns() % 16 || sums.getColumns() > mmaColumns || op.getRow() ||
      op.getColumn())
    return op.emitOpError(
        "is no tcgen05 MMA, which takes whole buffers and sums 128 rows "
        "of a multiple of 16 columns, up to 256, in tensor memory; or 64 rows, "
        "with no scales or pair");
  for (Value operand : {Value(op.getLhs()), Value(op.getRhs())}) {
    BufferType type = bufferType(operand);
    Type element = type.getElement();
    bool packed = type.getBits() == 4 && type.getLayout() != Layout::Padded;
    if (!elementOf(element) || element.isInteger() ||
        (op.getScales().empty() ? packed : type.getBits() == 16))
      return op.emitOpError() << "multiplies " << type
                              << ", but tcgen05 takes bf16 or f16 only without "
                                 "scales, packed FP4 only with them, and FP8";
  }
  return checkOperands(op);
}

MmaKind kindOf(MmaOp op) {
  BufferType rhs = op.getRhs().getType();
  if (op.getScales().empty())
    return rhs.getBits() == 16 ? MmaKind::F16 : MmaKind::F8F6F4;
  if (rhs.getColumns() == rhs.getRowBytes())
    return MmaKind::MxF8F6F4;
  return isa<Float8E8M0FNUType>(bufferType(op.getScales()[0]).getElement())
             ? MmaKind::MxF4
             : MmaKind::NvF4;
}

bool isMnMajor(Value operand) {
  return bufferType(operand).getLayout() == Layout::MnMajor;
}

Descriptor describe(KernelBuilder &b, Value operand, Value slot) {
  if (!isMnMajor(operand))
    return {b, operand, slot, swizzle128};
  // A box has a line of `width` bytes for each element of K.
  BufferType type = bufferType(operand);
  int width = type.getBoxRows();
  uint64_t swizzle = width == 128 ? 2 : width == 64 ? 4 : 6;
  uint64_t nextBox = type.getColumns() * width / 16;
  return {b, operand, slot, descriptorVersion | swizzle << 61 | nextBox << 16,
          swizzleRows * width};
}

/// PTX ISA, "Instruction descriptor". `scaleByte` is the first byte of each
/// scale word that the MMA reads.
uint32_t instructionDescriptor(MmaOp op, bool pair, int scaleByte) {
  MmaKind kind = kindOf(op);
  auto code = [&](Value operand) -> uint32_t {
    // The FP4 kinds have a code of their own for e2m1.
    if (kind == MmaKind::MxF4 || kind == MmaKind::NvF4)
      return 1;
    return mmaCodeOf(*elementOf(bufferType(operand).getElement()));
  };
  BufferType sums = bufferType(op.getInto());
  uint32_t rows = sums.getRows() * (pair ? 2 : 1);
  uint32_t bits = code(op.getLhs()) << 7 | code(op.getRhs()) << 10 |
                  isMnMajor(op.getLhs()) << 15 | isMnMajor(op.getRhs()) << 16 |
                  sums.getColumns() / 8 << 17 | rows / 16 << 24;
  if (op.getScales().empty())
    return bits | 1 << 4; // An f32 accumulator.
  return bits | scaleByte << 4 | scaleByte << 29 |
         (kind != MmaKind::NvF4) << 23;
}

/// In tensor memory, the chunks of one step along K lie side by side.
Int chunkAddress(KernelBuilder &b, Value scales, int alongK, int alongSide) {
  int chunkRows = bufferType(scales).getRows() / chunk::rows;
  return b.address(scales) +
         (alongK * chunkRows + alongSide) * tensorColumnsPerChunk;
}

void lower(KernelBuilder &b, StageScalesOp op) {
  BufferType type = op.getChunks().getType();
  int alongK = type.getColumns() / chunk::scales;
  // To the copy, a chunk is 32 unswizzled rows of 16 bytes.
  Descriptor source(b, op.getChunks(), op.getSlot(), descriptorVersion, 8 * 16);
  for (int k = 0; k < alongK; ++k)
    for (int row = 0; row < type.getRows() / chunk::rows; ++row) {
      Int from = source.at((row * alongK + k) * chunk::bytes);
      ptx::copyScaleChunk(b, chunkAddress(b, op.getTo(), k, row), from,
                          b.kernel().getPair());
    }
}

void lower(KernelBuilder &b, MmaOp op) {
  Descriptor lhs = describe(b, op.getLhs(), op.getLhsSlot());
  Descriptor rhs = describe(b, op.getRhs(), op.getRhsSlot());
  ptx::TensorMma mma = {};
  mma.kind = kindOf(op);
  mma.pair = b.kernel().getPair();
  mma.accumulator = b.address(op.getInto(), op.getIntoSlot());

  BufferType type = bufferType(op.getLhs());
  int rowBytes = type.getRowBytes();
  // Two long MMAs and a usual one fill a row, so none crosses into another
  // slot.
  bool mayBeLong = targetOf(b.kernel()).longFp4 && !op.getIsShort() &&
                   type.getColumns() == 2 * operandRowBytes &&
                   rowBytes == operandRowBytes &&
                   bufferType(op.getInto()).getColumns() >= leastLongMmaColumns;
  int skipped = op.getK() * rowBytes / type.getColumns();
  for (int at = 0; at < rowBytes;
       at += mma.isLong ? longMmaRowBytes : mmaRowBytes) {
    mma.isLong = mayBeLong && at + longMmaRowBytes <= rowBytes;
    int scale = 0;
    if (ValueRange scales = op.getScales(); !scales.empty()) {
      scale = at * bufferType(scales[0]).getColumns() / rowBytes;
      mma.lhsScales = chunkAddress(b, scales[0], scale / chunk::scales, 0);
      Int start = chunkAddress(b, scales[1], scale / chunk::scales, 0);
      if (op.getShift())
        start =
            start + b(op.getShift()) / (chunk::rows / tensorColumnsPerChunk);
      mma.rhsScales = start;
    }
    auto along =
        mma.isLong ? &Descriptor::alongKWithAddress : &Descriptor::alongK;
    mma.lhs = (lhs.*along)(at);
    mma.rhs = (rhs.*along)(skipped + at);
    mma.instruction =
        b.i32(instructionDescriptor(op, mma.pair, scale % chunk::scales) |
              uint32_t{mma.isLong} << 31);
    mma.accumulate = at ? Value(b.boolean(true)) : op.getAccumulate();
    bool past = op.getIsShort() &&
                at * type.getColumns() / rowBytes >= int(op.getDepth());
    b.when(past ? b(op.getIsShort()) ^ 1 : b.boolean(true),
           [&] { ptx::tensorMma(b, mma); });
  }
}

/// Loads the warp's columns from `begin` to `end` into their registers.
void loadColumns(KernelBuilder &b, Value fragment, Int start, int begin,
                 int end) {
  FragmentLayout layout(fragment);
  ptx::Values values = b.read(fragment);
  for (int strip = 0; strip < layout.strips(); ++strip)
    for (int column = begin, width; column < end; column += width) {
      width = llvm::bit_floor(unsigned(std::min(end - column, 128)));
      Int address = start + (strip * stripRows * laneUnit + column);
      llvm::copy(ptx::loadTensorMemory(b, address, width),
                 values.begin() + layout.firstRegister(strip, column));
    }
  b.write(fragment, values);
}

void lower(KernelBuilder &b, FetchOp op) {
  Value fragment = op.getFragment();
  FragmentLayout layout(fragment);
  int width = layout.warpWidth();
  Int firstColumn = layout.warpStart(b, Axis::Columns);
  Int start = b.address(op.getBuffer(), op.getSlot()) + firstColumn;
  // Each warp has a quarter of the lanes, of which 64 rows fill the first half.
  int spread = tensorMemoryLanes / op.getBuffer().getType().getRows();
  start = start + layout.warpStart(b, Axis::Rows) * (spread * laneUnit);
  bool rest = op.getPortion() == Portion::Rest;
  if (!rest)
    ptx::fenceAfterSync(b);

  if (!op.getPortion()) {
    loadColumns(b, fragment, start, 0, width);
  } else {
    // Slot 1 shares its first columns and slot 0 its last. Each is one end of
    // one warp's columns.
    Allocation slots = allocationOf(op.getBuffer().getType());
    for (int slot : {1, 0}) {
      Int atEdge = firstColumn.equals(slot ? 0 : slots.size - width);
      Int shared = atEdge & b(op.getSlot()).equals(slot);
      int begin = slot ? 0 : width - slots.overlap;
      b.when(shared ^ rest, [&] {
        loadColumns(b, fragment, start, begin, begin + slots.overlap);
      });
    }
    if (rest)
      loadColumns(b, fragment, start, slots.overlap, width - slots.overlap);
  }
  ptx::awaitTensorLoads(b);
  ptx::fenceBeforeSync(b);
}

} // namespace

LogicalResult lowerToTcgen05(KernelOp kernel) {
  for (MmaOp mma : findAll<MmaOp>(kernel)) {
    if (failed(checkForm(mma)))
      return failure();
    // The fence follows the last thing that the thread waits for.
    Operation *first = mma;
    while (first->getPrevNode() &&
           !isa<WaitOp, AcquireOp>(first->getPrevNode()))
      first = first->getPrevNode();
    KernelBuilder b(first);
    ptx::fenceAfterSync(b);
  }
  lowerAll<StageScalesOp, MmaOp, FetchOp>(
      kernel, [](KernelBuilder &b, auto op) { lower(b, op); });
  return success();
}

} // namespace scalemm
