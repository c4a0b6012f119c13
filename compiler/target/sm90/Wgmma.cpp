#include "compiler/emit/Descriptor.h"
#include "compiler/emit/Instructions.h"
#include "compiler/emit/Types.h"
#include "compiler/target/Steps.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace scalemm::tile;

namespace scalemm {
namespace {

using namespace hardware;

constexpr uint64_t swizzle128 = uint64_t{1} << 62;
constexpr int warpgroupRows = warpgroupWarps * stripRows;

std::string waitLeaving(int pending) {
  return llvm::formatv("wgmma.wait_group.sync.aligned {0};", pending);
}

/// The A registers of one instruction.
constexpr int stepRegisters = 4;

bool readsRegisters(MmaOp op) {
  return isa<FragmentType>(op.getLhs().getType());
}

LogicalResult checkForm(MmaOp op) {
  auto sums = dyn_cast<FragmentType>(op.getInto().getType());
  if (!sums || !op.getScales().empty() || sums.getWarpColumns() != 1 ||
      sums.getWarps() % warpgroupWarps ||
      sums.getRows() != sums.getWarps() * stripRows ||
      sums.getColumns() > mmaColumns)
    return op.emitOpError(
        "is no wgmma, which takes no scales and sums into a fragment "
        "of 64 rows for each warpgroup and at most 256 columns");
  for (Type element : {lhsElementOf(op), op.getRhs().getType().getElement()})
    if (!isa<BFloat16Type, Float16Type, Float8E4M3FNType, Float8E5M2Type>(
            element))
      return op.emitOpError() << "multiplies " << element
                              << ", but wgmma takes bf16, f16 or FP8";
  return checkOperands(op);
}

/// NVVM's op cannot take its accumulate flag or A from registers.
std::string instruction(MmaOp op) {
  int columns = cast<FragmentType>(op.getInto().getType()).getColumns();
  int next = columns / 2;
  std::string sums = ptx::operandList(0, next);
  int inputs = readsRegisters(op) ? stepRegisters : 1;
  std::string lhs = ptx::operandList(next, inputs);
  next += inputs;
  Type rhs = op.getRhs().getType().getElement();
  bool wide = rhs.getIntOrFloatBitWidth() == 16;
  std::string types = llvm::formatv("k{0}.f32.{1}.{2}", wide ? 16 : 32,
                                    toString(*elementOf(lhsElementOf(op))),
                                    toString(*elementOf(rhs)));
  // 16-bit operands in shared memory each take a flag for transposing.
  const char *flags = !wide ? "" : readsRegisters(op) ? ", 0" : ", 0, 0";
  return llvm::formatv(
      "wgmma.mma_async.sync.aligned.m64n{0}{1} {2}, {3}, ${4}, ${5}, 1, 1{6};",
      columns, types, sums, lhs, next, next + 1, flags);
}

/// MMAs that share registers count as one for tile.await_earlier.
bool endsGroup(MmaOp op) {
  return !readsRegisters(op) ||
         llvm::none_of(op.getLhs().getUsers(), [&](Operation *user) {
           return user->getBlock() == op->getBlock() &&
                  op->isBeforeInBlock(user);
         });
}

// The accumulators pass through every fence and wait as tied operands, or LLVM
// could move arithmetic on them to where the tensor core owns them.
void lower(KernelBuilder &b, MmaOp op) {
  ptx::Values registers;
  std::optional<Descriptor> lhs;
  int steps;
  if (readsRegisters(op)) {
    registers = b.read(op.getLhs());
    steps = registers.size() / stepRegisters;
  } else {
    lhs.emplace(b, op.getLhs(), op.getLhsSlot(), swizzle128);
    lhs->skipRows(b.warp() / warpgroupWarps * warpgroupRows + op.getRow());
    steps = cast<BufferType>(op.getLhs().getType()).getRowBytes() / mmaRowBytes;
  }
  Descriptor rhs(b, op.getRhs(), op.getRhsSlot(), swizzle128);
  rhs.skipRows(b.i32(op.getColumn()));
  int skipped = op.getK() * op.getRhs().getType().getBits() / 8;

  std::string text = instruction(op);
  // As inputs of the fence, the A registers are complete before it.
  ptx::Values sums = ptx::updateRegisters(b, "wgmma.fence.sync.aligned;",
                                          b.read(op.getInto()), registers);
  for (int step = 0; step < steps; ++step) {
    Value accumulate = step ? Value(b.boolean(true)) : op.getAccumulate();
    ptx::Values inputs;
    if (lhs)
      inputs = {lhs->alongK(step * mmaRowBytes)};
    else
      inputs.assign(
          ArrayRef(registers).slice(step * stepRegisters, stepRegisters));
    inputs.append({rhs.alongK(skipped + step * mmaRowBytes), accumulate});
    sums = ptx::updateRegisters(b, text, sums, inputs);
  }
  if (endsGroup(op))
    ptx::ordered(b, "wgmma.commit_group.sync.aligned;", {});
  b.write(op.getInto(), sums);
}

/// Within one basic block, ptxas mixes up the A registers of several parts and
/// then serialises the MMAs. It cannot know that this loop never runs.
void endBasicBlock(KernelBuilder &b) {
  ptx::updateRegisters(b,
                       "{\n\t.reg .pred never;\n\tsetp.lt.s32 never, $0, 0;\n\t"
                       "again:\n\t@never nanosleep.u32 1;\n\t"
                       "@never bra.uni again;\n\t}",
                       {}, {b.extent(Extent::of(Size::M))});
}

} // namespace

LogicalResult lowerToWgmma(KernelOp kernel) {
  bool severalParts = false;
  for (MmaOp op : findAll<MmaOp>(kernel)) {
    if (failed(checkForm(op)))
      return failure();
    severalParts |= readsRegisters(op) && op.getRow();
  }
  lowerEach<MmaOp>(kernel, lower);
  lowerEach<AwaitOp>(kernel, [](KernelBuilder &b, AwaitOp op) {
    b.write(op.getFragment(),
            ptx::updateRegisters(b, waitLeaving(op.getPending()),
                                 b.read(op.getFragment())));
  });
  lowerEach<AwaitEarlierOp>(kernel, [&](KernelBuilder &b, AwaitEarlierOp) {
    ptx::ordered(b, waitLeaving(1), {});
    if (severalParts)
      endBasicBlock(b);
  });
  for (ReleaseOp release : findAll<ReleaseOp>(kernel))
    if (release.getSignal() == Signal::Mma) {
      KernelBuilder b(release);
      ptx::ordered(b, waitLeaving(0), {});
      release.setSignal(Signal::Warp);
    }
  return success();
}

} // namespace scalemm
