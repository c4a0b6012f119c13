#include "compiler/problem/Source.h"

#include "compiler/problem/Error.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"

using namespace llvm;

namespace scalemm {
namespace {

/// MLIR's parser recurses on brackets and within affine expressions. Its time
/// grows faster than a number's digits.
constexpr int nestingLimit = 256;
constexpr size_t digitLimit = 1024;
/// Its printer writes aliases out, and each can double the one before.
constexpr size_t expansionLimit = 1 << 20;

/// The length of the token, comment or space that `text` starts with.
size_t tokenLength(StringRef text) {
  char first = text.front();
  auto whileAfterFirst = [&](auto predicate) {
    return 1 + text.drop_front().take_while(predicate).size();
  };
  if (text.starts_with("//"))
    return std::min(text.find_first_of("\r\n"), text.size());
  if (text.starts_with("->"))
    return 2;
  if (first == '"') {
    size_t end = 1;
    while (end < text.size() && text[end] != '"')
      end += 1 + (text[end] == '\\');
    return std::min(end + 1, text.size());
  }
  if (isDigit(first))
    return whileAfterFirst(isHexDigit);
  bool sigil = StringRef("%^#!").contains(first);
  if (sigil && text.size() > 1 && isDigit(text[1]))
    return whileAfterFirst(isDigit);
  if (!sigil && !isAlpha(first) && first != '_' && first != '@')
    return 1;
  return whileAfterFirst([&](char c) {
    return isAlnum(c) || StringRef(sigil ? "_$.-" : "_$.").contains(c);
  });
}

/// Adds up the bytes that the uses of aliases stand for.
class Aliases {
public:
  void see(StringRef token, bool outermost) {
    bool startsOp = token == "module" || token.starts_with("smm.") ||
                    token.starts_with("builtin.") ||
                    (token.front() == '"' && previous != "=");
    if (outermost && token == "=")
      open = &sizes[previous];
    else if (outermost && startsOp)
      open = nullptr;
    previous = token;
    size_t used = token.starts_with("#") || token.starts_with("!")
                      ? sizes.lookup(token)
                      : 0;
    expanded += used;
    if (open)
      *open += token.size() + used;
  }

  size_t expanded = 0;

private:
  StringMap<size_t> sizes;
  /// The size of the one that is being defined.
  size_t *open = nullptr;
  StringRef previous;
};

} // namespace

Error checkSource(StringRef source, StringRef name) {
  int depth = 0, deepest = 0;
  Aliases aliases;
  while (!source.empty()) {
    StringRef token = source.take_front(tokenLength(source));
    source = source.drop_front(token.size());
    char first = token.front();
    if (isSpace(first) || first == '\0' || token.starts_with("//"))
      continue;
    if (isDigit(first) && token.size() > digitLimit)
      return makeError("{0} has a number of {1} digits, but the limit is {2}",
                       name, token.size(), digitLimit);
    if (token == "affine_map" || token == "affine_set")
      return makeError("{0} has an {1}, which no smm op takes; remove it", name,
                       token);
    aliases.see(token, depth == 0);
    if (aliases.expanded > expansionLimit)
      return makeError("{0} has aliases that stand for more than {1} MiB of "
                       "text, which is the limit",
                       name, expansionLimit >> 20);
    if (StringRef("([{<").contains(first))
      deepest = std::max(deepest, ++depth);
    else if (StringRef(")]}>").contains(first))
      depth = std::max(0, depth - 1);
  }
  if (deepest > nestingLimit)
    return makeError("{0} has brackets {1} deep, but the limit is {2}", name,
                     deepest, nestingLimit);
  return Error::success();
}

} // namespace scalemm
