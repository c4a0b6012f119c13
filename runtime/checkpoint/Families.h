// Finds a checkpoint's quantised layers, and undoes each family's conventions.
// docs/layers.md has the table of names.

#ifndef SCALEMM_RUNTIME_CHECKPOINT_FAMILIES_H
#define SCALEMM_RUNTIME_CHECKPOINT_FAMILIES_H

#include "runtime/checkpoint/Shards.h"

namespace scalemm::checkpoint {

/// What headers say about a layer. It points into its `Shards`.
struct StoredLayer {
  /// Why it cannot be loaded. If there is a reason, nothing else counts.
  std::string refusal;
  /// What may belong to it, and is not applied.
  std::vector<std::string> warnings;
  llvm::StringRef family;
  Operand operand;
  int64_t n = 0;
  int64_t k = 0;
  /// Set if the tensors have a leading dimension of experts.
  std::optional<int64_t> experts;
  const StoredTensor *data = nullptr;
  const StoredTensor *scales = nullptr;
  // These three may be null.
  const StoredTensor *globalScale = nullptr;
  const StoredTensor *inputScale = nullptr;
  const StoredTensor *bias = nullptr;
  /// The global and input scales are stored as divisors.
  bool reciprocal = false;
};

/// By name. Whatever looks quantised is here, if only with a refusal.
using StoredLayers = std::map<std::string, StoredLayer, std::less<>>;
StoredLayers findLayers(const Shards &shards);

/// One matrix, as a GEMM takes it: every scale is a multiplier, and all but MX
/// and NV block scales are f32. Absent parts are empty.
struct LoadedLayer {
  Operand operand;
  int64_t n = 0;
  int64_t k = 0;
  llvm::StringRef data;
  std::string scales;
  std::string globalScale;
  std::string inputScale;
  llvm::StringRef bias;
  std::optional<DataType> biasType;
  /// For the caller to show.
  std::vector<std::string> warnings;
};

/// `name` may end in ".weight". `expert` is set exactly if the layer has any.
llvm::Expected<LoadedLayer> loadLayer(const StoredLayers &layers,
                                      llvm::StringRef name,
                                      std::optional<int64_t> expert);

} // namespace scalemm::checkpoint

#endif // SCALEMM_RUNTIME_CHECKPOINT_FAMILIES_H
