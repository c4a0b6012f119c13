// Where results and messages go.

#ifndef SCALEMM_TOOLS_SCALEMM_TERMINAL_H
#define SCALEMM_TOOLS_SCALEMM_TERMINAL_H

#include "tools/scalemm/Commands.h"
#include "llvm/ADT/ArrayRef.h"

namespace scalemm::cli {

/// Writes to standard output.
llvm::Error print(llvm::StringRef text);

/// A line on standard error.
void note(const llvm::Twine &message);

/// Replaces the line of progress, if standard error is a terminal. The next
/// `print` or `note` wipes it. Any thread may call this.
void progress(const llvm::Twine &status);

/// To standard output if `path` is unset or "-". A file is replaced whole or
/// not at all, and keeps its permissions and the links to it.
llvm::Error writeOutput(const Text &path,
                        llvm::ArrayRef<llvm::StringRef> pieces);

} // namespace scalemm::cli

#endif // SCALEMM_TOOLS_SCALEMM_TERMINAL_H
