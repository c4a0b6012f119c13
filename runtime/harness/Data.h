// Test data, and the jobs that make it. A job runs once per index.
//
// The host compiles this file, Reference.h and Compare.h for the simulator, and
// NVRTC compiles their text for a GPU. So they include nothing there, and share
// no code with the compiler whose kernels they judge.

#ifndef SCALEMM_RUNTIME_HARNESS_DATA_H
#define SCALEMM_RUNTIME_HARNESS_DATA_H

#ifndef __CUDACC_RTC__
#include "runtime/formats/NumberFormat.h"
#endif

namespace scalemm::reference {

using number::bitCast;
using number::Bits;
using number::Format;
using number::powerOfTwo;

using Index = long long;

/// Of the kernels that run these jobs.
constexpr int blockThreads = 512;

/// Fills outputs and padding beforehand. It is NaN in every format with one.
constexpr unsigned char poison = 0xff;

/// An element of a stack of matrices.
struct Position {
  Index matrix;
  Index row;
  Index column;
};

/// Strides and offsets count grains of this many bits. An element is one, but
/// for FP6, whose rows need not be whole elements apart.
inline int grainBits(Format format) {
  return format.width() == 6 ? 2 : format.width();
}

/// The grains in a byte, or 1. As many elements fill whole bytes.
inline int perUnitOf(Format format) {
  return format.width() % 8 ? 8 / grainBits(format) : 1;
}

/// A matrix in memory, or a stack of them. The column stride is that from one
/// run of `perUnitOf` elements to the next.
struct View {
  /// Null if the problem has no such tensor.
  unsigned char *data;
  Format format;
  Index rows;
  Index columns;
  Index rowStride;
  Index columnStride;
  /// In chunks of 128 rows by 4 columns, with no strides.
  bool swizzled;
  Index matrices = 1;
  /// With 0, every group has the same matrix.
  Index matrixStride = 0;

  Index grainsEach() const { return format.width() == 6 ? 3 : 1; }
  Index size() const { return matrices * rows * columns; }
  /// The element with this index, in row-major order.
  Position nth(Index index) const {
    return {index / columns / rows, index / columns % rows, index % columns};
  }

  View of(Index group) const {
    View matrix = *this;
    matrix.data += group * matrixStride * grainBits(format) / 8;
    return matrix;
  }

  Index offset(Index row, Index column) const {
    // Neighbours along a row share bytes, whatever the strides.
    if (format.width() == 4)
      return row * rowStride + column / 2 * columnStride + column % 2;
    if (format.width() == 6)
      return row * rowStride + column / 4 * columnStride + column % 4 * 3;
    if (!swizzled)
      return row * rowStride + column * columnStride;
    return 512 * (row / 128 * ((columns + 3) / 4) + column / 4) +
           16 * (row % 32) + 4 * (row % 128 / 32) + column % 4;
  }

  /// From the first element to the last, with the padding between them.
  Index span() const {
    return (matrices - 1) * matrixStride +
           (swizzled ? (rows + 127) / 128 * ((columns + 3) / 4) * 512
                     : offset(rows - 1, columns - 1) + grainsEach());
  }

  /// The inverse of `offset`. Padding lies past the last row or column.
  Position locate(Index at) const {
    Index matrix = matrixStride ? at / matrixStride : 0;
    at -= matrix * matrixStride;
    Index across = (columns + 3) / 4;
    if (swizzled)
      return {matrix,
              at / 512 / across * 128 + at % 16 / 4 * 32 + at % 512 / 16,
              at / 512 % across * 4 + at % 4};
    if (rowStride < columns)
      return {matrix, at % columnStride, at / columnStride};
    return {matrix, at / rowStride, at % rowStride};
  }

  unsigned load(Index at) const {
    switch (format.width()) {
    case 4:
    case 6:
      return number::codeAt(data, at * grainBits(format), format.width());
    case 8:
      return data[at];
    case 16:
      return reinterpret_cast<const unsigned short *>(data)[at];
    default:
      return reinterpret_cast<const unsigned *>(data)[at];
    }
  }

  double at(Index row, Index column) const {
    return format.decode(load(offset(row, column)));
  }
  /// Of a column with a value for each row, or one for all.
  double factor(Index row) const {
    return data ? at(rows > 1 ? row : 0, 0) : 1;
  }
};

/// The group that each element of a tensor belongs to, or -1 for none.
struct Owners {
  /// Null if each matrix is a group of its own.
  const int *table;
  Index matrixStride;
  Index rowStride;
  Index columnStride;

  Index at(Position where) const {
    return table ? table[where.matrix * matrixStride + where.row * rowStride +
                         where.column * columnStride]
                 : where.matrix;
  }
};

/// SplitMix64's output function.
inline Bits mix(Bits x) {
  x += 0x9e3779b97f4a7c15;
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
  x = (x ^ x >> 27) * 0x94d049bb133111eb;
  return x ^ x >> 31;
}

/// Fills a matrix with random values, and leaves alone its padding and what
/// belongs to no group.
struct Fill {
  View view;
  Bits seed;
  float amplitude;
  /// Positive, from a quarter of `amplitude` to twice it. Otherwise normal.
  bool scales;
  float mean = 0;
  Owners owners = {};

  Index perIndex() const { return perUnitOf(view.format); }
  Index count() const { return view.size() / perIndex(); }

  unsigned draw(Index element) const {
    Bits bits = mix(seed + element);
    float u = static_cast<float>((bits >> 40) + 1) / 16777216;
    float v = static_cast<float>(bits & 0xffffff) / 16777216;
    float value =
        scales ? exp2f(3 * u - 2) : sqrtf(-2 * logf(u)) * cosf(6.2831853F * v);
    return view.format.encode(mean + amplitude * value);
  }

  void operator()(Index index) const {
    Index element = index * perIndex();
    Position where = view.nth(element);
    if (owners.at(where) < 0)
      return;
    Index at =
        where.matrix * view.matrixStride + view.offset(where.row, where.column);
    unsigned code = draw(element);
    int width = view.format.width();
    for (int i = 1; i < perIndex(); ++i)
      code |= draw(element + i) << i * width;
    if (width <= 8)
      for (int i = 0; i < view.grainsEach(); ++i)
        view.data[at / perIndex() + i] = code >> 8 * i;
    else if (width == 16)
      reinterpret_cast<unsigned short *>(view.data)[at] = code;
    else
      reinterpret_cast<unsigned *>(view.data)[at] = code;
  }
};

struct ScaledOperand {
  View elements;
  View scales;
  View globalScale;
  /// The rows and the elements of K that share a scale.
  Index blockRows;
  Index blockK;
  View zeroPoints;
  /// Unless it has no bits, each element times its scale is rounded to this.
  Format rounding;

  ScaledOperand of(Index group) const {
    return {elements.of(group),
            scales.of(group),
            globalScale.of(group),
            blockRows,
            blockK,
            zeroPoints.of(group),
            rounding};
  }

  /// With `scale`, the real value but for the global scale.
  double element(Index row, Index k) const {
    double value = elements.at(row, k);
    if (!elements.format.exponentBits)
      value -= zeroPoints.data ? zeroPoints.at(row, k / blockK) : 8;
    if (!rounding.width())
      return value;
    return rounding.decode(
        rounding.encode(static_cast<float>(value * stored(row, k))));
  }
  double scale(Index row, Index k) const {
    return rounding.width() ? 1 : stored(row, k);
  }
  double stored(Index row, Index k) const {
    return scales.data ? scales.at(row / blockRows, k / blockK) : 1;
  }
};

/// Writes an operand's real values, for a peer that takes no scales.
struct Expand {
  ScaledOperand from;
  /// Dense, with 16 bits for each value.
  View to;

  Index count() const { return to.rows * to.columns; }

  void operator()(Index index) const {
    Index row = index / to.columns;
    Index k = index % to.columns;
    reinterpret_cast<unsigned short *>(to.data)[index] =
        to.format.encode(from.element(row, k) * from.scale(row, k));
  }
};

} // namespace scalemm::reference

#endif // SCALEMM_RUNTIME_HARNESS_DATA_H
