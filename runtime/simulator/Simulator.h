// A device that executes PTX on the CPU.

#ifndef SCALEMM_RUNTIME_SIMULATOR_SIMULATOR_H
#define SCALEMM_RUNTIME_SIMULATOR_SIMULATOR_H

#include "runtime/device/Device.h"

#include <functional>

namespace scalemm {

struct SimulatorOptions {
  Arch arch = Arch::Sm100a;
  /// Few, so that small problems take several turns of a persistent loop.
  int multiprocessors = 4;
  /// Decides the order of warps and of asynchronous completions.
  uint64_t seed = 1;
  /// Demands every fence and wait that the PTX ISA does. Other compilers omit
  /// some.
  bool strict = true;
  /// If set, is told of each tensor-core instruction form, operand type and
  /// layout as it executes.
  std::function<void(llvm::StringRef)> onTensorCoreForm = nullptr;
};

/// A launch runs to its end before it returns, and reports faults as errors.
std::unique_ptr<Device> createSimulator(const SimulatorOptions &options);

} // namespace scalemm

#endif // SCALEMM_RUNTIME_SIMULATOR_SIMULATOR_H
