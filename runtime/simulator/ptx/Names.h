#ifndef SCALEMM_RUNTIME_SIMULATOR_PTX_NAMES_H
#define SCALEMM_RUNTIME_SIMULATOR_PTX_NAMES_H

#include "runtime/simulator/ptx/Kernel.h"
#include "llvm/ADT/StringMap.h"

#include <map>

namespace scalemm::sim {

/// The names of nested brace scopes. A register gets its number on first use,
/// so a declaration such as `%r<100000>` costs nothing.
class Names {
public:
  explicit Names(std::vector<Register> &registers) : registers(registers) {}

  void enter();
  void leave() { current = scopes[current].parent; }
  size_t scope() const { return current; }

  void declare(llvm::StringRef name, Register description);
  /// Declares `prefix0` to `prefix<count - 1>`.
  void declareRange(llvm::StringRef prefix, uint64_t count, unsigned bits);
  /// False if the scope already has this label.
  bool declareLabel(llvm::StringRef name, size_t statement);

  std::optional<Reg> find(llvm::StringRef name);
  std::optional<size_t> findLabel(llvm::StringRef name, size_t scope) const;
  Reg constant(uint64_t value);

private:
  struct Range {
    uint64_t count;
    unsigned bits;
  };
  struct Scope {
    size_t parent = 0;
    llvm::StringMap<Reg> used;
    llvm::StringMap<Register> declared;
    llvm::StringMap<Range> ranges;
    llvm::StringMap<size_t> labels;
  };

  Reg add(Scope &scope, llvm::StringRef name, Register description);
  std::optional<Reg> findIn(Scope &scope, llvm::StringRef name);

  std::vector<Register> &registers;
  std::vector<Scope> scopes = std::vector<Scope>(1);
  std::map<uint64_t, Reg> constants;
  size_t current = 0;
};

} // namespace scalemm::sim

#endif // SCALEMM_RUNTIME_SIMULATOR_PTX_NAMES_H
