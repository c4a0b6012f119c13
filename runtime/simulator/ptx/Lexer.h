#ifndef SCALEMM_RUNTIME_SIMULATOR_PTX_LEXER_H
#define SCALEMM_RUNTIME_SIMULATOR_PTX_LEXER_H

#include "llvm/ADT/StringRef.h"

#include <optional>

namespace scalemm::sim {

/// Splits PTX into words, directives, strings and single punctuation marks.
class Lexer {
public:
  explicit Lexer(llvm::StringRef text) : rest(text) { next(); }

  /// Empty at the end of the text.
  llvm::StringRef peek() const { return token; }
  unsigned line() const { return tokenLine; }
  bool atEnd() const { return token.empty(); }

  llvm::StringRef next();
  bool take(llvm::StringRef expected);
  void skipLine();
  /// Skips through the next semicolon or balanced pair of braces.
  void skipItem();

private:
  void skipBlanks();
  size_t tokenLength() const;

  llvm::StringRef rest;
  llvm::StringRef token;
  unsigned tokenLine = 1;
};

/// The bits of an integer literal, or of a float written as 0f... or 0d...
std::optional<uint64_t> parseLiteral(llvm::StringRef token);

} // namespace scalemm::sim

#endif // SCALEMM_RUNTIME_SIMULATOR_PTX_LEXER_H
