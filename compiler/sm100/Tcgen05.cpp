#include "compiler/sm100/Tcgen05.h"

#include "compiler/emit/Descriptor.h"
#include "compiler/emit/Fragment.h"
#include "compiler/emit/Instructions.h"
#include "compiler/passes/Skeleton.h"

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

MmaKind kindOf(const Plan &plan) {
  if (!plan.native())
    return plan.decodes ? MmaKind::F16 : MmaKind::F8F6F4;
  if (plan.blockK == operandRowBytes)
    return MmaKind::MxF8F6F4;
  return plan.rows.block.type == ScaleType::E8M0 ? MmaKind::MxF4
                                                 : MmaKind::NvF4;
}

/// PTX ISA, "Instruction descriptor". `scaleByte` is the first byte of each
/// scale word that the MMA reads.
uint32_t instructionDescriptor(const Plan &plan, int scaleByte) {
  MmaKind kind = kindOf(plan);
  auto code = [&](const Side &side) -> uint32_t {
    // 1 is e2m1 to the FP4 kinds, and bf16 to the 16-bit one.
    if (kind != MmaKind::F8F6F4 && kind != MmaKind::MxF8F6F4)
      return 1;
    Element element = side.operand.element;
    return element == Element::E4M3 ? 0 : element == Element::E5M2 ? 1 : 5;
  };
  uint32_t rows = plan.rows.tile * (plan.schedule.pair ? 2 : 1);
  uint32_t bits = code(plan.rows) << 7 | code(plan.columns) << 10 |
                  plan.columns.tile / 8 << 17 | rows / 16 << 24;
  if (!plan.native())
    return bits | 1 << 4; // An f32 accumulator.
  return bits | scaleByte << 4 | scaleByte << 29 |
         (plan.rows.block.type == ScaleType::E8M0) << 23;
}

/// In tensor memory, the chunks of one step along K lie side by side.
int chunkColumn(const Plan &plan, const Side &side, int alongK, int alongSide) {
  return (alongK * plan.chunkRows(side) + alongSide) * tensorColumnsPerChunk;
}

void lower(KernelBuilder &b, StageScalesOp op, const Plan &plan) {
  const Side &side = sideOf(plan, op.getChunks());
  // To the copy, a chunk is 32 unswizzled rows of 16 bytes.
  Descriptor source(b, op.getChunks(), op.getSlot(), descriptorVersion, 8 * 16);
  Int target = b.address(op.getTo());
  for (int k = 0; k < plan.chunksAlongK(); ++k)
    for (int row = 0; row < plan.chunkRows(side); ++row) {
      Int from = source.at((row * plan.chunksAlongK() + k) * chunk::bytes);
      ptx::copyScaleChunk(b, target + chunkColumn(plan, side, k, row), from,
                          plan.schedule.pair);
    }
}

void lower(KernelBuilder &b, MmaOp op, const Plan &plan) {
  auto lhs = Descriptor::operand(b, op, op.getLhs(), plan.rows, swizzle128);
  auto rhs = Descriptor::operand(b, op, op.getRhs(), plan.columns, swizzle128);
  ptx::TensorMma mma = {};
  mma.kind = kindOf(plan);
  mma.pair = plan.schedule.pair;
  mma.accumulator = b.address(op.getInto(), op.getIntoSlot());

  int steps = plan.mmaBlockBytes() / mmaRowBytes;
  int mmaK = plan.blockK / steps;
  for (int step = 0; step < steps; ++step) {
    Int needed = b.boolean(true);
    int scale = plan.native() ? step * mmaK / plan.rows.block.k : 0;
    if (plan.native()) {
      int alongK = scale / chunk::scales;
      mma.lhsScales = b.address(op.getScales()[0]) +
                      chunkColumn(plan, plan.rows, alongK, 0);
      Int rhsScales = b.address(op.getScales()[1]) +
                      chunkColumn(plan, plan.columns, alongK, 0);
      // Copied chunks start at a multiple of 128, and the tile may not.
      if (!plan.columns.gathered && plan.columns.tile % chunk::rows)
        rhsScales = rhsScales + b(op.getPosition()[1]) % chunk::rows /
                                    (chunk::rows / tensorColumnsPerChunk);
      mma.rhsScales = rhsScales;
      // Past the end of K the elements are zero, but their scales may be NaN.
      if (int64_t(plan.kBlocks - 1) * plan.blockK + step * mmaK >=
          plan.problem.k)
        needed = b(op.getPosition()[0]).differs(plan.kBlocks - 1);
    }
    mma.lhs = lhs.alongK(step * mmaRowBytes);
    mma.rhs = rhs.alongK(step * mmaRowBytes);
    mma.instruction = b.i32(instructionDescriptor(plan, scale % chunk::scales));
    mma.accumulate = step ? Value(b.boolean(true)) : op.getAccumulate();
    b.when(needed, [&] { ptx::tensorMma(b, mma); });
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
  start = start + layout.warpStart(b, Axis::Rows) * laneUnit;
  bool rest = op.getPortion() == Portion::Rest;
  if (!rest)
    ptx::fenceAfterSync(b);

  if (!op.getPortion()) {
    loadColumns(b, fragment, start, 0, width);
  } else {
    // Slot 1 shares its first columns and slot 0 its last. Each is one end of
    // one warp's columns.
    Allocation slots = allocationOf(op.getBuffer());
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

void lowerToTcgen05(KernelOp kernel, const Plan &plan) {
  for (MmaOp mma : findAll<MmaOp>(kernel)) {
    // The operands are the last thing that the thread waits for.
    KernelBuilder b(mma);
    b.setInsertionPointAfterValue(mma.getConverted() ? mma.getConverted()
                                                     : mma.getSlot());
    ptx::fenceAfterSync(b);
  }
  lowerEach<StageScalesOp>(
      kernel, [&](KernelBuilder &b, StageScalesOp op) { lower(b, op, plan); });
  lowerEach<MmaOp>(kernel,
                   [&](KernelBuilder &b, MmaOp op) { lower(b, op, plan); });
  lowerEach<FetchOp>(kernel,
                     [](KernelBuilder &b, FetchOp op) { lower(b, op); });
}

} // namespace scalemm
