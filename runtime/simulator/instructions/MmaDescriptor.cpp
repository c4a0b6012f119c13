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
  unsigned scales = form.k() / form.scaleBlock;
  for (unsigned id : {mma.a.scaleId, mma.b.scaleId})
    if (id % scales)
      return makeError("the scale id {0} is not a multiple of {1}", id, scales);
  mma.scaleFormat = field(bits, 23, 1) ? ue8m0 : e4m3;
  if (mma.scaleFormat == e4m3 && form.scaleBlock != 16)
    return makeError("blocks of {0} need ue8m0 scales", form.scaleBlock);
  return Error::success();
}

Expected<MmaDescriptor> decodeMmaDescriptor(uint32_t bits, MmaForm form) {
  uint32_t modelled = form.scaleBlock ? 0x7FFE7FB0 : 0x1F7E7FB0;
  if (uint32_t others = bits & ~modelled)
    return makeError("bit {0} is reserved or not modelled",
                     countr_zero(others));
  std::optional<MmaOperand> a = operandOfType(field(bits, 7, 3), form);
  std::optional<MmaOperand> b = operandOfType(field(bits, 10, 3), form);
  if (!a || !b || (form.kind == MmaKind::F16 && a->format != b->format))
    return makeError("the operand types {0} and {1} do not suit this kind, or "
                     "are not modelled",
                     field(bits, 7, 3), field(bits, 10, 3));
  MmaDescriptor mma = {field(bits, 17, 6) * 8, *a, *b};
  mma.a.negated = field(bits, 13, 1);
  mma.b.negated = field(bits, 14, 1);

  if (unsigned m = field(bits, 24, 5) * 16; m != 128 * form.ctaGroup)
    return makeError("M is {0}, but only {1} is modelled for cta_group::{2}", m,
                     128 * form.ctaGroup, form.ctaGroup);
  if (unsigned step = 8 * form.ctaGroup; !mma.n || mma.n % step || mma.n > 256)
    return makeError("N is {0}, not a multiple of {1} up to 256", mma.n, step);
  if (form.scaleBlock)
    SCALEMM_TRY(decodeScales(bits, form, mma));
  else if (field(bits, 4, 2) != 1)
    return makeError("the result type is {0}, but only f32 (1) is modelled",
                     field(bits, 4, 2));
  return mma;
}

} // namespace scalemm::sim
