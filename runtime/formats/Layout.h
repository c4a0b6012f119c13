// The two layouts of MX and NV scales, for those who load a layer.

#ifndef SCALEMM_RUNTIME_FORMATS_LAYOUT_H
#define SCALEMM_RUNTIME_FORMATS_LAYOUT_H

#include "compiler/problem/Formats.h"

namespace scalemm::quant {

/// With swizzled scales if the target's tensor core reads those, since its
/// kernels would gather plain ones in every call.
Operand suitedTo(Arch arch, Operand operand);

/// The dense scales of a `rows` x `k` operand, in the layout that it has not.
std::string inOtherLayout(const Operand &operand, int64_t rows, int64_t k,
                          llvm::StringRef scales);

} // namespace scalemm::quant

#endif // SCALEMM_RUNTIME_FORMATS_LAYOUT_H
