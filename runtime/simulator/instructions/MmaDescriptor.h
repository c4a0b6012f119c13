// The instruction descriptor of tcgen05.mma.

#ifndef SCALEMM_RUNTIME_SIMULATOR_INSTRUCTIONS_MMADESCRIPTOR_H
#define SCALEMM_RUNTIME_SIMULATOR_INSTRUCTIONS_MMADESCRIPTOR_H

#include "runtime/simulator/instructions/FloatFormat.h"
#include "runtime/simulator/machine/Chip.h"
#include "llvm/Support/Error.h"

namespace scalemm::sim {

enum class MmaKind { F16, F8F6F4, MxF8F6F4, MxF4, MxF4NvF4 };

/// What the modifiers of a tcgen05.mma say.
struct MmaForm {
  MmaKind kind = MmaKind::F16;
  unsigned ctaGroup = 1;
  /// The elements of K that share a scale, or 0 without scales.
  unsigned scaleBlock = 0;

  bool packsFp4() const { return kind >= MmaKind::MxF4; }
};

struct MmaOperand {
  FloatFormat format;
  llvm::StringRef formatName;
  bool negated = false;
  bool mnMajor = false;
  /// The byte of a word of tensor memory that holds the first scale.
  unsigned scaleId = 0;
};

struct MmaDescriptor {
  /// Of one CTA.
  unsigned m = 0;
  unsigned n = 0, k = 0;
  MmaOperand a, b;
  /// An e4m3 scale is unsigned.
  FloatFormat scaleFormat = ue8m0;
};

/// Only dense operands and f32 results are modelled, and no pairs of 64 rows.
llvm::Expected<MmaDescriptor> decodeMmaDescriptor(uint32_t bits, MmaForm form,
                                                  const Chip &chip);

} // namespace scalemm::sim

#endif // SCALEMM_RUNTIME_SIMULATOR_INSTRUCTIONS_MMADESCRIPTOR_H
