// The safetensors format: an 8-byte length, a JSON header, then the data.

#ifndef SCALEMM_TOOLS_SCALEMM_SAFETENSORS_H
#define SCALEMM_TOOLS_SCALEMM_SAFETENSORS_H

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <map>
#include <string>
#include <vector>

namespace scalemm::cli {

struct StoredTensor {
  /// As in "F8_E4M3".
  std::string dtype;
  std::vector<int64_t> shape;
  /// Points into the file, at any alignment.
  llvm::StringRef bytes;

  int64_t count() const;
  /// As in "F32 [2, 3]".
  std::string describe() const;
};

using StoredTensors = std::map<std::string, StoredTensor, std::less<>>;

namespace safetensors {
constexpr uint64_t headerLimit = 16 << 20;
constexpr size_t rankLimit = 16;
} // namespace safetensors

/// Every tensor lies within `file`, and has the size its shape and dtype imply.
llvm::Expected<StoredTensors> parseSafetensors(llvm::StringRef file);

/// What precedes `tensor.bytes` in a file that holds only it.
std::string safetensorsHeader(llvm::StringRef name, const StoredTensor &tensor);

} // namespace scalemm::cli

#endif // SCALEMM_TOOLS_SCALEMM_SAFETENSORS_H
