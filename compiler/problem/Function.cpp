#include "compiler/problem/Function.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/BLAKE3.h"

#include <mutex>

namespace scalemm {

const ElementFunction *internFunction(llvm::StringRef text) {
  // Never destroyed: the host's threads may outlive static destructors.
  static auto *mutex = new std::mutex;
  static auto *functions = new llvm::StringMap<ElementFunction>;
  std::string digest =
      llvm::toHex(llvm::BLAKE3::hash<16>(llvm::arrayRefFromStringRef(text)),
                  /*LowerCase=*/true);
  std::lock_guard lock(*mutex);
  return &functions->try_emplace(digest, ElementFunction{text.str(), digest})
              .first->second;
}

} // namespace scalemm
