// Kernels that are compiled ahead of time. This is a stored format:
// docs/reference/files.md describes it.

#ifndef SCALEMM_RUNTIME_JIT_EXPORT_H
#define SCALEMM_RUNTIME_JIT_EXPORT_H

#include "runtime/launch/Launcher.h"

namespace scalemm {

struct ExportedKernel {
  /// The problem's text, without its function.
  std::string problem;
  /// The function's digest, or empty.
  std::string function;
  Arch arch = Arch::Sm90a;
  /// With both its cubin and its PTX.
  KernelBinary binary;
};

/// `schedule` is recorded for people, and never read back.
llvm::Expected<std::string> encodeExport(const Problem &problem, Arch arch,
                                         llvm::StringRef schedule,
                                         const KernelBinary &binary);

llvm::Expected<ExportedKernel> decodeExport(llvm::StringRef bytes);

/// An error names the file.
llvm::Expected<std::string> readExport(const std::string &path);

/// Refuses a kernel for another problem or architecture. It needs neither the
/// compiler nor an assembler. `path` labels errors.
llvm::Expected<Launcher> loadExport(Device &device, const Problem &problem,
                                    llvm::StringRef bytes,
                                    llvm::StringRef path);

} // namespace scalemm

#endif // SCALEMM_RUNTIME_JIT_EXPORT_H
