#ifndef SCALEMM_RUNTIME_CUDA_NVRTC_H
#define SCALEMM_RUNTIME_CUDA_NVRTC_H

#include "scalemm/Problem.h"
#include "llvm/Support/Error.h"

#include <string>

namespace scalemm {

/// NVRTC's version and path.
llvm::Expected<std::string> describeNvrtc();

// Unmarked functions in `source` are device functions. `name` labels messages.
llvm::Expected<std::string> compileToCubin(const std::string &source,
                                           const std::string &name, Arch arch);
/// For every target, and with each device function kept.
llvm::Expected<std::string> compileToPtx(const std::string &source,
                                         const std::string &name);

} // namespace scalemm

#endif // SCALEMM_RUNTIME_CUDA_NVRTC_H
