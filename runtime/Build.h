// From a problem to a kernel that a device can load.

#ifndef SCALEMM_RUNTIME_BUILD_H
#define SCALEMM_RUNTIME_BUILD_H

#include "compiler/schedule/Schedule.h"
#include "compiler/schedule/Target.h"
#include "runtime/Launcher.h"

namespace scalemm {

class KernelCache;

/// The cache that the environment names.
KernelCache &processCache();

inline Target targetOf(const DeviceInfo &device) {
  return {device.arch, device.multiprocessors};
}

/// A kernel for the simulator. It needs no assembler, and is not cached.
llvm::Expected<KernelBinary> buildPtx(const Problem &problem, Target target,
                                      const Schedule &schedule);

/// A kernel for a GPU, through a cache.
llvm::Expected<KernelBinary> buildCubin(const Problem &problem, Target target,
                                        const Schedule &schedule,
                                        KernelCache &cache = processCache());

/// Whichever of the two `device` runs.
llvm::Expected<KernelBinary> buildFor(const DeviceInfo &device,
                                      const Problem &problem,
                                      const Schedule &schedule);

/// What `request` asks for. With none, the tuner's result for this GPU and
/// expected M, and failing that the cost model's choice.
llvm::Expected<Schedule> chooseSchedule(const DeviceInfo &device,
                                        const Problem &problem,
                                        llvm::StringRef request = {});

/// Builds a kernel and loads it.
llvm::Expected<Launcher> buildLauncher(Device &device, const Problem &problem,
                                       const Schedule &schedule);

/// The same, with the schedule of `chooseSchedule`.
llvm::Expected<Launcher> buildLauncher(Device &device, const Problem &problem,
                                       llvm::StringRef request = {});

} // namespace scalemm

#endif // SCALEMM_RUNTIME_BUILD_H
