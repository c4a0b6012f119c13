#include "compiler/sm90/Wgmma.h"

#include "compiler/emit/Descriptor.h"
#include "compiler/emit/Instructions.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace scalemm::tile;

namespace scalemm {
namespace {

using namespace hardware;

constexpr uint64_t swizzle128 = uint64_t{1} << 62;
constexpr int warpgroupRows = warpgroupWarps * stripRows;
constexpr StringLiteral waitForAll = "wgmma.wait_group.sync.aligned 0;";

/// NVVM's op cannot take its accumulate flag from a register.
std::string instruction(const Plan &plan, int columns) {
  int registers = columns / 2;
  std::string list;
  for (int i = 0; i < registers; ++i)
    list += (i ? ", $" : "$") + std::to_string(i);
  return llvm::formatv("wgmma.mma_async.sync.aligned.m64n{0}k32.f32.{1}.{2} "
                       "{3}, ${4}, ${5}, ${6}, 1, 1;",
                       columns, toString(plan.rows.operand.element),
                       toString(plan.columns.operand.element), "{" + list + "}",
                       registers, registers + 1, registers + 2);
}

// The accumulators pass through every fence and wait as tied operands, or LLVM
// could move arithmetic on them to where the tensor core owns them.
void lower(KernelBuilder &b, MmaOp op, const Plan &plan) {
  auto lhs = Descriptor::operand(b, op.getLhs(), op.getSlot(), swizzle128);
  lhs.skipRows(b.warp() / warpgroupWarps * warpgroupRows + op.getRow());
  auto rhs = Descriptor::operand(b, op.getRhs(), op.getSlot(), swizzle128);
  rhs.skipRows(b.i32(op.getColumn()));

  std::string text = instruction(
      plan, cast<FragmentType>(op.getInto().getType()).getColumns());
  ptx::Values sums = ptx::updateRegisters(b, "wgmma.fence.sync.aligned;",
                                          b.read(op.getInto()));
  for (int bytes = 0; bytes < operandRowBytes; bytes += mmaRowBytes) {
    Value accumulate = bytes ? Value(b.boolean(true)) : op.getAccumulate();
    sums = ptx::updateRegisters(b, text, sums,
                                {lhs.at(bytes), rhs.at(bytes), accumulate});
  }
  ptx::updateRegisters(b, "wgmma.commit_group.sync.aligned;", {});
  b.write(op.getInto(), sums);
}

} // namespace

void lowerToWgmma(KernelOp kernel, const Plan &plan) {
  lowerEach<MmaOp>(kernel,
                   [&](KernelBuilder &b, MmaOp op) { lower(b, op, plan); });
  lowerEach<AwaitOp>(kernel, [](KernelBuilder &b, AwaitOp op) {
    b.write(op.getFragment(),
            ptx::updateRegisters(b, waitForAll, b.read(op.getFragment())));
  });
  for (ReleaseOp release : findAll<ReleaseOp>(kernel))
    if (release.getSignal() == Signal::Mma) {
      KernelBuilder b(release);
      ptx::updateRegisters(b, waitForAll, {});
      release.setSignal(Signal::Warp);
    }
}

} // namespace scalemm
