// One-byte scales in global memory, in either layout.

#ifndef SCALEMM_COMPILER_EMIT_SCALEACCESS_H
#define SCALEMM_COMPILER_EMIT_SCALEACCESS_H

#include "compiler/emit/KernelBuilder.h"
#include "compiler/schedule/Plan.h"

namespace scalemm {

/// Where four consecutive scales of a row start. Past the row's end, its last
/// ones repeat.
Int scaleWordAddress(KernelBuilder &b, const Plan &plan, const Side &side,
                     Int row, Int word);

/// The address of a row's scale number `column`.
Int scaleAddress(KernelBuilder &b, const Plan &plan, const Side &side, Int row,
                 Int column);

/// A word's four scales, with zero bytes past the row's end.
Int loadScaleWord(KernelBuilder &b, const Plan &plan, const Side &side, Int row,
                  Int word);

} // namespace scalemm

#endif // SCALEMM_COMPILER_EMIT_SCALEACCESS_H
