// Runs a step in a process of its own, so that a hang or a crash ends only it.

#ifndef SCALEMM_TOOLS_SCALEMM_REPORT_CHILD_H
#define SCALEMM_TOOLS_SCALEMM_REPORT_CHILD_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Error.h"

#include <string>
#include <vector>

namespace scalemm::cli {

using Words = std::vector<std::string>;

struct Outcome {
  std::string output;
  /// Its last words, or how it was ended. Empty if it succeeded.
  std::string failure;
  /// It did not end by itself.
  bool killed = false;
};

struct Program {
  std::string path;
  /// What comes before the arguments.
  Words start;

  /// This program, which was given so many arguments. The wheel's is a script
  /// that Python runs.
  static llvm::Expected<Program> self(size_t arguments);

  llvm::Expected<Outcome> run(llvm::ArrayRef<std::string> arguments,
                              int64_t seconds) const;
};

} // namespace scalemm::cli

#endif // SCALEMM_TOOLS_SCALEMM_REPORT_CHILD_H
