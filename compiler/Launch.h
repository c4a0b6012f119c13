// How to launch a compiled kernel. The launcher follows this description and
// knows no scaling pair.

#ifndef SCALEMM_COMPILER_LAUNCH_H
#define SCALEMM_COMPILER_LAUNCH_H

#include "dialects/smm/Argument.h"

#include <cstdint>
#include <string>
#include <vector>

namespace scalemm {

/// `fixed` if `mDivisor` is 0, else ceil(M / mDivisor).
struct Extent {
  int64_t fixed = 0;
  int64_t mDivisor = 0;

  int64_t at(int64_t m) const {
    return mDivisor ? (m + mDivisor - 1) / mDivisor : fixed;
  }
  bool operator==(const Extent &) const = default;
};

/// The values are those of CUtensorMapDataType.
enum class MapType { U8 = 0, U16 = 1, U32 = 2, U4Padded = 14 };

constexpr int elementBits(MapType type) {
  return type == MapType::U4Padded ? 4 : 8 << static_cast<int>(type);
}

/// A tiled tensor map over an argument. Dimensions run from the innermost out
/// and count elements of `type`.
struct TensorMapRule {
  MapType type = MapType::U8;
  std::vector<Extent> extents;
  /// In bytes, for each dimension but the first. 0 stands for the argument's
  /// own row pitch.
  std::vector<int64_t> strides;
  std::vector<int64_t> box;
  /// 0, 32, 64 or 128.
  int swizzleBytes = 0;

  bool operator==(const TensorMapRule &) const = default;
};

struct KernelParameter {
  enum class Kind {
    M,            ///< i32. `argument` is unused.
    Scalar,       ///< f32: Alpha or Beta.
    Pointer,      ///< 64 bits.
    RowStride,    ///< i64, in bytes.
    ColumnStride, ///< i64, in bytes.
    TensorMap,    ///< 128 bytes, built from `map`.
    Phase,        ///< i32: 0 in the launch that fills the workspace, then 1.
  };
  Kind kind = Kind::M;
  Argument argument = Argument::A;
  TensorMapRule map;

  bool operator==(const KernelParameter &) const = default;
};

/// A matrix in the workspace that a kernel takes in place of an argument.
struct WorkspaceView {
  Argument argument = Argument::A;
  int64_t offset = 0;
  int64_t rowStride = 0;

  bool operator==(const WorkspaceView &) const = default;
};

/// Kernels are persistent and one-dimensional: launch
/// min(work(M), the clusters that fit on the GPU at once) clusters, where
/// work(M) = mTiles.at(M) * nTiles. Any smaller positive count is also right.
/// A kernel waits for its predecessor itself, so it may be launched with
/// programmatic stream serialisation. One with a phase is first launched with
/// as many clusters as fit.
struct LaunchDescription {
  std::string entry;
  std::vector<KernelParameter> parameters;
  int threads = 0;
  int clusterSize = 1;
  int sharedBytes = 0;
  Extent mTiles;
  int64_t nTiles = 0;
  std::vector<WorkspaceView> views = {};
  /// Kernels of the same module that run first, and have none before them.
  std::vector<LaunchDescription> before = {};

  // The rest counts for those too.
  int64_t workspaceFixedBytes = 0;
  Extent workspaceRows = {};
  int64_t workspaceRowBytes = 0;
  /// If not 0, a larger M is cut into GEMMs of this many rows.
  int64_t largestM = 0;

  int64_t workspaceBytes(int64_t m) const {
    int64_t rows = workspaceRows.at(largestM && m > largestM ? largestM : m);
    return workspaceFixedBytes + rows * workspaceRowBytes;
  }

  bool operator==(const LaunchDescription &) const = default;
};

} // namespace scalemm

#endif // SCALEMM_COMPILER_LAUNCH_H
