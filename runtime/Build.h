// From a problem to a kernel that a device can load.

#ifndef SCALEMM_RUNTIME_BUILD_H
#define SCALEMM_RUNTIME_BUILD_H

#include "compiler/schedule/Schedule.h"
#include "compiler/schedule/Target.h"
#include "runtime/Launcher.h"

namespace scalemm {

inline Target targetOf(const DeviceInfo &device) {
  return {device.arch, device.multiprocessors};
}

/// A kernel for the simulator. It needs no assembler, and is not cached.
llvm::Expected<KernelBinary> buildPtx(const Problem &problem, Target target,
                                      const Schedule &schedule);

/// A kernel for a GPU, through the process's cache.
llvm::Expected<KernelBinary> buildCubin(const Problem &problem, Target target,
                                        const Schedule &schedule);

/// Whichever of the two `device` runs.
llvm::Expected<KernelBinary> buildFor(const DeviceInfo &device,
                                      const Problem &problem,
                                      const Schedule &schedule);

/// Selects a schedule as `request` asks, builds it and loads it.
llvm::Expected<Launcher> buildLauncher(Device &device, const Problem &problem,
                                       llvm::StringRef request = {});

} // namespace scalemm

#endif // SCALEMM_RUNTIME_BUILD_H
