// Text from users, and to them.

#ifndef SCALEMM_RUNTIME_TEXT_H
#define SCALEMM_RUNTIME_TEXT_H

#include "llvm/Support/JSON.h"

namespace scalemm {

/// A file's text, from UTF-16 or UTF-8 and without a byte order mark.
llvm::Expected<std::string> toUtf8(llvm::StringRef file);

/// Refuses deep nesting, on which LLVM's parser would overflow the stack.
llvm::Expected<llvm::json::Value> parseJson(llvm::StringRef text);

/// A line on standard error, unless this process has already written it.
void warnOnce(const std::string &message);

} // namespace scalemm

#endif // SCALEMM_RUNTIME_TEXT_H
