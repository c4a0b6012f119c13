// Keeps a compiler's troubles from ending the host process.

#ifndef SCALEMM_COMPILER_PROBLEM_GUARD_H
#define SCALEMM_COMPILER_PROBLEM_GUARD_H

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/Support/Error.h"

namespace scalemm {

/// Only the pages that are used take memory.
constexpr size_t usualStackBytes = 64 << 20;

/// Runs `work` on a large stack, since compilers recurse and the host's thread
/// may have a small one. A fatal error of LLVM's, or a lack of memory, comes
/// back as an error; what `work` had allocated is then lost.
llvm::Error runGuarded(llvm::function_ref<llvm::Error()> work,
                       size_t stackBytes = usualStackBytes);

/// The same, for work that returns an llvm::Expected.
template <typename Work>
auto guarded(Work work) -> decltype(work()) {
  std::optional<typename decltype(work())::value_type> value;
  if (llvm::Error error = runGuarded([&] { return work().moveInto(value); }))
    return error;
  return std::move(*value);
}

} // namespace scalemm

#endif // SCALEMM_COMPILER_PROBLEM_GUARD_H
