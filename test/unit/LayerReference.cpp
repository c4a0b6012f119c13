#include "test/unit/LayerReference.h"

#include "runtime/harness/Reference.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>

namespace scalemm::test {

using reference::Format;

static Format formatOf(DataType type) {
  return type == DataType::F32   ? Format{8, 23}
         : type == DataType::F16 ? Format{5, 10}
                                 : Format{8, 7};
}

static Format formatOf(Element element) {
  return element == Element::E4M3   ? Format{4, 3}
         : element == Element::E5M2 ? Format{5, 2}
         : element == Element::E2M3 ? Format{2, 3}
         : element == Element::E3M2 ? Format{3, 2}
                                    : Format{2, 1};
}

static Bytes pack(const std::vector<unsigned> &codes, int width) {
  Bytes bytes(codes.size() * width / 8, MemoryKind::Host);
  auto *out = static_cast<unsigned char *>(bytes.data());
  std::fill_n(out, bytes.size(), 0);
  for (size_t bit = 0; bit < 8 * bytes.size(); ++bit)
    out[bit / 8] |= (codes[bit / width] >> bit % width & 1) << bit % 8;
  return bytes;
}

Dense Dense::random(int64_t rows, int64_t columns, DataType type, int seed) {
  std::mt19937 engine(seed);
  std::normal_distribution normal;
  Format format = formatOf(type);
  Dense matrix(rows, columns);
  for (int64_t row = 0; row < rows; ++row)
    for (int64_t column = 0; column < columns; ++column) {
      bool small = row % 7 == 3 || column % 11 == 5;
      int exponent = (small ? -14 : 0) + row / 32 % 2 - column / 32 % 3;
      matrix.at(row, column) =
          format.decode(format.encode(std::ldexp(normal(engine), exponent)));
    }
  return matrix;
}

Dense Dense::read(const Bytes &bytes, int64_t rows, int64_t columns,
                  DataType type) {
  Bytes host = bytes.copyTo(MemoryKind::Host);
  Format format = formatOf(type);
  size_t size = format.width() / 8;
  Dense matrix(rows, columns);
  for (size_t i = 0; i < matrix.values.size(); ++i) {
    unsigned code = 0;
    std::memcpy(&code, static_cast<char *>(host.data()) + i * size, size);
    matrix.values[i] = format.decode(code);
  }
  return matrix;
}

Dense Dense::transposed() const {
  Dense result(columns, rows);
  for (int64_t i = 0; i < rows; ++i)
    for (int64_t j = 0; j < columns; ++j)
      result.at(j, i) = at(i, j);
  return result;
}

Bytes Dense::upload(DataType type) const {
  Format format = formatOf(type);
  std::vector<unsigned> codes(values.size());
  std::ranges::transform(values, codes.begin(),
                         [&](double value) { return format.encode(value); });
  return pack(codes, format.width()).copyTo(MemoryKind::Device);
}

Bytes poisoned(size_t size) {
  return pack(std::vector<unsigned>(size, 0xFF), 8).copyTo(MemoryKind::Device);
}

namespace {

struct BlockScale {
  unsigned code;
  float multiplier;
  double value;
};

} // namespace

static BlockScale scaleOf(const Cast &cast, float amax, float global) {
  Format element = formatOf(cast.element);
  auto largest = static_cast<float>(element.decode(element.largestCode()));
  if (cast.scaling == Scaling::MX) {
    int exponent = -127;
    while (std::ldexp(1.0, exponent) < amax * (1 / largest))
      ++exponent;
    return {static_cast<unsigned>(exponent + 127), std::ldexp(1.0F, -exponent),
            std::ldexp(1.0, exponent)};
  }
  if (cast.scaling == Scaling::NV) {
    Format e4m3 = formatOf(Element::E4M3);
    unsigned code = e4m3.encode(std::max(amax / 6 / global, 0x1p-6F));
    double scale = e4m3.decode(code);
    return {code, 1 / global / static_cast<float>(scale), scale * global};
  }
  auto t = static_cast<float>(largest / std::max<double>(amax, 1e-12));
  if (cast.powerOfTwo)
    t = std::ldexp(1.0F, std::ilogb(t));
  float scale = cast.given ? cast.given : 1 / t;
  return {formatOf(DataType::F32).encode(scale),
          cast.given ? 1 / cast.given : t, scale};
}

static float amaxOf(const Dense &source, int64_t top, int64_t height,
                    int64_t left, int64_t width) {
  double amax = 0;
  for (int64_t i = top; i < std::min(top + height, source.rows); ++i)
    for (int64_t j = left; j < std::min(left + width, source.columns); ++j)
      amax = std::max(amax, std::fabs(source.at(i, j)));
  return static_cast<float>(amax);
}

Rounded applyCast(const Dense &source, const Cast &cast) {
  int64_t rows = source.rows, k = source.columns;
  const std::pair<int64_t, int64_t> blocks[] = {{rows, k},  {1, k},  {1, 128},
                                                {128, 128}, {1, 32}, {1, 16}};
  auto [height, width] = blocks[static_cast<int>(cast.scaling)];
  int64_t shared = cast.square ? width : height;
  bool nv = cast.scaling == Scaling::NV;
  float global = cast.given ? cast.given : amaxOf(source, 0, rows, 0, k) / 2688;
  Format format = formatOf(cast.element);
  Dense real(rows, k);
  std::vector<unsigned> codes(rows * k), scales;
  for (int64_t top = 0; top < rows; top += height)
    for (int64_t left = 0; left < k; left += width) {
      if (cast.perRow)
        global = amaxOf(source, top, 1, 0, k) / 2688;
      BlockScale scale =
          scaleOf(cast, amaxOf(source, top - top % shared, shared, left, width),
                  global);
      scales.push_back(scale.code);
      for (int64_t i = top; i < std::min(top + height, rows); ++i)
        for (int64_t j = left; j < std::min(left + width, k); ++j) {
          codes[i * k + j] = format.encode(static_cast<float>(source.at(i, j)) *
                                           scale.multiplier);
          real.at(i, j) = format.decode(codes[i * k + j]) * scale.value;
        }
    }
  return {real,
          {{cast.element, cast.scaling, ScaleLayout::Plain, nv},
           rows,
           k,
           pack(codes, format.width()),
           pack(scales, nv || cast.scaling == Scaling::MX ? 8 : 32),
           nv ? pack({formatOf(DataType::F32).encode(global)}, 32) : Bytes()}};
}

testing::AssertionResult isProduct(const Dense &found, DataType type,
                                   const Dense &a, const Dense &b,
                                   const Dense *addend) {
  Format format = formatOf(type);
  for (int64_t i = 0; i < a.rows; ++i)
    for (int64_t j = 0; j < b.rows; ++j) {
      double sum = addend ? addend->at(i % addend->rows, j) : 0;
      double mass = 0;
      for (int64_t l = 0; l < a.columns; ++l) {
        sum += a.at(i, l) * b.at(j, l);
        mass += std::fabs(a.at(i, l) * b.at(j, l));
      }
      // One unit of the output, and what SM90's short accumulator loses. FP8's
      // own error is several times that.
      double tolerance = std::ldexp(1, format.exponentAt(std::fabs(sum)) -
                                           format.mantissaBits) +
                         std::ldexp(mass, -9);
      if (!(std::fabs(found.at(i, j) - sum) <= tolerance))
        return testing::AssertionFailure()
               << "[" << i << ", " << j << "] is " << found.at(i, j)
               << ", expected " << sum << " within " << tolerance;
    }
  return testing::AssertionSuccess();
}

} // namespace scalemm::test
