// One block's arithmetic, from docs/reference/formats.md. The order and the
// precision of every operation decide bytes.

#ifndef SCALEMM_RUNTIME_QUANTIZE_RULES_H
#define SCALEMM_RUNTIME_QUANTIZE_RULES_H

#include "runtime/formats/Scheme.h"

#include <span>

namespace scalemm::quant {

struct Scale {
  /// The stored byte, or the bits of the stored f32.
  uint32_t code;
  /// Takes a source value to an element.
  float multiplier;
};

/// The largest magnitude among `amax` and `values`, or NaN if any is.
float largestMagnitude(std::span<const float> values, float amax = 0);

/// NVFP4's second level, from the whole tensor's largest magnitude.
float globalScaleFor(float amax);

/// `global` is 1 for an operand that has no global scale.
Scale scaleFor(const Scheme &scheme, float amax, float global);

/// Sums of squares: of the source, and of its difference from the result.
struct Energy {
  double signal = 0;
  double noise = 0;

  Energy &operator+=(const Energy &other) {
    signal += other.signal;
    noise += other.noise;
    return *this;
  }
};

double scaleValue(ScaleType type, uint32_t code);

/// Element `at` of a run of them.
double elementValue(Element element, const char *elements, size_t at);

/// Writes the elements of `values` to `out`. FP4 needs an even count.
void encodeElements(Element element, std::span<const float> values,
                    float multiplier, char *out);

/// `scale` includes any global one.
Energy energyOf(Element element, std::span<const float> values, double scale,
                const char *elements);

} // namespace scalemm::quant

#endif // SCALEMM_RUNTIME_QUANTIZE_RULES_H
