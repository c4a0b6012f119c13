#include "compiler/schedule/Registers.h"

#include "compiler/problem/Hardware.h"
#include "compiler/problem/Kinds.h"
#include "llvm/Support/MathExtras.h"

namespace scalemm {

using namespace hardware;

namespace {

int registersAtEntry(const Plan &plan) {
  int threads = plan.threads() * plan.schedule.resident;
  return std::min<int>(maxRegisters,
                       llvm::alignDown(registersPerSm / threads, registerStep));
}

/// What a math thread holds besides, to decode its rows in K's order.
int registersToKeepOrder(const Plan &plan) {
  const Side &rows = plan.rows;
  if (rows.route != Route::Registers || !plan.decodesInOrder())
    return 0;
  // Every group's scale and zero point for two rows, and products in f32.
  if (isInteger(rows.operand) && rows.site == Site::Operand)
    return 8 + 4 * plan.blockK / rows.block.k;
  // A second part's bytes arrive while the first is decoded.
  return plan.partRows < rows.tile ? 3 * mmaBits(rows.operand, rows.operand)
                                   : 0;
}

/// What a gate takes besides, where nothing is spare once the K loop has ended.
int registersToGate(const Plan &plan) {
  if (!isGated(plan.problem) || plan.promotes)
    return 0;
  // ptxas overlaps many of erf's long polynomials.
  int share = plan.problem.activation == Activation::Gelu ? 4 : 8;
  return plan.target().tensorMemory ? plan.schedule.columns / share : 8;
}

/// Likewise for a quantised output: a block's values wait for their scale, and
/// under a gate ptxas has the next block's activations in flight as well.
int registersToQuantize(const Plan &plan) {
  if (!plan.problem.quantizedOutput || plan.promotes ||
      plan.target().tensorMemory)
    return 0;
  return isGated(plan.problem) ? 32 : 16;
}

/// What a warp loads for its own MMAs: two steps' rows, some of their columns,
/// and scales. ptxas also moves some of the sums to other registers as it goes.
int registersToLoad(const Plan &plan) {
  if (!plan.target().warpMmas)
    return 0;
  int strips = plan.partRows / plan.warpRows / stripRows;
  int sums = plan.schedule.rows * plan.schedule.columns * (1 + plan.promotes) /
             (plan.teamWarps() * warpThreads);
  int loaded = plan.rows.inRegisters() ? 0 : 8 * strips;
  // It keeps a whole block of the columns for a second part.
  if (plan.partRows < plan.rows.tile)
    loaded = plan.partColumns * plan.mmaBlockBytes() / operandRowBytes;
  return sums / 8 + loaded + 8 +
         (plan.native() ? strips + plan.partColumns / plan.warpColumns / 8 : 0);
}

/// What helper roles need so as not to spill. 0 on Hopper, where timings have
/// shown how little they can do with.
int registersToHelp(const Plan &plan) {
  if (plan.target().core == TensorCore::Wgmma)
    return 0;
  if (plan.converts() || (plan.gathers() && !plan.gathersAhead()))
    return 72;
  return plan.gathers() ? 56 : 0;
}

/// Each word of a block's scales that a thread gathers takes some registers.
bool gathersTooMuch(const Plan &plan, const Side &side) {
  if (side.site != Site::Operand)
    return false;
  int size = byteSize(side.block.type);
  BufferShape words = plan.wordsBuffer(side, size);
  // With tensor memory, only one warp is left for it.
  if (plan.target().tensorMemory)
    return side.operand.zeroPoints && words.slotBytes() > 1024;
  return &side == &plan.rows && plan.registers().helper <= 32 &&
         !plan.hasWholeWords(side, size) && words.columns * size > 4;
}

/// What the longest epilogues have been seen to need beyond their share.
int marginOf(const Plan &plan) {
  bool gated = isGated(plan.problem);
  bool quantized = plan.problem.quantizedOutput.has_value();
  if (!plan.target().tensorMemory || plan.promotes)
    return 0;
  return gated ? (quantized ? 24 : 8) : quantized ? 32 : 0;
}

} // namespace

bool maySpill(const Plan &plan) {
  return plan.registers().helper <
             std::min(registersToHelp(plan), registersAtEntry(plan)) ||
         gathersTooMuch(plan, plan.rows) ||
         gathersTooMuch(plan, plan.columns) ||
         plan.spareRegisters() < workingRegisters + marginOf(plan);
}

bool isMmaTooWide(const Plan &plan) {
  return plan.target().core == TensorCore::Wgmma &&
         plan.partColumns / 2 + workingRegisters > registersAtEntry(plan);
}

int Plan::accumulatorRegisters() const {
  int held = schedule.rows * schedule.columns +
             (promotes + pairsBlocks) * partRows * partColumns;
  // Decoded rows stay in registers for as long as their MMAs run.
  if (rows.inRegisters())
    held += partRows * mmaBlockBytes() / 4;
  return held / (teamWarps() * warpThreads) + registersToKeepOrder(*this) +
         registersToGate(*this) + registersToQuantize(*this) +
         registersToLoad(*this);
}

RegisterSplit Plan::registers() const {
  int atEntry = registersAtEntry(*this);
  if (atEntry == maxRegisters)
    return {atEntry, atEntry};
  int groups = threads() / warpThreads / warpgroupWarps;
  int mathGroups = mathWarps() / warpgroupWarps;
  auto leaving = [&](int helper) -> RegisterSplit {
    helper = std::min(helper, atEntry);
    int rest = atEntry * groups - helper * (groups - mathGroups);
    int each = std::min(rest / mathGroups, maxRegisters);
    return {helper, int(llvm::alignDown(each, registerStep))};
  };
  // Helper roles can spill in the least, so they get it only when they must.
  RegisterSplit generous = leaving(gathers() || converts() ? 72 : 56);
  if (generous.math - accumulatorRegisters() >= workingRegisters + 16)
    return generous;
  if (int wanted = registersToHelp(*this);
      wanted &&
      leaving(wanted).math - accumulatorRegisters() >= workingRegisters)
    return leaving(wanted);
  if (converts()) {
    RegisterSplit usual = leaving(56);
    bool tight = usual.math - accumulatorRegisters() < workingRegisters;
    return schedule.lookup && tight ? leaving(48) : usual;
  }
  return leaving(mathGroups == 3 ? 32 : 40);
}

int Plan::spareRegisters() const {
  return registers().math - accumulatorRegisters();
}

} // namespace scalemm
