#include "runtime/simulator/instructions/MmaDescriptor.h"

#include "runtime/simulator/instructions/SharedMatrix.h"
#include "runtime/support/Try.h"

using namespace llvm;

namespace scalemm::sim {

static std::optional<MmaOperand> operandOfType(unsigned code, MmaForm form) {
  using Names = std::array<StringRef, 8>;
  constexpr Names wide = {"f16", "bf16"}, packed = {"", "e2m1"};
  constexpr Names padded = {"e4m3", "e5m2", "", "e2m3", "e3m2", "e2m1"};
  StringRef name = (form.kind == MmaKind::F16 ? wide
                    : form.packsFp4()         ? packed
                                              : padded)[code];
  if (std::optional<FloatFormat> format = formatNamed(name))
    return MmaOperand{*format, name};
  return std::nullopt;
}

static Error decodeScales(uint32_t bits, MmaForm form, MmaDescriptor &mma) {
  mma.a.scaleId = field(bits, 29, 2);
  mma.b.scaleId = field(bits, 4, 2);
  // Runs of 3 and 6 scales go on in the next word.
  unsigned scales = mma.k / form.scaleBlock;
  unsigned unit = mma.k == 96 ? scales / 3 : scales;
  for (unsigned id : {mma.a.scaleId, mma.b.scaleId})
    if (id % unit)
      return makeError("the scale id {0} is not a multiple of {1}", id, unit);
  mma.scaleFormat = field(bits, 23, 1) ? ue8m0 : e4m3;
  if (mma.scaleFormat == e4m3 && form.scaleBlock != 16)
    return makeError("blocks of {0} need ue8m0 scales", form.scaleBlock);
  return Error::success();
}

Expected<MmaDescriptor> decodeMmaDescriptor(uint32_t bits, MmaForm form,
                                            const Chip &chip) {
  uint32_t modelled = form.scaleBlock ? 0x7FFFFFB0 : 0x1F7FFFB0;
  modelled |= uint32_t(chip.k96 && form.packsFp4()) << 31;
  if (uint32_t others = bits & ~modelled)
    return makeError("bit {0} is reserved or not modelled",
                     countr_zero(others));
  std::optional<MmaOperand> a = operandOfType(field(bits, 7, 3), form);
  std::optional<MmaOperand> b = operandOfType(field(bits, 10, 3), form);
  if (!a || !b || (form.kind == MmaKind::F16 && a->format != b->format))
    return makeError("the operand types {0} and {1} do not suit this kind, or "
                     "are not modelled",
                     field(bits, 7, 3), field(bits, 10, 3));
  unsigned k = form.kind == MmaKind::F16 ? 16 : form.packsFp4() ? 64 : 32;
  unsigned m = field(bits, 24, 5) * 16;
  MmaDescriptor mma = {m / form.ctaGroup, field(bits, 17, 6) * 8,
                       field(bits, 31, 1) ? 96 : k, *a, *b};
  mma.a.negated = field(bits, 13, 1);
  mma.b.negated = field(bits, 14, 1);
  mma.a.mnMajor = field(bits, 15, 1);
  mma.b.mnMajor = field(bits, 16, 1);
  for (const MmaOperand &operand : {mma.a, mma.b})
    if (operand.mnMajor && operand.format.bits() != 8)
      return makeError("MN-major {0} is illegal or not modelled",
                       operand.formatName);

  bool mayBeHalf = form.ctaGroup == 1 && !form.scaleBlock;
  if (m != 128 * form.ctaGroup && !(m == 64 && mayBeHalf))
    return makeError("M is {0}, but only {1}{2} is modelled for this kind and "
                     "cta_group::{3}",
                     m, mayBeHalf ? "64 or " : "", 128 * form.ctaGroup,
                     form.ctaGroup);
  // CUTLASS takes only multiples of 16 for K = 96.
  unsigned step = std::max((mma.b.mnMajor ? 16 : 8) * form.ctaGroup,
                           mma.k == 96 ? 16u : 0u);
  if (!mma.n || mma.n % step || mma.n > 256)
    return makeError("N is {0}, not a multiple of {1} up to 256", mma.n, step);
  if (form.scaleBlock)
    SCALEMM_TRY(decodeScales(bits, form, mma));
  else if (field(bits, 4, 2) != 1)
    return makeError("the result type is {0}, but only f32 (1) is modelled",
                     field(bits, 4, 2));
  return mma;
}

} // namespace scalemm::sim
