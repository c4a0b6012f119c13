// A kernel in executable form.

#ifndef SCALEMM_RUNTIME_SIMULATOR_MACHINE_PROGRAM_H
#define SCALEMM_RUNTIME_SIMULATOR_MACHINE_PROGRAM_H

#include "runtime/simulator/ptx/Kernel.h"

#include <functional>

namespace scalemm::sim {

class Step;

/// What an instruction does to the active lanes of a warp.
using Action = std::function<void(Step &)>;

struct Instruction {
  /// How the instruction treats the registers of a wgmma.
  enum class Role { Ordinary, Move, Wgmma };

  Action action;
  Role role = Role::Ordinary;
  /// All lanes of the warp execute it together.
  bool aligned = false;
  /// The lanes named in this register execute it together.
  std::optional<Reg> members;
  llvm::SmallVector<Reg, 2> results;
  llvm::SmallVector<Reg, 4> sources;
};

struct Program {
  Kernel kernel;
  /// One for each statement of the kernel.
  std::vector<Instruction> instructions;
  bool usesWgmma = false;
};

} // namespace scalemm::sim

#endif // SCALEMM_RUNTIME_SIMULATOR_MACHINE_PROGRAM_H
