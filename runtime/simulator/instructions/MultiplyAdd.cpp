#include "runtime/simulator/instructions/MultiplyAdd.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace scalemm::sim {

using Row = std::array<double, MultiplyAdd::largestN>;

/// The weight of a value's leading bit, or of a subnormal's hidden one.
static double weight(double value, double smallestNormal) {
  return value == 0 ? 0
                    : std::max(truncate(std::fabs(value), 0), smallestNormal);
}

void MultiplyAdd::runWide() {
  Row sums;
  for (size_t row = 0; row < m; ++row) {
    std::copy_n(&d[row * n], n, sums.begin());
    for (size_t i = 0; i < k; ++i) {
      double left = a[row * k + i];
      const double *right = &b[i * n];
      for (size_t column = 0; column < n; ++column)
        sums[column] += left * right[column];
    }
    for (size_t column = 0; column < n; ++column)
      d[row * n + column] = towardZero(sums[column]);
  }
}

/// Computes the results that are not finite, and leaves finite inputs that
/// give all the others.
static std::vector<float> splitOffNonFinite(MultiplyAdd &mma) {
  auto isSpecial = [](auto value) { return !std::isfinite(value); };
  if (std::ranges::none_of(mma.a, isSpecial) &&
      std::ranges::none_of(mma.b, isSpecial) &&
      std::ranges::none_of(mma.d, isSpecial))
    return {};
  MultiplyAdd wide = mma;
  wide.runWide();
  std::ranges::replace_if(mma.a, isSpecial, 0.0);
  std::ranges::replace_if(mma.b, isSpecial, 0.0);
  std::ranges::replace_if(mma.d, isSpecial, 0.0f);
  return std::move(wide.d);
}

void MultiplyAdd::runAligned(FloatFormat aFormat, FloatFormat bFormat,
                             unsigned fractionBits) {
  std::vector<float> special = splitOffNonFinite(*this);
  double aNormal = aFormat.smallestNormal(), bNormal = bFormat.smallestNormal();
  double dNormal = f32.smallestNormal(), unit = 1u << fractionBits;
  unsigned keptBits = std::min(fractionBits, f32.fractionBits);
  std::vector<double> bWeights(b.size());
  std::ranges::transform(b, bWeights.begin(),
                         [=](double value) { return weight(value, bNormal); });

  Row largest, scale;
  // A product is below 4 times its weight, so 16 of 25 bits still fit.
  std::array<int32_t, largestN> sums;
  for (size_t row = 0; row < m; ++row) {
    float *out = &d[row * n];
    for (size_t column = 0; column < n; ++column)
      largest[column] = std::max(weight(out[column], dNormal), 0x1p-300);
    for (size_t i = 0; i < k; ++i) {
      double left = weight(a[row * k + i], aNormal);
      const double *right = &bWeights[i * n];
      for (size_t column = 0; column < n; ++column)
        largest[column] = std::max(largest[column], left * right[column]);
    }
    for (size_t column = 0; column < n; ++column) {
      scale[column] = unit / largest[column];
      sums[column] = 0;
    }
    for (size_t i = 0; i < k; ++i) {
      double left = a[row * k + i];
      const double *right = &b[i * n];
      for (size_t column = 0; column < n; ++column)
        sums[column] += int32_t(left * right[column] * scale[column]);
    }
    for (size_t column = 0; column < n; ++column) {
      double sum = double(sums[column]) + int32_t(out[column] * scale[column]);
      out[column] = float(truncate(sum / scale[column], keptBits));
    }
  }
  for (size_t i = 0; i < special.size(); ++i)
    if (!std::isfinite(special[i]))
      d[i] = special[i];
}

} // namespace scalemm::sim
