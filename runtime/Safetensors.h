// The safetensors format: an 8-byte length, a JSON header, then the data.

#ifndef SCALEMM_RUNTIME_SAFETENSORS_H
#define SCALEMM_RUNTIME_SAFETENSORS_H

#include "scalemm/Problem.h"
#include "llvm/Support/JSON.h"

#include <map>
#include <string>
#include <vector>

namespace scalemm {

/// What a header says about a tensor that is yet to be written.
struct HeaderEntry {
  std::string name;
  std::string dtype;
  std::vector<int64_t> shape;
  /// In bytes.
  int64_t size;
};

struct StoredTensor {
  /// As in "F8_E4M3".
  std::string dtype;
  std::vector<int64_t> shape;
  /// Points into the file, at any alignment.
  llvm::StringRef bytes;

  int64_t count() const;
  /// As in "F32 [2, 3]".
  std::string describe() const;
  /// Unset unless the dtype is BF16, F16 or F32.
  std::optional<DataType> floatType() const;
  /// Whether it is [rows, columns], give or take dimensions of size 1.
  bool hasShape(int64_t rows, int64_t columns) const;
  /// Its values, exactly, as the bytes of f32s. It must have a `floatType`.
  std::string widened() const;
  HeaderEntry entry(llvm::StringRef name) const;
};

using StoredTensors = std::map<std::string, StoredTensor, std::less<>>;

namespace safetensors {
constexpr uint64_t headerLimit = 16 << 20;
constexpr size_t rankLimit = 16;
} // namespace safetensors

/// Every tensor lies within `file`, and has the size its shape and dtype imply.
/// `metadata` gets the header's `__metadata__`, unchecked, if it has one.
llvm::Expected<StoredTensors>
parseSafetensors(llvm::StringRef file, llvm::json::Value *metadata = nullptr);

/// What precedes the bytes of `entries`, which follow in that order.
std::string safetensorsHeader(llvm::ArrayRef<HeaderEntry> entries,
                              llvm::json::Object metadata = {});

} // namespace scalemm

#endif // SCALEMM_RUNTIME_SAFETENSORS_H
