#ifndef SCALEMM_COMPILER_PROBLEM_ERROR_H
#define SCALEMM_COMPILER_PROBLEM_ERROR_H

#include "llvm/Support/Error.h"
#include "llvm/Support/FormatVariadic.h"

namespace scalemm {

/// An error whose message is formatted by `llvm::formatv`.
template <typename... Args>
llvm::Error makeError(const char *format, Args &&...args) {
  return llvm::createStringError(
      llvm::formatv(format, std::forward<Args>(args)...).str());
}

} // namespace scalemm

#endif // SCALEMM_COMPILER_PROBLEM_ERROR_H
