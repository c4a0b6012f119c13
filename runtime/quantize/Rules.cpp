#include "runtime/quantize/Rules.h"

#include "compiler/problem/Kinds.h"
#include "runtime/formats/NumberFormat.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <vector>

namespace scalemm::quant {
namespace {

using number::formatOf;

constexpr int f32MantissaBits = 23;
constexpr uint32_t f32Mantissa = (1U << f32MantissaBits) - 1;
constexpr int e8m0Bias = 127;
/// Which NaN an operation yields differs between processors, so stored ones are
/// always these.
constexpr uint32_t f32Nan = 0x7FC00000, fp8Nan = 0x7F, e8m0Nan = 0xFF;

float largest(Element element) {
  number::Format format = formatOf(element);
  return format.decode(format.largestCode());
}

uint32_t bitsOf(float value) { return std::bit_cast<uint32_t>(value); }

/// Rounds to nearest even, saturates, and keeps the sign of zero.
template <Element To>
unsigned encode(float value) {
  constexpr number::Format format = formatOf(To);
  // FP4 and FP6 have no NaN: their block's scale says it.
  if (std::isnan(value))
    return format.width() < 8 ? 0 : fp8Nan;
  unsigned sign = std::signbit(value);
  return format.encode(std::min(std::fabs(value), largest(To))) |
         sign << (format.width() - 1);
}

template <Element To>
void encodeAs(std::span<const float> values, float multiplier, char *out) {
  int bits = formatOf(To).width();
  PackedUnit unit(bits);
  for (size_t at = 0; at < values.size();) {
    unsigned codes = 0;
    for (int i = 0; i < unit.elements; ++i)
      codes |= encode<To>(values[at++] * multiplier) << i * bits;
    for (int i = 0; i < unit.bytes; ++i)
      *out++ = static_cast<char>(codes >> 8 * i);
  }
}

const std::array<double, 256> &valuesOf(Element element) {
  static const auto tables = [] {
    std::vector<std::array<double, 256>> all(allElements().size());
    for (Element each : allElements())
      for (unsigned code = 0; code < 256; ++code)
        all[static_cast<size_t>(each)][code] = formatOf(each).decode(code);
    return all;
  }();
  return tables[static_cast<size_t>(element)];
}

Scale f32Scale(const Scheme &scheme, float amax) {
  if (scheme.staticScale)
    return {bitsOf(*scheme.staticScale), 1 / *scheme.staticScale};
  // The floor keeps a block of zeros finite.
  auto multiplier = static_cast<float>(largest(scheme.operand.element) /
                                       std::max<double>(amax, 1e-12));
  if (std::isnan(multiplier))
    return {f32Nan, NAN};
  if (scheme.powerOfTwo)
    multiplier = std::bit_cast<float>(bitsOf(multiplier) & ~f32Mantissa);
  return {bitsOf(1 / multiplier), multiplier};
}

int mxExponent(Element element, ScaleRounding rounding, float amax) {
  number::Format format = formatOf(element);
  uint32_t carry = 0;
  switch (rounding) {
  case ScaleRounding::Floor:
    break;
  case ScaleRounding::Ceil:
    carry = f32Mantissa;
    break;
  case ScaleRounding::Even:
    carry = 1U << (f32MantissaBits - 1 - format.mantissaBits);
    break;
  case ScaleRounding::Rceil: {
    float needed = amax * (1 / largest(element));
    // The least scale is a subnormal f32, which the carry would pass over.
    if (needed <= 0x1p-127F)
      return 0;
    return (bitsOf(needed) + f32Mantissa) >> f32MantissaBits;
  }
  }
  int exponent = (bitsOf(amax) + carry) >> f32MantissaBits;
  return std::max(0, exponent - format.exponentAt(largest(element)));
}

Scale mxScale(Element element, ScaleRounding rounding, float amax) {
  if (!std::isfinite(amax))
    return {e8m0Nan, NAN};
  int code = mxExponent(element, rounding, amax);
  return {static_cast<uint32_t>(code),
          static_cast<float>(number::powerOfTwo(e8m0Bias - code))};
}

Scale nvScale(float amax, float global) {
  constexpr float leastNormal = 0x1p-6F;
  float wanted = amax / largest(Element::E2M1) / global;
  // std::max keeps a NaN that comes first.
  unsigned code = encode<Element::E4M3>(std::max(wanted, leastNormal));
  double scale = formatOf(Element::E4M3).decode(code);
  return {code, 1 / global / static_cast<float>(scale)};
}

} // namespace

float largestMagnitude(std::span<const float> values, float amax) {
  // As integers, magnitudes keep their order and NaN is above them all.
  auto bits = std::bit_cast<int32_t>(amax);
  for (float value : values)
    bits = std::max(bits, std::bit_cast<int32_t>(value) & INT32_MAX);
  return std::bit_cast<float>(bits);
}

float globalScaleFor(float amax) {
  if (std::isnan(amax))
    return std::bit_cast<float>(f32Nan);
  float global = amax / (largest(Element::E4M3) * largest(Element::E2M1));
  // Zero would make every block's scale 0 / 0.
  return global == 0 ? 1 : global;
}

Scale scaleFor(const Scheme &scheme, float amax, float global) {
  switch (scaleBlock(scheme.operand.scaling).type) {
  case ScaleType::F32:
  case ScaleType::BF16:
  case ScaleType::F16:
    break;
  case ScaleType::E8M0:
    return mxScale(scheme.operand.element, scheme.rounding, amax);
  case ScaleType::E4M3:
    return nvScale(amax, global);
  }
  return f32Scale(scheme, amax);
}

double scaleValue(ScaleType type, uint32_t code) {
  if (type == ScaleType::F32)
    return std::bit_cast<float>(code);
  if (type == ScaleType::E4M3)
    return valuesOf(Element::E4M3)[code];
  return code == e8m0Nan ? NAN : number::powerOfTwo(int(code) - e8m0Bias);
}

void encodeElements(Element element, std::span<const float> values,
                    float multiplier, char *out) {
  if (element == Element::E2M1)
    encodeAs<Element::E2M1>(values, multiplier, out);
  else if (element == Element::E2M3)
    encodeAs<Element::E2M3>(values, multiplier, out);
  else if (element == Element::E3M2)
    encodeAs<Element::E3M2>(values, multiplier, out);
  else if (element == Element::E5M2)
    encodeAs<Element::E5M2>(values, multiplier, out);
  else
    encodeAs<Element::E4M3>(values, multiplier, out);
}

double elementValue(Element element, const char *elements, size_t at) {
  const auto *bytes = reinterpret_cast<const uint8_t *>(elements);
  int bits = formatOf(element).width();
  return valuesOf(element)[number::codeAt(bytes, at * bits, bits)];
}

Energy energyOf(Element element, std::span<const float> values, double scale,
                const char *elements) {
  Energy energy;
  for (size_t at = 0; at < values.size(); ++at) {
    double value = values[at];
    double error = value - elementValue(element, elements, at) * scale;
    energy += {value * value, error * error};
  }
  return energy;
}

} // namespace scalemm::quant
