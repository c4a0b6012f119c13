// Users' element-wise functions, as a problem refers to them.

#ifndef SCALEMM_COMPILER_PROBLEM_FUNCTION_H
#define SCALEMM_COMPILER_PROBLEM_FUNCTION_H

#include "scalemm/Problem.h"
#include "llvm/ADT/StringRef.h"

#include <string>

namespace scalemm {

struct ElementFunction {
  /// One smm.function, as it is printed.
  std::string text;
  /// A hash of the text, for cache keys.
  std::string digest;
};

/// Equal texts give the same pointer, which stays valid until the process ends.
/// So a Problem is cheap to copy and to compare.
const ElementFunction *internFunction(llvm::StringRef text);

} // namespace scalemm

#endif // SCALEMM_COMPILER_PROBLEM_FUNCTION_H
