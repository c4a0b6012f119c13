// The INT4 quantiser, as docs/reference/formats.md states it.

#include "runtime/formats/NumberFormat.h"
#include "runtime/quantize/Host.h"
#include "runtime/support/Parallel.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

namespace scalemm::quant {
namespace {

constexpr float largestNibble = 15;

struct Group {
  /// The scale as it is stored, and its value.
  uint32_t code;
  float scale;
  float zero = usualZeroPoint;

  Group(std::span<const float> values, DataType type, bool asymmetric) {
    float amax = largestMagnitude(values);
    auto [least, most] = std::ranges::minmax(values);
    least = asymmetric ? std::min(least, 0.0F) : -amax;
    most = asymmetric ? std::max(most, 0.0F) : amax;
    scale = std::isfinite(amax)
                ? static_cast<float>((double{most} - least) / largestNibble)
                : NAN;
    code = std::bit_cast<uint32_t>(scale);
    if (std::optional<Operand> wide = asOperand(type)) {
      number::Format format = number::formatOf(wide->element);
      code = std::isnan(scale) ? 0x7FFF : format.encode(scale);
      scale = static_cast<float>(format.decode(code));
    }
    if (asymmetric && scale > 0)
      zero = std::min(std::rint(-least / scale), largestNibble);
  }

  float nibbleOf(float value) const {
    return scale > 0 ? std::clamp(std::rint(value / scale) + zero, 0.0F,
                                  largestNibble)
                     : zero;
  }
};

} // namespace

Quantized quantizeIntegers(const Source &source, const Scheme &scheme) {
  Operand operand = scheme.operand;
  operand.scaleType = source.type;
  int64_t rows = source.rows, k = source.k, size = byteSize(source.type);
  int64_t width = scaleBlock(operand).k ? scaleBlock(operand).k : k;
  int64_t groups = scaleShape(operand.scaling, rows, k).columns;
  Quantized result;
  result.data.resize(dataBytes(operand, rows, k));
  result.scales.resize(scaleBytes(operand, rows, k));
  result.zeroPoints.resize(zeroPointBytes(operand, rows, k));

  std::vector<Energy> energies(rows);
  forEachInParallel(rows, [&](int64_t row) {
    std::vector<float> values(k);
    if (scheme.transpose)
      for (int64_t i = 0; i < k; ++i)
        widen(source.type, source.bytes.begin() + (i * rows + row) * size, 1,
              &values[i], 1);
    else
      widen(source.type, source.bytes.begin() + row * k * size, k,
            values.data(), 1);
    for (int64_t first = 0; first < k; first += width) {
      int64_t end = std::min(first + width, k),
              at = row * groups + first / width;
      Group group({values.data() + first, values.data() + end}, source.type,
                  operand.zeroPoints);
      std::memcpy(&result.scales[at * size], &group.code, size);
      if (operand.zeroPoints)
        result.zeroPoints[at] = static_cast<char>(group.zero);
      for (int64_t i = first; i < end; ++i) {
        float nibble = group.nibbleOf(values[i]);
        char &pair = result.data[(row * k + i) / 2];
        pair = static_cast<char>(pair | static_cast<int>(nibble) << i % 2 * 4);
        double value = values[i];
        double error = value - double{nibble - group.zero} * group.scale;
        energies[row] += {value * value, error * error};
      }
    }
  });
  for (const Energy &energy : energies)
    result.energy += energy;
  return result;
}

} // namespace scalemm::quant
