#include "runtime/quantize/Host.h"

#include "runtime/Parallel.h"
#include "llvm/ADT/APFloat.h"
#include "llvm/Support/Endian.h"

#include <bit>
#include <cstring>

namespace scalemm::quant {
namespace {

/// Work is cut into squares of this side: they stay in cache while they are
/// transposed, and no block of a fixed size crosses one.
constexpr int64_t side = 128;

const std::vector<float> &f16Values() {
  static const std::vector<float> table = [] {
    std::vector<float> values(1 << 16);
    for (size_t code = 0; code < values.size(); ++code)
      values[code] =
          llvm::APFloat(llvm::APFloat::IEEEhalf(), llvm::APInt(16, code))
              .convertToFloat();
    return values;
  }();
  return table;
}

/// Widens `count` neighbouring values, and stores them `step` apart.
void widen(DataType type, const char *from, int64_t count, float *to,
           int64_t step) {
  using namespace llvm::support::endian;
  if (type == DataType::F32) {
    for (int64_t i = 0; i < count; ++i)
      to[i * step] = std::bit_cast<float>(read32le(from + 4 * i));
  } else if (type == DataType::BF16) {
    for (int64_t i = 0; i < count; ++i)
      to[i * step] =
          std::bit_cast<float>(uint32_t{read16le(from + 2 * i)} << 16);
  } else {
    const std::vector<float> &values = f16Values();
    for (int64_t i = 0; i < count; ++i)
      to[i * step] = values[read16le(from + 2 * i)];
  }
}

/// A square of the source as f32, with K along its rows.
class Tile {
public:
  Tile(const Source &source, bool transpose, int64_t firstRow, int64_t firstK)
      : rows(std::min(side, source.rows - firstRow)),
        k(std::min(side, source.k - firstK)) {
    auto at = [&](int64_t index) {
      return source.bytes.begin() + index * byteSize(source.type);
    };
    if (transpose)
      for (int64_t j = 0; j < k; ++j)
        widen(source.type, at((firstK + j) * source.rows + firstRow), rows,
              values + j, pitch);
    else
      for (int64_t i = 0; i < rows; ++i)
        widen(source.type, at((firstRow + i) * source.k + firstK), k,
              values + i * pitch, 1);
  }

  /// Up to `count` values of a row.
  std::span<const float> part(int64_t row, int64_t first, int64_t count) const {
    return {values + row * pitch + first,
            static_cast<size_t>(std::min(count, k - first))};
  }

  const int64_t rows;
  const int64_t k;

private:
  /// Not a power of two, so that a column spreads over the cache's sets.
  static constexpr int64_t pitch = side + 16;
  float values[side * pitch];
};

class Quantizer {
public:
  Quantizer(const Source &source, const Recipe &recipe)
      : source(source), recipe(recipe), operand(recipe.operand),
        block(scaleBlock(operand.scaling)),
        shape(scaleShape(operand.scaling, source.rows, source.k)),
        bands(llvm::divideCeilSigned(source.rows, side)) {}

  Quantized run() &&;

private:
  void measureRows();
  void storeScale(int64_t row, int64_t column, const Scale &scale);
  Energy quantizeTile(int64_t firstRow, int64_t firstK);

  const Source &source;
  const Recipe &recipe;
  const Operand &operand;
  const ScaleBlock block;
  const ScaleShape shape;
  const int64_t bands;
  std::vector<float> rowAmax;
  float tensorAmax = 0;
  float global = 1;
  Quantized result;
};

void Quantizer::measureRows() {
  rowAmax.resize(source.rows);
  forEachInParallel(bands, [&](size_t band) {
    int64_t firstRow = band * side;
    for (int64_t firstK = 0; firstK < source.k; firstK += side) {
      Tile tile(source, recipe.transpose, firstRow, firstK);
      for (int64_t row = 0; row < tile.rows; ++row) {
        float &amax = rowAmax[firstRow + row];
        amax = largestMagnitude(tile.part(row, 0, side), amax);
      }
    }
  });
  tensorAmax = largestMagnitude(rowAmax);
}

void Quantizer::storeScale(int64_t row, int64_t column, const Scale &scale) {
  int64_t index = operand.scaleLayout == ScaleLayout::Swizzled
                      ? swizzledOffset(shape, row, column)
                      : row * shape.columns + column;
  if (block.type == ScaleType::F32)
    llvm::support::endian::write32le(&result.scales[4 * index], scale.code);
  else
    result.scales[index] = static_cast<char>(scale.code);
}

Energy Quantizer::quantizeTile(int64_t firstRow, int64_t firstK) {
  Tile tile(source, recipe.transpose, firstRow, firstK);
  int64_t height = block.rows ? block.rows : side;
  int64_t width = block.k ? block.k : side;
  int64_t rowBytes = dataBytes(operand, 1, source.k);
  int bits = elementBits(operand.element);
  Energy energy;
  for (int64_t top = 0; top < tile.rows; top += height) {
    int64_t bottom = std::min(top + height, tile.rows);
    for (int64_t left = 0; left < tile.k; left += width) {
      float amax = 0;
      if (!block.k)
        amax = block.rows ? rowAmax[firstRow + top] : tensorAmax;
      else
        for (int64_t row = top; row < bottom; ++row)
          amax = largestMagnitude(tile.part(row, left, width), amax);
      Scale scale = scaleFor(recipe, amax, global);
      // Of the tiles that share a row's scale, the first stores it.
      if (block.rows && (block.k || firstK == 0))
        storeScale((firstRow + top) / height, (firstK + left) / width, scale);
      for (int64_t row = top; row < bottom; ++row)
        energy +=
            encodeElements(operand.element, tile.part(row, left, width), scale,
                           &result.data[(firstRow + row) * rowBytes +
                                        (firstK + left) * bits / 8]);
    }
  }
  return energy;
}

Quantized Quantizer::run() && {
  result.data.resize(dataBytes(operand, source.rows, source.k));
  result.scales.resize(scaleBytes(operand, source.rows, source.k));
  if (!block.k || operand.globalScale)
    measureRows();
  if (operand.globalScale) {
    global = globalScaleFor(tensorAmax);
    result.globalScale.resize(sizeof(global));
    std::memcpy(result.globalScale.data(), &global, sizeof(global));
  }
  if (!block.rows)
    storeScale(0, 0, scaleFor(recipe, tensorAmax, global));

  int64_t across = llvm::divideCeilSigned(source.k, side);
  std::vector<Energy> energies(bands * across);
  forEachInParallel(energies.size(), [&](size_t tile) {
    energies[tile] = quantizeTile(tile / across * side, tile % across * side);
  });
  for (const Energy &energy : energies)
    result.energy += energy;
  return std::move(result);
}

} // namespace

Quantized quantizeOnHost(const Source &source, const Recipe &recipe) {
  return Quantizer(source, recipe).run();
}

} // namespace scalemm::quant
