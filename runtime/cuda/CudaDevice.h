// The CUDA driver behind the Device interface.

#ifndef SCALEMM_RUNTIME_CUDA_CUDADEVICE_H
#define SCALEMM_RUNTIME_CUDA_CUDADEVICE_H

#include "runtime/device/Device.h"

namespace scalemm {

/// Identifies this thread's context, and is never reused for another. A thread
/// with no context gets GPU 0's primary one, as in the CUDA runtime.
llvm::Expected<uint64_t> currentContextId();

/// The device of this thread's context, found as by `currentContextId`. Its
/// methods need that context to be current, which `enter` sees to.
llvm::Expected<std::unique_ptr<Device>> openCurrentGpu();

/// Fails if no target of the compiler runs on this GPU.
llvm::Expected<DeviceInfo> describeGpu(int ordinal);

/// Opens the first supported GPU, and makes its primary context current. It
/// gets kernels for `target`, which must be one that runs on it.
llvm::Expected<std::unique_ptr<Device>>
openFirstGpu(std::optional<Arch> target = std::nullopt);

/// Launches a GPU's kernel `count` times with nothing between the driver's
/// calls: the floor for the host's time.
llvm::Error launchBare(DeviceFunction &function, const LaunchShape &shape,
                       llvm::ArrayRef<void *> parameters, void *stream,
                       int count);

} // namespace scalemm

#endif // SCALEMM_RUNTIME_CUDA_CUDADEVICE_H
