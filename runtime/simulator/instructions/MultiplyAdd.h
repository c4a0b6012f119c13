// The arithmetic of tensor cores. The PTX ISA leaves their rounding open.

#ifndef SCALEMM_RUNTIME_SIMULATOR_INSTRUCTIONS_MULTIPLYADD_H
#define SCALEMM_RUNTIME_SIMULATOR_INSTRUCTIONS_MULTIPLYADD_H

#include "runtime/simulator/instructions/FloatFormat.h"

#include <bit>
#include <vector>

namespace scalemm::sim {

/// Keeps the first `fractionBits` of a value's fraction.
inline double truncate(double value, unsigned fractionBits) {
  uint64_t dropped = (uint64_t(1) << (f64.fractionBits - fractionBits)) - 1;
  return std::bit_cast<double>(std::bit_cast<uint64_t>(value) & ~dropped);
}

inline float towardZero(double sum) {
  return float(truncate(sum, f32.fractionBits));
}

/// D += A * B, all row-major.
struct MultiplyAdd {
  static constexpr unsigned largestN = 256;

  MultiplyAdd(unsigned m, unsigned n, unsigned k)
      : m(m), n(n), k(k), a(m * k), b(k * n), d(m * n) {}

  /// Sums in f64, and rounds toward zero once.
  void runWide();
  /// Aligns the products and the accumulator to the largest exponent among
  /// them, and truncates each to `fractionBits` before adding, as SM90 does.
  void runAligned(FloatFormat aFormat, FloatFormat bFormat,
                  unsigned fractionBits);

  unsigned m, n, k;
  std::vector<double> a, b;
  std::vector<float> d;
};

} // namespace scalemm::sim

#endif // SCALEMM_RUNTIME_SIMULATOR_INSTRUCTIONS_MULTIPLYADD_H
