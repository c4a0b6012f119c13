// How to launch a module's kernels. The launcher follows this description and
// knows neither a scaling pair nor a quantiser.

#ifndef SCALEMM_COMPILER_PROBLEM_LAUNCH_H
#define SCALEMM_COMPILER_PROBLEM_LAUNCH_H

#include "dialects/smm/Argument.h"

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace scalemm {

/// A value for each Size.
class Sizes {
public:
  Sizes(int64_t m = 0, int64_t k = 0) : values{1, m, k} {}
  int64_t &operator[](Size size) { return values[size_t(size)]; }
  int64_t operator[](Size size) const { return values[size_t(size)]; }

private:
  std::array<int64_t, std::size(sizeNames)> values;
};

/// factor * ceil(size / divisor).
struct Extent {
  int64_t factor = 0;
  Size size = Size::One;
  int64_t divisor = 1;

  static constexpr Extent of(Size size) { return {1, size}; }
  bool isConstant() const { return size == Size::One; }
  int64_t at(const Sizes &sizes) const {
    return factor * ((sizes[size] + divisor - 1) / divisor);
  }

  Extent times(int64_t n) const { return {factor * n, size, divisor}; }
  /// Rounded up. Nothing if that is no Extent.
  std::optional<Extent> over(int64_t n) const {
    if (isConstant() || factor % n == 0)
      return Extent{(factor + n - 1) / n, size, divisor};
    if (n % factor == 0)
      return Extent{1, size, divisor * (n / factor)};
    return std::nullopt;
  }

  bool operator==(const Extent &) const = default;
};

/// The values are those of CUtensorMapDataType.
enum class MapType { U8 = 0, U16 = 1, U32 = 2, U4Padded = 14, U6Padded = 15 };

/// Of an element in global memory. One below 8 is padded on its way in.
constexpr int mapBits(MapType type) {
  return type == MapType::U4Padded   ? 4
         : type == MapType::U6Padded ? 6
                                     : 8 << int(type);
}

/// A tiled tensor map over an argument. Dimensions run from the innermost out
/// and count elements of `type`.
struct TensorMapRule {
  /// The extent of a dimension that only moves the others' start.
  static constexpr Extent unbounded = {INT32_MAX};

  MapType type = MapType::U8;
  std::vector<Extent> extents;
  /// In bytes, for each dimension but the first. 0 stands for the argument's
  /// own row pitch.
  std::vector<Extent> strides;
  std::vector<int64_t> box;
  /// 0, 32, 64 or 128.
  int swizzleBytes = 0;
  /// The map starts this dimension's whole length before its argument. A kernel
  /// steps forward along another, and so chooses where the length ends.
  std::optional<int> clipped = std::nullopt;

  bool operator==(const TensorMapRule &) const = default;
};

struct KernelParameter {
  enum class Kind {
    Scalar,       ///< f32: Alpha or Beta.
    Pointer,      ///< 64 bits.
    RowStride,    ///< i64, in bytes.
    ColumnStride, ///< i64, in bytes.
    TensorMap,    ///< 128 bytes, built from `map`.
    Size,         ///< i32 or i64: `size`, of no argument.
    GroupStride,  ///< i64, in bytes.
  };
  Kind kind = Kind::Size;
  Argument argument = Argument::A;
  TensorMapRule map = {};
  Extent size = {};
  /// Bytes to add to the argument's address.
  int64_t offset = 0;

  bool operator==(const KernelParameter &) const = default;
};

/// A kernel waits for its predecessor itself, so it may be launched with
/// programmatic stream serialisation. Its grid has one dimension.
struct KernelLaunch {
  /// Work for more clusters than any GPU holds.
  static constexpr Extent endless = {INT32_MAX};

  std::string entry;
  std::vector<KernelParameter> parameters;
  int threads = 0;
  int clusterSize = 1;
  int sharedBytes = 0;
  /// It has work for rows * columns clusters, or for `leastClusters` if more.
  Extent rows = endless, columns = {1};
  int leastClusters = 0;
  /// It needs no more clusters than fit on the GPU at once, and any smaller
  /// positive count is also right.
  bool persistent = true;
  /// It needs no more warps than this, though at least one.
  Extent warps = endless;

  bool operator==(const KernelLaunch &) const = default;
};

struct WorkspaceRule {
  int64_t fixedBytes = 0;
  Extent rows = {}, rowBytes = {};
  /// If not 0, M is cut into pieces that need no more bytes than this.
  int64_t limit = 0;

  /// The rows of a piece: whole tiles and scale blocks of any size.
  int64_t largestM(const Sizes &sizes) const {
    constexpr int64_t unit = 256;
    int64_t bytes = unit * rowBytes.at(sizes);
    if (!limit || !bytes)
      return INT32_MAX;
    return unit * std::max<int64_t>((limit - fixedBytes) / bytes, 1);
  }

  int64_t bytes(Sizes sizes) const {
    sizes[Size::M] = std::min(sizes[Size::M], largestM(sizes));
    return fixedBytes + rows.at(sizes) * rowBytes.at(sizes);
  }

  bool operator==(const WorkspaceRule &) const = default;
};

struct LaunchDescription {
  /// In order.
  std::vector<KernelLaunch> kernels;
  WorkspaceRule workspace = {};

  bool operator==(const LaunchDescription &) const = default;
};

} // namespace scalemm

#endif // SCALEMM_COMPILER_PROBLEM_LAUNCH_H
