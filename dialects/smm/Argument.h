// What a launch gives a kernel. Stored kernels refer to these by name.

#ifndef SCALEMM_DIALECTS_SMM_ARGUMENT_H
#define SCALEMM_DIALECTS_SMM_ARGUMENT_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"

#include <optional>

namespace scalemm {

/// A quantiser makes A from its source, and B from the transpose.
enum class Argument {
  A,
  B,
  AScale,
  BScale,
  AGlobalScale,
  BGlobalScale,
  Alpha,
  DeviceAlpha,
  Beta,
  Bias,
  C,
  D,
  ResultScale,
  Workspace,
  Source,
  StaticScale,
  BZero,
  Second,
  Weight,
  Epsilon,
  Offsets,
  DScale,
  DGlobalScale,
  Ids,
  Rows,
};

constexpr llvm::StringLiteral argumentNames[] = {"a",
                                                 "b",
                                                 "a_scale",
                                                 "b_scale",
                                                 "a_global_scale",
                                                 "b_global_scale",
                                                 "alpha",
                                                 "device_alpha",
                                                 "beta",
                                                 "bias",
                                                 "c",
                                                 "d",
                                                 "result_scale",
                                                 "workspace",
                                                 "source",
                                                 "static_scale",
                                                 "b_zero",
                                                 "second",
                                                 "weight",
                                                 "epsilon",
                                                 "offsets",
                                                 "d_scale",
                                                 "d_global_scale",
                                                 "ids",
                                                 "rows"};

/// A quantiser's source has M rows of K columns.
enum class Size {
  One,
  M,
  K,
  PaddedM,   ///< The K of the source's transpose.
  BandShift, ///< The `band` of a tile.grid_work.
  BandedM,   ///< PaddedM, in whole bands.
  Longer,    ///< The larger of M and K.
  // In a tensor map, the bytes between its argument's rows, or its matrices.
  RowStride,
  GroupStride,
};

constexpr llvm::StringLiteral sizeNames[] = {
    "one",      "m",      "k",          "padded_m",    "band_shift",
    "banded_m", "longer", "row_stride", "group_stride"};

template <typename Enum>
std::optional<Enum> findName(llvm::ArrayRef<llvm::StringLiteral> names,
                             llvm::StringRef name) {
  size_t index = llvm::find(names, name) - names.begin();
  return index < names.size() ? std::optional(Enum(index)) : std::nullopt;
}

inline llvm::StringRef toString(Argument argument) {
  return argumentNames[static_cast<size_t>(argument)];
}
inline llvm::StringRef toString(Size size) {
  return sizeNames[static_cast<size_t>(size)];
}

} // namespace scalemm

#endif // SCALEMM_DIALECTS_SMM_ARGUMENT_H
