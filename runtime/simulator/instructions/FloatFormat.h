// Conversions between doubles and the float types of PTX.

#ifndef SCALEMM_RUNTIME_SIMULATOR_INSTRUCTIONS_FLOATFORMAT_H
#define SCALEMM_RUNTIME_SIMULATOR_INSTRUCTIONS_FLOATFORMAT_H

#include <cstdint>
#include <optional>
#include <string_view>

namespace scalemm::sim {

enum class Rounding { Nearest, Zero, Down, Up };

struct FloatFormat {
  /// What the largest exponent encodes beside ordinary numbers.
  enum class Top { InfinityAndNan, OneNan, Nothing };

  unsigned exponentBits = 0;
  /// With none, the format is an unsigned power of two and has no zero.
  unsigned fractionBits = 0;
  Top top = Top::InfinityAndNan;

  unsigned bits() const {
    return exponentBits + fractionBits + (fractionBits != 0);
  }
  double smallestNormal() const;
  /// Ignores the bits above the format's own.
  double decode(uint64_t encoded) const;
  /// Under `saturate`, infinities and overflows give the largest finite value.
  uint64_t encode(double value, Rounding rounding = Rounding::Nearest,
                  bool saturate = false) const;

  bool operator==(const FloatFormat &) const = default;
};

constexpr FloatFormat f64 = {11, 52};
constexpr FloatFormat f32 = {8, 23};
constexpr FloatFormat f16 = {5, 10};
constexpr FloatFormat bf16 = {8, 7};
constexpr FloatFormat e5m2 = {5, 2};
constexpr FloatFormat e4m3 = {4, 3, FloatFormat::Top::OneNan};
constexpr FloatFormat e3m2 = {3, 2, FloatFormat::Top::Nothing};
constexpr FloatFormat e2m3 = {2, 3, FloatFormat::Top::Nothing};
constexpr FloatFormat e2m1 = {2, 1, FloatFormat::Top::Nothing};
constexpr FloatFormat ue8m0 = {8, 0, FloatFormat::Top::OneNan};

/// The format that PTX calls `name`.
std::optional<FloatFormat> formatNamed(std::string_view name);
/// `decode` as a table, for a format of at most 16 bits. It has 256 entries or
/// more.
const double *valuesOf(FloatFormat format);

/// Element `index` of a run of `bits`-bit elements, from the low bits up.
inline unsigned packedElement(const uint8_t *bytes, unsigned index,
                              unsigned bits) {
  unsigned at = index * bits, window = bytes[at / 8];
  if (at % 8 + bits > 8)
    window |= bytes[at / 8 + 1] << 8;
  return window >> at % 8 & ((1u << bits) - 1);
}

double roundToInteger(double value, Rounding rounding);

} // namespace scalemm::sim

#endif // SCALEMM_RUNTIME_SIMULATOR_INSTRUCTIONS_FLOATFORMAT_H
