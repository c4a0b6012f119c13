#include "runtime/simulator/ptx/Lexer.h"

#include "llvm/ADT/StringExtras.h"

using namespace llvm;

namespace scalemm::sim {

static bool isWordCharacter(char c) {
  return isAlnum(c) || c == '_' || c == '$' || c == '%';
}

void Lexer::skipBlanks() {
  while (!rest.empty()) {
    size_t length = 1;
    if (rest.starts_with("//"))
      length = std::min(rest.find('\n'), rest.size());
    else if (rest.starts_with("/*"))
      length = std::min(rest.find("*/", 2), rest.size() - 2) + 2;
    else if (!isSpace(rest.front()) && rest.front() != '\0')
      return;
    tokenLine += rest.take_front(length).count('\n');
    rest = rest.drop_front(length);
  }
}

size_t Lexer::tokenLength() const {
  if (rest.empty())
    return 0;
  if (rest.front() == '"')
    return std::min(rest.find_first_of("\"\n", 1), rest.size() - 1) + 1;
  // Dots join an opcode to its modifiers, but separate directives.
  bool directive = rest.front() == '.';
  if (!directive && !isWordCharacter(rest.front()))
    return 1;
  size_t length = 1;
  while (length < rest.size()) {
    if (isWordCharacter(rest[length]) || (!directive && rest[length] == '.'))
      ++length;
    else if (rest.substr(length).starts_with("::"))
      length += 2;
    else
      break;
  }
  return length;
}

StringRef Lexer::next() {
  StringRef current = token;
  skipBlanks();
  token = rest.take_front(tokenLength());
  rest = rest.drop_front(token.size());
  return current;
}

bool Lexer::take(StringRef expected) {
  if (token != expected)
    return false;
  next();
  return true;
}

void Lexer::skipLine() {
  unsigned first = tokenLine;
  while (!atEnd() && tokenLine == first)
    next();
}

void Lexer::skipItem() {
  int depth = 0;
  while (!atEnd()) {
    StringRef skipped = next();
    depth += (skipped == "{") - (skipped == "}");
    if (depth <= 0 && (skipped == ";" || skipped == "}"))
      return;
  }
}

std::optional<uint64_t> parseLiteral(StringRef token) {
  unsigned radix = 0;
  if (token.consume_front_insensitive("0f") ||
      token.consume_front_insensitive("0d"))
    radix = 16;
  else
    token.consume_back("U");
  uint64_t value = 0;
  if (token.getAsInteger(radix, value))
    return std::nullopt;
  return value;
}

} // namespace scalemm::sim
