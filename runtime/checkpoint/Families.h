// How each family of checkpoints names a layer's tensors. The manual
// has the same table.

#ifndef SCALEMM_RUNTIME_CHECKPOINT_FAMILIES_H
#define SCALEMM_RUNTIME_CHECKPOINT_FAMILIES_H

#include "runtime/checkpoint/Shards.h"

namespace scalemm::checkpoint {

struct Family {
  enum Trait {
    /// Its global and input scales divide.
    Divisors = 1,
    /// An NV weight may lack a global scale.
    OneLevel = 2,
    /// Tools that differ in `Layout` share these names.
    SharedNames = 4,
    /// FP4 may be stored as I8.
    SignedBytes = 8,
    /// One scale for a small weight is a 128x128 block's, not a tensor's.
    BlocksFirst = 16,
    /// The weight is [experts, N, K], or its transpose.
    Stacked = 32,
    /// Where nothing else tells, it is the transpose.
    Transposed = 64,
    /// The weight is [experts, N, K/32, 16].
    Blocked = 128,
    /// Its elements are integers, with N along the rows of its words.
    Integers = 256,
  };

  /// What it is listed as. The last two are for MX and NV scales, if they
  /// differ.
  llvm::StringRef name, mxName = {}, nvName = {};
  /// These follow one stem.
  llvm::StringRef weight, scale, globalScale = {};
  /// These follow the layer's name and a joint, or if they start with _ the
  /// stem.
  std::array<llvm::StringRef, 2> inputScales = {};
  unsigned traits = 0;

  bool has(Trait trait) const { return traits & trait; }
};

/// A tensor that is a quantised weight, and the names of those around it.
struct Match {
  const Family *family;
  llvm::StringRef tensor;
  std::string layer;
  /// The layer's name and a joint, with which its bias's name starts.
  std::string prefix;

  llvm::StringRef stem() const {
    return tensor.drop_back(family->weight.size());
  }
};

/// Unset unless `tensor` looks like another tool's quantised weight.
std::optional<Match> matchFamily(const Shards &shards, llvm::StringRef tensor);

/// For a tensor that has a `Record`.
Match matchOwn(const Shards &shards, llvm::StringRef tensor);

/// FP8, FP4 or bytes.
bool isNarrow(const StoredTensor &tensor);

/// All of a name up to its last dot, and with it.
llvm::StringRef moduleOf(llvm::StringRef tensor);

} // namespace scalemm::checkpoint

#endif // SCALEMM_RUNTIME_CHECKPOINT_FAMILIES_H
