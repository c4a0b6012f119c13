// Launches with everything settled but their addresses. These throw
// scalemm::Error, and know nothing of Python.

#ifndef SCALEMM_RUNTIME_PYTHON_CALLS_H
#define SCALEMM_RUNTIME_PYTHON_CALLS_H

#include "runtime/python/Backend.h"

namespace scalemm::python {

/// An operand, and the strides of its elements and of its plain scales.
struct Layout {
  Operand operand;
  int64_t rowStride = 0;
  std::optional<int64_t> scaleRowStride, scaleKStride;
  /// Of a stack.
  std::optional<int64_t> groupStride, scaleGroupStride;
};

struct GemmCall {
  /// A's elements, scales and global scale; the same for B, but INT4 has its
  /// dense zero points last; the bias, the result scale, the offsets and D's
  /// global scale; D, its scales and the workspace. C is D.
  using Addresses = std::array<uint64_t, 13>;

  /// Also checks the problem, so that it is refused before it is launched.
  size_t workspaceBytes() const;
  void launch(uint64_t stream, const Addresses &at, size_t workspace,
              float alpha, float beta) const;

  Backend *backend;
  Problem problem;
  int64_t m;
  /// D's has an operand only if it is quantised.
  Layout a, b, d;
  /// SMs to leave to other kernels, as far as one cluster allows.
  int carveout = 0;
};

struct ExpertsCall {
  /// x, the ids and the router's weights; gate and up's elements, scales,
  /// global scales or zero points, bias and input scale; the same for down; a
  /// dense y and the workspace.
  using Addresses = std::array<uint64_t, 15>;

  size_t workspaceBytes() const;
  void launch(uint64_t stream, const Addresses &at, size_t workspace) const;

  Backend *backend;
  ExpertLayer layer;
  Layout gateUp, down;
  int64_t tokens, xStride, expectedRows;
};

struct QuantizeCall {
  /// The source, the static scale, and the prologue's second and weight; the
  /// result's elements, scales and global scale; the same for the transpose;
  /// the prologue's dense sum.
  using Addresses = std::array<uint64_t, 11>;

  void launch(uint64_t stream, const Addresses &at) const;

  Backend *backend;
  Quantization quantization;
  int64_t rows, columns, sourceStride;
  std::optional<Layout> straight, transposed;
  std::optional<int64_t> paddedRows;
  int64_t secondStride;
  float epsilon;
};

struct DequantizeCall {
  /// The elements, the scales, the global scale and a dense result.
  using Addresses = std::array<uint64_t, 4>;

  void launch(uint64_t stream, const Addresses &at) const;

  Backend *backend;
  Layout layout;
  int64_t rows, k;
  DataType output;
};

} // namespace scalemm::python

#endif // SCALEMM_RUNTIME_PYTHON_CALLS_H
