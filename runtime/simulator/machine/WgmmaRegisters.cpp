#include "runtime/simulator/machine/WgmmaRegisters.h"

using namespace llvm;

namespace scalemm::sim {

std::optional<Reg> WgmmaRegisters::access(const Instruction &instruction) {
  if (instruction.role == Instruction::Role::Wgmma)
    return std::nullopt;
  if (instruction.role == Instruction::Role::Move) {
    State merged;
    for (Reg reg : instruction.sources) {
      merged.writer = std::max(merged.writer, states[reg].writer);
      merged.accessed = std::max(merged.accessed, states[reg].accessed);
    }
    for (Reg reg : instruction.results)
      states[reg] = merged;
    return std::nullopt;
  }
  for (Reg reg : instruction.sources) {
    if (states[reg].writer > retired)
      return reg;
    // Reading matters only where a wgmma may write again.
    if (states[reg].writer)
      states[reg].accessed = fences;
  }
  for (Reg reg : instruction.results) {
    if (std::max(states[reg].writer, states[reg].reader) > retired)
      return reg;
    states[reg].accessed = fences;
  }
  return std::nullopt;
}

std::optional<Reg> WgmmaRegisters::findUnfenced(ArrayRef<Reg> regs) const {
  for (Reg reg : regs)
    if (states[reg].accessed == fences)
      return reg;
  return std::nullopt;
}

std::optional<Reg> WgmmaRegisters::findPending(ArrayRef<Reg> regs) const {
  for (Reg reg : regs)
    if (states[reg].writer > retired)
      return reg;
  return std::nullopt;
}

void WgmmaRegisters::lend(ArrayRef<Reg> written, ArrayRef<Reg> read,
                          uint64_t operation) {
  for (Reg reg : written)
    states[reg].writer = operation;
  for (Reg reg : read)
    states[reg].reader = operation;
}

} // namespace scalemm::sim
