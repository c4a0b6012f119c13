// What a scaled GEMM computes. Part of the public API.

#ifndef SCALEMM_PROBLEM_H
#define SCALEMM_PROBLEM_H

#include <bit>
#include <compare>
#include <cstdint>
#include <limits>
#include <optional>
#include <tuple>

namespace scalemm {

enum class Arch {
  Sm90a,
  Sm100a,
  Sm103a,
  Sm120f,    ///< Also for SM121.
  Sm90aSync, ///< Sm120f's kernels as Hopper can run them, to test them there.
};

/// The stored type of an operand. The 4-bit ones are packed two to a byte, with
/// the even-indexed element in the low nibble. The 6-bit ones are packed four
/// to three bytes, also from the lowest bits up.
enum class Element {
  E4M3,
  E5M2,
  E2M1,
  BF16, ///< A only, with no scaling.
  F16,  ///< Likewise.
  Int4, ///< B only. It is worth its nibble minus a zero point.
  E2M3,
  E3M2,
};

/// Which elements share a scale. The real value is element * scale.
enum class Scaling {
  Tensor,       ///< One f32.
  Row,          ///< One f32 per row.
  Block1x128,   ///< One f32 per row and 128 elements of K.
  Block128x128, ///< One f32 per 128 rows and 128 elements of K.
  MX,           ///< One e8m0 per row and 32 elements of K.
  NV,           ///< One e4m3 per row and 16 elements of K.
  None,         ///< For BF16 and F16.
  Block1x32,    ///< For Int4: one per row and 32 elements of K.
  Block1x64,    ///< For Int4: one per row and 64 elements of K.
};

enum class ScaleLayout {
  Plain,    ///< A strided [row blocks, K blocks] matrix.
  Swizzled, ///< PyTorch's SWIZZLE_32_4_4. MX and NV only.
};

/// Which axis of an operand's bytes is contiguous. Its scales are not affected.
enum class Order {
  KMajor,  ///< Stored as [rows, bytes of K].
  MNMajor, ///< Stored as [bytes of K, rows]. E2M1 is still packed along K.
};

/// The FP8 types are for a GEMM's output only.
enum class DataType { BF16, F16, F32, E4M3, E5M2 };

enum class Activation {
  None,
  Relu,
  Gelu,     ///< x * Phi(x).
  GeluTanh, ///< Its approximation by tanh.
  Silu,
};

/// A user's function of one f32, from `defineFunction`.
struct ElementFunction;

struct Operand {
  Element element = Element::E4M3;
  Scaling scaling = Scaling::Tensor;
  ScaleLayout scaleLayout = ScaleLayout::Plain;
  /// One more f32, in device memory, multiplies the whole operand. NV only.
  bool globalScale = false;
  Order order = Order::KMajor;
  /// The type of the scales. Only Int4 may have BF16 or F16 in place of F32.
  DataType scaleType = DataType::F32;
  /// Beside each scale is a byte with its zero point, from 0 to 127. Without
  /// them it is 8. Int4 only.
  bool zeroPoints = false;
  /// Each row has a global scale of its own. In A, no row then changes another.
  /// In B, several weights can be one.
  bool globalPerRow = false;

  auto operator<=>(const Operand &) const = default;
};

/// How one call holds G products. A tensor with a leading G is a stack, and so
/// are its scales and B's bias. Any other is laid out as for one product, and
/// `Arguments::offsets` cuts it. Scales that do not vary along a cut M or N
/// serve all groups. Those that do not vary along a cut K are a stack.
enum class Grouping {
  None,
  /// A [M,K], B [G,N,K], D [M,N]. Offsets has each group's end along M. D is
  /// zero past the last.
  Rows,
  /// A [G,M,K], B [N,K], D [M,N]. Likewise along N.
  Columns,
  /// A [M,K], B [N,K], D [G,M,N]. Offsets has each group's end along K: a
  /// multiple of 16 (32 for 4 bits, 64 for 6) and of the scales' blocks.
  K,
  /// A [G,M,K], B [G,N,K], D [G,M,N], and no offsets.
  Batched,
  /// The same, but offsets has each group's number of rows. The others of D are
  /// left alone.
  Masked,
  /// As Rows, but offsets has the group of each of the M rows, and a group's
  /// rows are neighbours. Rows of no group are left alone.
  RowIds,
  /// As Rows, but D is left alone past the last end, and the offsets are read
  /// early: a scalemm kernel must run between their writer and this one.
  Routed,
};

/// Which rows of B are the gate's, and which the up projection's.
enum class GateLayout {
  None,
  Halves,      ///< The gate's come first.
  Interleaved, ///< The gate's are the even ones.
};

/// Makes one column of D from two of the product, g and u, with the problem's
/// activation: act(slope * min(g, limit)) / slope * (clamp(u, limit) + offset).
struct Gate {
  GateLayout layout = GateLayout::None;
  float limit = std::numeric_limits<float>::infinity();
  float slope = 1;
  float offset = 0;

  /// A total order, so that a NaN cannot pass for another gate in a cache.
  std::strong_ordering operator<=>(const Gate &other) const {
    return key() <=> other.key();
  }
  bool operator==(const Gate &other) const { return key() == other.key(); }

private:
  std::tuple<GateLayout, std::int32_t, std::int32_t, std::int32_t> key() const {
    return {layout, std::bit_cast<std::int32_t>(limit),
            std::bit_cast<std::int32_t>(slope),
            std::bit_cast<std::int32_t>(offset)};
  }
};

/// D[M,N] = alpha * (A[M,K] * scales) * (B[N,K] * scales)^T + beta * C + bias.
/// M is given at launch. The activation or the gate, the function and the
/// result scale follow in that order, in f32.
struct Problem {
  Operand a = {};
  Operand b = {};
  std::int64_t n = 0;
  std::int64_t k = 0;
  /// The M to optimise for, or 0 for a large one. Every M gives right results.
  /// For Grouping::Masked it counts the rows in use, over all groups.
  std::int64_t expectedM = 0;
  DataType output = DataType::BF16;
  /// The type of the N bias values, if there are any.
  std::optional<DataType> bias = std::nullopt;
  /// The type of C, if beta * C is added.
  std::optional<DataType> c = std::nullopt;
  /// An f32 in device memory multiplies the host's alpha.
  bool deviceAlpha = false;
  /// Lets SM90 sum all of K in the tensor core's short accumulator. Lossy.
  bool fastAccum = false;
  Activation activation = Activation::None;
  const ElementFunction *function = nullptr;
  /// An f32 in device memory multiplies the result. FP8 output only.
  bool resultScale = false;
  /// K differs from call to call, in multiples of 128. Problems that are
  /// otherwise equal then share three kernels, for any K up to 2^18.
  bool varyingK = false;
  Grouping grouping = Grouping::None;
  /// G, from 1 to 4096, or 0 with no grouping.
  std::int64_t groups = 0;
  /// With a gate, D has N / 2 columns.
  Gate gate = {};
  /// D is written as this operand, ready to be the next GEMM's A, and `output`
  /// keeps its default. The scaling is 1x128, MX (rounded as Rceil) or NV,
  /// whose global scale is given and not measured.
  std::optional<Operand> quantizedOutput = std::nullopt;

  auto operator<=>(const Problem &) const = default;
};

} // namespace scalemm

#endif // SCALEMM_PROBLEM_H
