// The steps by which `findLayers` works out what tensors stand for.

#ifndef SCALEMM_RUNTIME_CHECKPOINT_READER_H
#define SCALEMM_RUNTIME_CHECKPOINT_READER_H

#include "compiler/problem/Kinds.h"
#include "runtime/checkpoint/Layers.h"
#include "runtime/checkpoint/config/Config.h"

namespace scalemm::checkpoint {

/// Fills in `layer` from names, dtypes and shapes.
struct Reader {
  const Shards &shards;
  const Match &match;
  const Declaration &declared;
  StoredLayer &layer;
  /// Of scalemm's own tensors. It must be borne out exactly.
  std::optional<Operand> recorded = std::nullopt;
  /// The user's, for layers whose names do not settle it.
  std::optional<Layout> chosen = std::nullopt;
  std::optional<int64_t> hiddenSize = std::nullopt;

  llvm::Error read();

  // The steps of `read`, in order.
  /// For INT4, in place of the next four.
  llvm::Error readIntegers();
  llvm::Error readElements();
  llvm::Error orientExperts(PackedUnit unit);
  llvm::Error readScales();
  llvm::Error readGlobalScale();
  llvm::Error readInputScale();
  llvm::Error readBias();

  llvm::Error readScalar(const llvm::Twine &tensor,
                         const StoredTensor *&scalar) const;
  llvm::Expected<const StoredTensor *> require(const llvm::Twine &tensor) const;
  llvm::Error mismatch(const llvm::Twine &tensor,
                       const llvm::Twine &need) const;
  std::string scaleName() const;
  std::string globalScaleName() const;
};

/// Fills in the elements, scales, zero points and order of an INT4 layer.
llvm::Error loadIntegers(const StoredLayer &layer, LoadedLayer &loaded);

/// Refuses or warns for each tensor of a layer that no layer has taken, and
/// lists as refused the quantised tensors that are of no family.
void checkLeftovers(const Shards &shards, llvm::ArrayRef<Match> matches,
                    StoredLayers &layers);

/// Refuses every layer whose input or output may be rotated at run time.
void checkRotations(const Shards &shards, const Configs &configs,
                    StoredLayers &layers);

/// Gives each layer whose basis is open a layout or a refusal. It reads a few
/// values from each file that has such layers.
void settleLayouts(const Shards &shards, StoredLayers &layers);

/// Fails if a layer's own values speak against a presumed layout, and warns if
/// they speak against a chosen one.
llvm::Error confirmLayout(const StoredLayer &layer, int64_t expert,
                          std::vector<std::string> &warnings);

} // namespace scalemm::checkpoint

#endif // SCALEMM_RUNTIME_CHECKPOINT_READER_H
