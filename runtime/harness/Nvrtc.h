#ifndef SCALEMM_RUNTIME_HARNESS_NVRTC_H
#define SCALEMM_RUNTIME_HARNESS_NVRTC_H

#include "scalemm/Problem.h"
#include "llvm/Support/Error.h"

#include <string>

namespace scalemm {

/// NVRTC's version and path.
llvm::Expected<std::string> describeNvrtc();

/// The cubin of Kernels.cu.
llvm::Expected<std::string> compileHarnessKernels(Arch arch);

} // namespace scalemm

#endif // SCALEMM_RUNTIME_HARNESS_NVRTC_H
