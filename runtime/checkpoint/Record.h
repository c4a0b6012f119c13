// How a file records the scheme of a quantised tensor NAME: in its metadata, as
// `scalemm quantize` does, or in a tensor NAME_format, as the Python package
// does. These are stored formats: docs/reference/files.md describes
// them.

#ifndef SCALEMM_RUNTIME_CHECKPOINT_RECORD_H
#define SCALEMM_RUNTIME_CHECKPOINT_RECORD_H

#include "runtime/formats/Safetensors.h"
#include "runtime/formats/Scheme.h"

namespace scalemm::checkpoint {

constexpr llvm::StringLiteral recipePrefix = "scalemm.recipe.";
constexpr llvm::StringLiteral formatSuffix = "_format";

/// Refuses a file of another version. `metadata` may be of any type.
llvm::Error checkVersion(const llvm::json::Value &metadata);

void recordVersion(llvm::json::Object &metadata);
void recordScheme(llvm::json::Object &metadata, llvm::StringRef name,
                  const quant::Scheme &scheme, DataType from);

/// The JSON texts that a file has about one tensor.
struct Record {
  std::optional<llvm::StringRef> inMetadata;
  std::optional<llvm::StringRef> inTensor;

  explicit operator bool() const { return inMetadata || inTensor; }

  /// The K-major operand that tensor `name` holds. There must be a text.
  llvm::Expected<Operand> read(llvm::StringRef name) const;
};

std::optional<llvm::StringRef>
schemeInMetadata(const llvm::json::Value &metadata, llvm::StringRef name);

/// `format` is NAME_format, or null. Other programs use that name too.
std::optional<llvm::StringRef> schemeInTensor(const StoredTensor *format);

/// What NAME_format says.
struct State {
  Operand operand;
  /// The type that it was quantised from.
  DataType from;
};

/// Every text has one size, because PyTorch's checkpoints load in place.
std::string writeState(const State &state);
llvm::Expected<State> readState(llvm::StringRef text, llvm::StringRef name);

/// "plain" or "swizzled".
llvm::StringRef layoutName(ScaleLayout layout);

} // namespace scalemm::checkpoint

#endif // SCALEMM_RUNTIME_CHECKPOINT_RECORD_H
