#ifndef SCALEMM_RUNTIME_SIMULATOR_INSTRUCTIONS_DECODE_H
#define SCALEMM_RUNTIME_SIMULATOR_INSTRUCTIONS_DECODE_H

#include "runtime/simulator/machine/Chip.h"
#include "runtime/simulator/machine/Program.h"

namespace scalemm::sim {

/// Gives each statement its meaning. An opcode, modifier or operand that is not
/// modelled is an error.
llvm::Expected<Program> decodeKernel(Kernel kernel, const Chip &chip,
                                     bool strict);

} // namespace scalemm::sim

#endif // SCALEMM_RUNTIME_SIMULATOR_INSTRUCTIONS_DECODE_H
