// Text from users, and to them.

#ifndef SCALEMM_RUNTIME_TEXT_H
#define SCALEMM_RUNTIME_TEXT_H

#include "llvm/Support/JSON.h"

namespace scalemm {

/// A file's text, from UTF-16 or UTF-8 and without a byte order mark.
llvm::Expected<std::string> toUtf8(llvm::StringRef file);

/// Refuses deep nesting, on which LLVM's parser would overflow the stack.
llvm::Expected<llvm::json::Value> parseJson(llvm::StringRef text);

/// `text`, escaped if a terminal would not just show it.
std::string printable(llvm::StringRef text);

/// What people get in place of the file that they meant to download, with the
/// remedy: "a web page; ...". Empty for any other.
llvm::StringRef describeStranger(llvm::StringRef file);

/// A line on standard error, unless this process has already written it.
void warnOnce(const std::string &message);

} // namespace scalemm

#endif // SCALEMM_RUNTIME_TEXT_H
