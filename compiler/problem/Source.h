#ifndef SCALEMM_COMPILER_PROBLEM_SOURCE_H
#define SCALEMM_COMPILER_PROBLEM_SOURCE_H

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

namespace scalemm {

/// Refuses text on which MLIR would overflow the stack or never finish. `name`
/// labels the error.
llvm::Error checkSource(llvm::StringRef source, llvm::StringRef name);

} // namespace scalemm

#endif // SCALEMM_COMPILER_PROBLEM_SOURCE_H
