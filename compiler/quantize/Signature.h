// What the quantisers' kernels and their launcher agree on.

#ifndef SCALEMM_COMPILER_QUANTIZE_SIGNATURE_H
#define SCALEMM_COMPILER_QUANTIZE_SIGNATURE_H

#include "compiler/problem/Formats.h"

namespace scalemm::quant {

/// Every kernel takes all of these, as 64-bit integers. Strides count bytes.
enum class Parameter {
  Rows,
  Columns,
  PaddedRows,
  /// The side that is not an operand: a source, a result or plain scales.
  Plain,
  PlainStride,
  StaticScale,
  /// 2^BandShift tiles that lie one below the other are started together.
  BandShift,
  // The rest describe an operand, and come again for the transposed one.
  Data,
  DataStride,
  Scales,
  ScaleRowStride,
  ScaleKStride,
  GlobalScale,
};

constexpr int indexOf(Parameter parameter, bool transposed = false) {
  constexpr int perOperand = static_cast<int>(Parameter::GlobalScale) + 1 -
                             static_cast<int>(Parameter::Data);
  return static_cast<int>(parameter) + (transposed ? perOperand : 0);
}

constexpr int parameterCount = indexOf(Parameter::GlobalScale, true) + 1;

/// The widest access to memory.
constexpr int vectorBytes = 16;
/// A thread encodes this many neighbours along K at a time.
constexpr int runLength = 16;
/// Of a CTA, in every kernel but that for whole rows.
constexpr int ctaThreads = 128;

/// No block of a fixed size, and no chunk of scales, crosses a square this big.
constexpr int tileSide = 128;
/// One word for each warp.
constexpr int reductionBytes = 128;
/// A tile's swizzled scales along one axis.
constexpr int tileScaleBytes = tileSide * tileSide / runLength;

inline int tileSharedBytes(DataType source) {
  return tileSide * tileSide * byteSize(source) + 2 * tileScaleBytes +
         reductionBytes;
}

/// A CTA for a whole row has up to this many threads, each of which keeps so
/// many bytes in flight.
constexpr int mostRowThreads = 512;
constexpr int rowBytesPerThread = 128;

/// A CTA dequantises this many rows of this many bytes of the result.
constexpr int expandedRows = 32;
constexpr int expandedRowBytes = 32 * vectorBytes;

/// A CTA moves this many chunks, which covers whole sectors of plain scales.
constexpr int chunksPerCta = 8;

} // namespace scalemm::quant

#endif // SCALEMM_COMPILER_QUANTIZE_SIGNATURE_H
