#include "runtime/simulator/instructions/FloatFormat.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <vector>

namespace scalemm::sim {

static uint64_t ones(unsigned count) { return (uint64_t(1) << count) - 1; }

static double powerOfTwo(int exponent) {
  return std::bit_cast<double>(uint64_t(exponent + 1023) << 52);
}

static int bias(const FloatFormat &format) {
  return ones(format.exponentBits - 1);
}

/// The encoding of the largest finite value.
static uint64_t largest(const FloatFormat &format) {
  uint64_t all = ones(format.exponentBits + format.fractionBits);
  if (format.top == FloatFormat::Top::InfinityAndNan)
    return all - ones(format.fractionBits) - 1;
  return all - (format.top == FloatFormat::Top::OneNan);
}

constexpr std::pair<std::string_view, FloatFormat> formats[] = {
    {"f64", f64},   {"f32", f32},    {"f16", f16},   {"bf16", bf16},
    {"e5m2", e5m2}, {"e4m3", e4m3},  {"e3m2", e3m2}, {"e2m3", e2m3},
    {"e2m1", e2m1}, {"ue8m0", ue8m0}};

std::optional<FloatFormat> formatNamed(std::string_view name) {
  for (const auto &[known, format] : formats)
    if (known == name)
      return format;
  return std::nullopt;
}

const double *valuesOf(FloatFormat format) {
  static const auto tables = [] {
    std::vector<std::pair<FloatFormat, std::vector<double>>> tables;
    for (const auto &[name, known] : formats) {
      if (known.bits() > 16)
        continue;
      std::vector<double> values(known.bits() == 16 ? 65536 : 256);
      for (size_t code = 0; code < values.size(); ++code)
        values[code] = known.decode(code);
      tables.emplace_back(known, std::move(values));
    }
    return tables;
  }();
  for (const auto &[known, values] : tables)
    if (known == format)
      return values.data();
  return nullptr;
}

double roundToInteger(double value, Rounding rounding) {
  switch (rounding) {
  case Rounding::Zero:
    return std::trunc(value);
  case Rounding::Down:
    return std::floor(value);
  case Rounding::Up:
    return std::ceil(value);
  default:
    return std::rint(value);
  }
}

double FloatFormat::smallestNormal() const {
  return powerOfTwo(1 - bias(*this));
}

double FloatFormat::decode(uint64_t encoded) const {
  if (fractionBits == f32.fractionBits)
    return std::bit_cast<float>(uint32_t(encoded));
  if (fractionBits == f64.fractionBits)
    return std::bit_cast<double>(encoded);
  uint64_t magnitude = encoded & ones(exponentBits + fractionBits);
  int exponent = magnitude >> fractionBits;
  int fraction = magnitude & ones(fractionBits);
  double value = 0;
  if (magnitude > largest(*this))
    value = top == Top::InfinityAndNan && !fraction ? INFINITY : NAN;
  else if (!fractionBits)
    return powerOfTwo(exponent - bias(*this));
  else
    value = (fraction | (exponent != 0) << fractionBits) *
            powerOfTwo(std::max(exponent, 1) - bias(*this) - int(fractionBits));
  uint64_t sign = encoded >> (bits() - 1) << 63;
  return std::bit_cast<double>(std::bit_cast<uint64_t>(value) | sign);
}

uint64_t FloatFormat::encode(double value, Rounding rounding,
                             bool saturate) const {
  if (fractionBits == f64.fractionBits)
    return std::bit_cast<uint64_t>(value);
  if (std::isnan(value))
    return ones(exponentBits + fractionBits);
  if (fractionBits == f32.fractionBits && rounding == Rounding::Nearest &&
      !saturate)
    return std::bit_cast<uint32_t>(float(value));

  bool negative = std::signbit(value) && fractionBits;
  if (rounding == Rounding::Down || rounding == Rounding::Up)
    rounding = (rounding == Rounding::Down) == negative ? Rounding::Up
                                                        : Rounding::Zero;
  value = std::fabs(value);
  uint64_t magnitude = largest(*this) + 1;
  if (std::isfinite(value)) {
    int lowest = (fractionBits != 0) - bias(*this);
    int exponent =
        std::max(int(std::bit_cast<uint64_t>(value) >> 52) - 1023, lowest);
    // A significand that rounds up to 2 carries into the exponent.
    uint64_t significand = roundToInteger(
        std::ldexp(value, int(fractionBits) - exponent), rounding);
    magnitude = (uint64_t(exponent - lowest) << fractionBits) + significand;
    magnitude -= !fractionBits && magnitude;
    saturate |= rounding == Rounding::Zero;
  }
  if (magnitude > largest(*this))
    magnitude = largest(*this) + !(saturate || top == Top::Nothing);
  return magnitude | uint64_t(negative) << (bits() - 1);
}

} // namespace scalemm::sim
