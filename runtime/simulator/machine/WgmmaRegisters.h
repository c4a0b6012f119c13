#ifndef SCALEMM_RUNTIME_SIMULATOR_MACHINE_WGMMAREGISTERS_H
#define SCALEMM_RUNTIME_SIMULATOR_MACHINE_WGMMAREGISTERS_H

#include "runtime/simulator/machine/Program.h"
#include "llvm/ADT/ArrayRef.h"

namespace scalemm::sim {

/// Tracks the registers that a warp's wgmma instructions own.
///
/// Compilers copy accumulators between virtual registers while a wgmma is in
/// flight, and rely on the assembler to remove the copies. So a move is no
/// access here: it hands the state of its source on to its result.
class WgmmaRegisters {
public:
  void resize(size_t registers) { states.resize(registers); }

  /// Notes an instruction's accesses. Returns a register that is not its to
  /// touch, if there is one.
  std::optional<Reg> access(const Instruction &instruction);

  void fence() { ++fences; }
  bool everFenced() const { return fences > 1; }
  /// A register that was accessed after the last wgmma.fence.
  std::optional<Reg> findUnfenced(llvm::ArrayRef<Reg> regs) const;
  /// A register that a wgmma in flight will write.
  std::optional<Reg> findPending(llvm::ArrayRef<Reg> regs) const;

  /// Gives registers to the warp's wgmma number `operation`.
  void lend(llvm::ArrayRef<Reg> written, llvm::ArrayRef<Reg> read,
            uint64_t operation);
  void retire(uint64_t operation) { retired = std::max(retired, operation); }

private:
  struct State {
    uint64_t writer = 0;
    uint64_t reader = 0;
    /// The value of `fences` at the last access.
    uint64_t accessed = 0;
  };
  std::vector<State> states;
  uint64_t fences = 1;
  uint64_t retired = 0;
};

} // namespace scalemm::sim

#endif // SCALEMM_RUNTIME_SIMULATOR_MACHINE_WGMMAREGISTERS_H
