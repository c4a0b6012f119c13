// The rules on what a problem adds to one plain product.

#ifndef SCALEMM_COMPILER_PROBLEM_FEATURES_H
#define SCALEMM_COMPILER_PROBLEM_FEATURES_H

#include "scalemm/Problem.h"
#include "llvm/Support/Error.h"

namespace scalemm {

/// Those on its epilogue, groups, gate and quantised output.
llvm::Error checkFeatures(const Problem &problem);

} // namespace scalemm

#endif // SCALEMM_COMPILER_PROBLEM_FEATURES_H
