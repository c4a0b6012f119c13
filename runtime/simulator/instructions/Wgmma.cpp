// The warpgroup MMA of SM90. Each warp computes its 16 rows as it issues the
// instruction, but may touch neither the registers nor the shared memory
// involved until it has waited.

#include "runtime/simulator/instructions/Decoder.h"
#include "runtime/simulator/instructions/MultiplyAdd.h"
#include "runtime/simulator/instructions/SharedMatrix.h"

using namespace llvm;

namespace scalemm::sim {
namespace {

constexpr unsigned warpRows = 16;

struct Wgmma {
  unsigned n = 8, k = 16;
  FloatFormat aFormat, bFormat;
  Regs accumulator;
  /// A descriptor, or the four registers of a fragment.
  Regs a;
  Reg b = 0;
  Reg accumulates = 0;
  bool negates = false;

  void operator()(Step &step) const;

  ArrayRef<Reg> fragment() const { return a.size() == 1 ? ArrayRef<Reg>() : a; }
  bool checkRegisters(Step &step) const;
  bool readOperands(Step &step, Stamp stamp, MultiplyAdd &mma) const;
};

} // namespace

bool Wgmma::checkRegisters(Step &step) const {
  const WgmmaRegisters &registers = step.warp.wgmma;
  auto name = [&](Reg reg) {
    return step.cluster.grid.program.kernel.registers[reg].name;
  };
  if (step.active != allLanes || (step.warp.index | 3) >= step.cta.warps.size())
    return step.fail("wgmma needs a whole warpgroup");
  if (std::optional<Reg> reg = registers.findPending(fragment()))
    return step.fail("{0} belongs to a wgmma in flight", name(*reg));
  if (!registers.everFenced())
    return step.fail("missing wgmma.fence before the first wgmma");
  for (ArrayRef<Reg> regs : {ArrayRef<Reg>(accumulator), fragment()})
    if (std::optional<Reg> reg = registers.findUnfenced(regs))
      return step.fail("missing wgmma.fence after an access to {0}",
                       name(*reg));
  return true;
}

static std::optional<SharedMatrix> openMatrix(Step &step, Reg descriptor,
                                              unsigned firstRow, unsigned rows,
                                              Stamp stamp) {
  const LaneValues &values = step[descriptor];
  if (!all_equal(values)) {
    step.fail("the lanes must agree on a descriptor");
    return std::nullopt;
  }
  return SharedMatrix::open(step, step.cta, values[0],
                            {.rows = rows, .firstRow = firstRow}, stamp);
}

bool Wgmma::readOperands(Step &step, Stamp stamp, MultiplyAdd &mma) const {
  if (a.size() == 1) {
    std::optional<SharedMatrix> matrix =
        openMatrix(step, a[0], step.warp.index % 4 * warpRows, warpRows, stamp);
    if (!matrix)
      return false;
    for (unsigned row = 0; row < warpRows; ++row)
      matrix->decodeRow(row, aFormat, k, &mma.a[row * k], 1);
  }
  // A register holds 4 bytes of a row. The second is 8 rows down, and the next
  // two are 16 bytes on.
  unsigned bits = aFormat.bits(), perRegister = 32 / bits;
  for (auto [i, reg] : enumerate(fragment())) {
    for (unsigned lane = 0; lane < warpSize; ++lane) {
      size_t row = lane / 4 + i % 2 * 8;
      size_t column = (lane % 4 + i / 2 * 4) * perRegister;
      for (unsigned j = 0; j < perRegister; ++j)
        mma.a[row * k + column + j] =
            aFormat.decode(step[reg][lane] >> j * bits);
    }
  }
  if (negates)
    for (double &value : mma.a)
      value = -value;
  std::optional<SharedMatrix> matrix = openMatrix(step, b, 0, n, stamp);
  for (unsigned row = 0; matrix && row < n; ++row)
    matrix->decodeRow(row, bFormat, k, &mma.b[row], n);
  return matrix.has_value();
}

void Wgmma::operator()(Step &step) const {
  Queue &queue = step.queue(AgentKind::Wgmma);
  MultiplyAdd mma(warpRows, n, k);
  if (!checkRegisters(step) || !readOperands(step, queue.next(), mma))
    return;
  auto element = [&](size_t i, unsigned lane) -> float & {
    return mma
        .d[(lane / 4 + i / 2 % 2 * 8) * n + i / 4 * 8 + lane % 4 * 2 + i % 2];
  };
  if (step[accumulates][0] & 1)
    for (auto [i, reg] : enumerate(accumulator))
      for (unsigned lane = 0; lane < warpSize; ++lane)
        element(i, lane) = bit_cast<float>(uint32_t(step[reg][lane]));
  mma.runAligned(aFormat, bFormat, aFormat.bits() == 8 ? 13 : 25);
  for (auto [i, reg] : enumerate(accumulator))
    for (unsigned lane = 0; lane < warpSize; ++lane)
      step[reg][lane] = bit_cast<uint32_t>(element(i, lane));
  step.cluster.enqueue(queue, nullptr);
  // Triton refills a fragment early, and leaves the hazard to the assembler.
  step.warp.wgmma.lend(
      accumulator, step.strict() ? fragment() : ArrayRef<Reg>(), queue.issued);
}

static bool takeNegation(Decoder &decoder) {
  int64_t scale = decoder.immediate();
  if (scale != 1 && scale != -1)
    decoder.fail("an operand's scale must be 1 or -1");
  return scale == -1;
}

static Action decodeMma(Decoder &decoder) {
  decoder.instruction.role = Instruction::Role::Wgmma;
  decoder.syncAligned();
  decoder.need({"f32"});
  Wgmma mma;
  mma.aFormat = decoder.type().format;
  mma.bFormat = decoder.type().format;
  bool narrow = mma.aFormat.bits() == 8;
  if (!is_contained({e4m3, e5m2, f16, bf16}, mma.aFormat) ||
      (narrow ? !is_contained({e4m3, e5m2}, mma.bFormat)
              : mma.bFormat != mma.aFormat))
    decoder.fail("only FP8, f16 and bf16 operands are modelled");
  mma.k = narrow ? 32 : 16;
  StringRef shape = decoder.takePrefixed("m64n").value_or("");
  if (shape.consumeInteger(10, mma.n) || !mma.n || mma.n % 8 ||
      mma.n > MultiplyAdd::largestN || shape != (narrow ? "k32" : "k16")) {
    decoder.fail("the shape must be m64, n8 to n256 and k" + Twine(mma.k));
    return {};
  }
  mma.accumulator = decoder.results(mma.n / 2);
  mma.a = decoder.values(decoder.nextIs(Operand::Kind::Vector) ? 4 : 1);
  mma.b = decoder.value();
  mma.accumulates = decoder.value();
  mma.negates = takeNegation(decoder);
  mma.negates ^= takeNegation(decoder);
  for (unsigned i = narrow ? 0 : 1 + (mma.a.size() == 1); i > 0; --i)
    if (decoder.immediate())
      decoder.fail("transposed operands are not modelled");
  return mma;
}

static Action decodeFence(Decoder &decoder) {
  decoder.syncAligned();
  return [](Step &step) { step.warp.wgmma.fence(); };
}

static Action decodeCommit(Decoder &decoder) {
  decoder.syncAligned();
  return [](Step &step) {
    Queue &queue = step.queue(AgentKind::Wgmma);
    queue.groups.push_back(queue.issued);
  };
}

static Action decodeWait(Decoder &decoder) {
  decoder.syncAligned();
  return [pending = decoder.immediate()](Step &step) {
    Queue &queue = step.queue(AgentKind::Wgmma);
    if (step.await(queue, queue.before(pending)))
      step.warp.wgmma.retire(queue.before(pending));
  };
}

std::vector<Opcode> wgmmaOpcodes() {
  return {
      {"wgmma.mma_async", decodeMma},
      {"wgmma.fence", decodeFence},
      {"wgmma.commit_group", decodeCommit},
      {"wgmma.wait_group", decodeWait},
  };
}

} // namespace scalemm::sim
