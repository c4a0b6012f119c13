// The values of floating-point codes, in float64.
//
// The reference that judges the compiler's kernels rests on this, so it uses no
// code of the compiler. NVRTC compiles its text too, and includes nothing.

#ifndef SCALEMM_RUNTIME_FORMATS_NUMBERFORMAT_H
#define SCALEMM_RUNTIME_FORMATS_NUMBERFORMAT_H

#ifndef __CUDACC_RTC__
#include "scalemm/Problem.h"

#include <math.h>
#include <string.h>
#endif

namespace scalemm::number {

using Bits = unsigned long long;

template <typename To, typename From>
To bitCast(From from) {
  To to;
  memcpy(&to, &from, sizeof(to));
  return to;
}

inline double powerOfTwo(int exponent) {
  return bitCast<double>(static_cast<Bits>(exponent + 1023) << 52);
}

/// The code of up to 8 bits that starts at `bit`, counted from the lowest.
inline unsigned codeAt(const unsigned char *bytes, Bits bit, int width) {
  const unsigned char *first = bytes + bit / 8;
  int shift = static_cast<int>(bit % 8);
  unsigned two = shift + width > 8 ? first[0] | first[1] << 8 : first[0];
  return two >> shift & ((1U << width) - 1);
}

/// A binary floating-point format. With no mantissa it is e8m0, with no sign.
/// With no exponent it is an unsigned integer.
struct Format {
  int exponentBits;
  int mantissaBits;

  int width() const {
    return exponentBits + mantissaBits + (exponentBits && mantissaBits);
  }
  int bias() const { return (1 << (exponentBits - 1)) - 1; }

  /// The code of the largest finite value. FP4, FP6 and integers have none
  /// above it.
  unsigned largestCode() const {
    unsigned ones = (1U << (exponentBits + mantissaBits)) - 1;
    if (exponentBits <= 3)
      return ones;
    return exponentBits == 4 ? ones - 1 : ones - (1U << mantissaBits);
  }

  /// Infinities come out as NaN: no result should be either.
  double decode(unsigned code) const {
    if (!exponentBits)
      return code;
    unsigned magnitude = code & ((1U << (exponentBits + mantissaBits)) - 1);
    if (magnitude > largestCode())
      return bitCast<double>(~Bits{0});
    int exponent = static_cast<int>(magnitude >> mantissaBits);
    unsigned significand = magnitude & ((1U << mantissaBits) - 1);
    if (exponent > 0 || mantissaBits == 0)
      significand |= 1U << mantissaBits;
    else
      exponent = 1;
    double value = significand * powerOfTwo(exponent - bias() - mantissaBits);
    return code == magnitude ? value : -value;
  }

  /// The exponent of the values around `magnitude`.
  int exponentAt(double magnitude) const {
    int exponent = static_cast<int>(bitCast<Bits>(magnitude) >> 52) - 1023;
    return exponent > 1 - bias() ? exponent : 1 - bias();
  }

  /// Rounds to nearest, and saturates.
  unsigned encode(double value) const {
    if (!exponentBits)
      return static_cast<unsigned>(
          fmin(fmax(rint(value), 0.0), 1.0 * largestCode()));
    int exponent = exponentAt(fabs(value));
    auto steps = static_cast<Bits>(
        rint(fabs(value) * powerOfTwo(mantissaBits - exponent)));
    Bits code = (static_cast<Bits>(exponent + bias() - 1) << mantissaBits);
    code = code + steps < largestCode() ? code + steps : largestCode();
    return static_cast<unsigned>(code) |
           (value < 0 ? 1U << (exponentBits + mantissaBits) : 0);
  }
};

#ifndef __CUDACC_RTC__
constexpr Format formatOf(Element element) {
  switch (element) {
  case Element::E4M3:
    return {4, 3};
  case Element::E5M2:
    return {5, 2};
  case Element::E2M1:
    return {2, 1};
  case Element::E2M3:
    return {2, 3};
  case Element::E3M2:
    return {3, 2};
  case Element::BF16:
    return {8, 7};
  case Element::F16:
    return {5, 10};
  case Element::Int4:
    break;
  }
  return {0, 4};
}
#endif

} // namespace scalemm::number

#endif // SCALEMM_RUNTIME_FORMATS_NUMBERFORMAT_H
