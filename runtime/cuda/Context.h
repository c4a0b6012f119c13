#ifndef SCALEMM_RUNTIME_CUDA_CONTEXT_H
#define SCALEMM_RUNTIME_CUDA_CONTEXT_H

#include "runtime/cuda/Driver.h"

namespace scalemm {

/// A CUDA context, and the driver that it belongs to.
struct CudaContext {
  /// This thread's. One that has none gets GPU 0's primary context, as in the
  /// CUDA runtime.
  static llvm::Expected<CudaContext> current();
  /// Makes a GPU's primary context current.
  static llvm::Error enterPrimary(const Driver &cuda, int ordinal);

  /// False after a reset of the device, which keeps the handle.
  bool isAlive() const;
  /// Makes it current on a thread that has none, and fails if another is.
  llvm::Error enter() const;

  const Driver &cuda;
  CUcontext handle = nullptr;
  /// Unlike a handle, it is never reused.
  unsigned long long id = 0;
};

} // namespace scalemm

#endif // SCALEMM_RUNTIME_CUDA_CONTEXT_H
