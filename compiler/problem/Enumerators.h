// A cast, as from another language, can give an enum any value. Most code would
// take such a value for the last one that it tests for, and compute something.

#ifndef SCALEMM_COMPILER_PROBLEM_ENUMERATORS_H
#define SCALEMM_COMPILER_PROBLEM_ENUMERATORS_H

#include "scalemm/Problem.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

namespace scalemm {

// Formats.cpp defines these from its tables of names.
llvm::Error checkEnumerators(const Operand &operand, llvm::StringRef name);
llvm::Error checkEnumerators(const Problem &problem, Arch arch);

} // namespace scalemm

#endif // SCALEMM_COMPILER_PROBLEM_ENUMERATORS_H
