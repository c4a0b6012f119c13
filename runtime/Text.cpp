#include "runtime/Text.h"

#include "compiler/problem/Error.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/ConvertUTF.h"
#include "llvm/Support/Unicode.h"

#include <cstdio>
#include <mutex>
#include <set>

using namespace llvm;

namespace scalemm {

Expected<std::string> toUtf8(StringRef file) {
  ArrayRef<char> bytes(file.data(), file.size());
  std::string text;
  if (hasUTF16ByteOrderMark(bytes)) {
    if (bytes.size() % 2 || !convertUTF16ToUTF8String(bytes, text))
      return makeError("it is not valid UTF-16; save it as UTF-8");
    return text;
  }
  file.consume_front("\xEF\xBB\xBF");
  return json::isUTF8(file) ? file.str() : json::fixUTF8(file);
}

Expected<json::Value> parseJson(StringRef text) {
  constexpr int depthLimit = 16;
  int depth = 0;
  bool quoted = false;
  for (size_t at = 0; at < text.size(); ++at) {
    char c = text[at];
    if (c == '"')
      quoted = !quoted;
    else if (quoted)
      at += c == '\\';
    else if (c == ']' || c == '}')
      --depth;
    else if ((c == '[' || c == '{') && ++depth > depthLimit)
      return makeError("it nests more than {0} levels deep", depthLimit);
  }
  return json::parse(text);
}

std::string printable(StringRef text) {
  if (sys::unicode::columnWidthUTF8(text) >= 0)
    return text.str();
  std::string escaped;
  raw_string_ostream out(escaped);
  printEscapedString(text, out);
  return escaped;
}

StringRef describeStranger(StringRef file) {
  if (file.starts_with("version https://git-lfs"))
    return "a Git LFS pointer; fetch the data with `git lfs pull`";
  if (file.take_front(256).ltrim().starts_with("<"))
    return "a web page; download the file itself";
  return "";
}

void warnOnce(const std::string &message) {
  // Never destroyed: the host's threads may outlive static destructors.
  static auto *mutex = new std::mutex;
  static auto *written = new std::set<std::string>;
  std::lock_guard lock(*mutex);
  if (written->insert(message).second)
    std::fprintf(stderr, "scalemm: warning: %s\n", message.c_str());
}

} // namespace scalemm
