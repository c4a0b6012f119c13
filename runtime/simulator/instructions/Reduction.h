// The operations that atomics, warp reductions and reducing copies share.

#ifndef SCALEMM_RUNTIME_SIMULATOR_INSTRUCTIONS_REDUCTION_H
#define SCALEMM_RUNTIME_SIMULATOR_INSTRUCTIONS_REDUCTION_H

#include "runtime/simulator/instructions/Decoder.h"

namespace scalemm::sim {

enum class Reduction { Add, Min, Max, And, Or, Xor, Increment, Exchange };

Reduction takeReduction(Decoder &decoder);
uint64_t reduce(Reduction reduction, const Type &type, uint64_t old,
                uint64_t operand);

} // namespace scalemm::sim

#endif // SCALEMM_RUNTIME_SIMULATOR_INSTRUCTIONS_REDUCTION_H
