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

std::string waitLeaving(int pending) {
  return llvm::formatv("wgmma.wait_group.sync.aligned {0};", pending);
}

/// The A registers of one instruction.
constexpr int stepRegisters = 4;

/// NVVM's op cannot take its accumulate flag or A from registers.
std::string instruction(const Plan &plan, int columns) {
  int next = columns / 2;
  std::string sums = ptx::operandList(0, next);
  bool inRegisters = plan.rows.route == Route::Registers;
  std::string lhs = inRegisters ? ptx::operandList(next, stepRegisters)
                                : "$" + std::to_string(next);
  next += inRegisters ? stepRegisters : 1;
  std::string types =
      plan.decodes ? "k16.f32.bf16.bf16"
                   : llvm::formatv("k32.f32.{0}.{1}",
                                   toString(plan.rows.operand.element),
                                   toString(plan.columns.operand.element))
                         .str();
  // 16-bit operands in shared memory each take a flag for transposing.
  const char *flags = !plan.decodes ? "" : inRegisters ? ", 0" : ", 0, 0";
  return llvm::formatv(
      "wgmma.mma_async.sync.aligned.m64n{0}{1} {2}, {3}, ${4}, ${5}, 1, 1{6};",
      columns, types, sums, lhs, next, next + 1, flags);
}

/// MMAs that share registers count as one for tile.await_earlier.
bool endsGroup(MmaOp op) {
  return op.getRegisters().empty() ||
         llvm::none_of(op.getRegisters()[0].getUsers(), [&](Operation *user) {
           return op->isBeforeInBlock(user);
         });
}

// The accumulators pass through every fence and wait as tied operands, or LLVM
// could move arithmetic on them to where the tensor core owns them.
void lower(KernelBuilder &b, MmaOp op, const Plan &plan) {
  auto lhs = Descriptor::operand(b, op, op.getLhs(), plan.rows, swizzle128);
  lhs.skipRows(b.warp() / warpgroupWarps * warpgroupRows + op.getRow());
  auto rhs = Descriptor::operand(b, op, op.getRhs(), plan.columns, swizzle128);
  rhs.skipRows(b.i32(op.getColumn()));

  std::string text = instruction(
      plan, cast<FragmentType>(op.getInto().getType()).getColumns());
  // As inputs of the fence, the A registers are complete before it.
  ptx::Values sums = ptx::updateRegisters(
      b, "wgmma.fence.sync.aligned;", b.read(op.getInto()), op.getRegisters());
  int steps = plan.mmaBlockBytes() / mmaRowBytes, skipped = 0;
  if (!op.getRegisters().empty()) {
    steps /= 2;
    // Expanded columns come in a slot for each half.
    if (!plan.schedule.expand)
      skipped =
          op.getRegisters()[0].getDefiningOp<DecodeOp>().getHalf() * steps;
  }
  for (int step = 0; step < steps; ++step) {
    Value accumulate = step ? Value(b.boolean(true)) : op.getAccumulate();
    ptx::Values inputs;
    if (op.getRegisters().empty())
      inputs = {lhs.alongK(step * mmaRowBytes)};
    else
      inputs = op.getRegisters().slice(step * stepRegisters, stepRegisters);
    inputs.append({rhs.alongK((skipped + step) * mmaRowBytes), accumulate});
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
                       {}, b.parameter(ParameterKind::M, Argument::A));
}

} // namespace

void lowerToWgmma(KernelOp kernel, const Plan &plan) {
  lowerEach<MmaOp>(kernel,
                   [&](KernelBuilder &b, MmaOp op) { lower(b, op, plan); });
  lowerEach<AwaitOp>(kernel, [](KernelBuilder &b, AwaitOp op) {
    b.write(op.getFragment(),
            ptx::updateRegisters(b, waitLeaving(op.getPending()),
                                 b.read(op.getFragment())));
  });
  lowerEach<AwaitEarlierOp>(kernel, [&](KernelBuilder &b, AwaitEarlierOp) {
    ptx::ordered(b, waitLeaving(1), {});
    if (plan.rows.route == Route::Registers && plan.partRows < plan.rows.tile)
      endBasicBlock(b);
  });
  for (ReleaseOp release : findAll<ReleaseOp>(kernel))
    if (release.getSignal() == Signal::Mma) {
      KernelBuilder b(release);
      ptx::ordered(b, waitLeaving(0), {});
      release.setSignal(Signal::Warp);
    }
}

} // namespace scalemm
