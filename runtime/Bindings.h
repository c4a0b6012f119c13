// A launch's arguments, checked and reduced to addresses and byte strides.

#ifndef SCALEMM_RUNTIME_BINDINGS_H
#define SCALEMM_RUNTIME_BINDINGS_H

#include "dialects/smm/Argument.h"
#include "scalemm/scalemm.h"
#include "llvm/Support/Error.h"

namespace scalemm {

struct Binding {
  uint64_t address = 0;
  int64_t rowStride = 0;
  int64_t columnStride = 0;
  /// From a row's first byte to the end of its last.
  int64_t rowBytes = 0;
  /// From `address` to the end of the last row.
  int64_t bytes = 0;
  float scalar = 0;
};

class Bindings {
public:
  Binding &operator[](Argument argument) {
    return bindings[static_cast<size_t>(argument)];
  }

private:
  std::array<Binding, argumentNames.size()> bindings;
};

/// What tensor maps demand of an address and of a pitch.
constexpr int tensorMapAlignment = 16;
constexpr int paddedFp4Alignment = 32;
constexpr int workspaceAlignment = 256;

/// Applies every rule on arguments that follows from the problem alone. It
/// allocates only to report an error.
llvm::Error bindArguments(const Problem &problem, const Arguments &arguments,
                          Bindings &bindings);

/// No workspace at all is fine.
llvm::Error checkWorkspaceSize(const Workspace &workspace, size_t needed);

/// Checks a caller's workspace, of which the launch uses `needed` bytes.
llvm::Error bindWorkspace(const Workspace &workspace, int64_t needed,
                          Bindings &bindings);

/// Moves on by a multiple of 128 rows of a K-major A, and of C and D.
void skipRows(const Problem &problem, int64_t rows, Bindings &bindings);

/// Checks the address, and the pitch if there are several rows.
llvm::Error checkAlignment(Argument argument, const Binding &binding,
                           int alignment);

} // namespace scalemm

#endif // SCALEMM_RUNTIME_BINDINGS_H
