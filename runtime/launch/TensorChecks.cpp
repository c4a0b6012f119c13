#include "runtime/launch/TensorChecks.h"

#include "compiler/problem/Formats.h"
#include "runtime/support/Try.h"
#include "llvm/Support/MathExtras.h"

using llvm::StringRef;

namespace scalemm {

/// A tensor map's strides are below this many bytes.
constexpr int64_t strideLimit = int64_t{1} << 40;

llvm::Error checkAlignment(const Span &span, int alignment) {
  if (uint64_t excess = span.address & (alignment - 1))
    return makeError("{0} is at {1:x}, {2} past a multiple of {3}, but must be "
                     "aligned to {3} bytes",
                     span.name, span.address, excess, alignment);
  if (span.bytes > span.rowBytes && (span.rowStride & (alignment - 1)))
    return makeError("{0} has rows {1} bytes apart, but needs a multiple of "
                     "{2}; pad its rows",
                     span.name, span.rowStride, alignment);
  if (span.groupStride & (alignment - 1))
    return makeError("{0} has groups {1} bytes apart, but needs a multiple of "
                     "{2}; pad them",
                     span.name, span.groupStride, alignment);
  return llvm::Error::success();
}

static llvm::Error checkDistinct(const TensorView &view, int64_t rowStride) {
  __int128 row = __int128{view.columns - 1} * view.columnStride + 1;
  __int128 column = __int128{view.rows - 1} * rowStride + 1;
  if (view.columnStride > 0 && (view.rows == 1 || rowStride >= row ||
                                (rowStride > 0 && view.columnStride >= column)))
    return llvm::Error::success();
  if (view.columnStride == 1)
    return makeError("{0} has a row stride of {1}, but its rows are {2} long",
                     view.name, rowStride, view.columns);
  return makeError("{0} has {1} x {2} values with strides of {3} and {4}, but "
                   "the strides must keep a result's values apart",
                   view.name, view.rows, view.columns, rowStride,
                   view.columnStride);
}

/// Extends `span` from one matrix to all of a stack.
static llvm::Error stack(const TensorView &view, Span &span) {
  __int128 dense = std::max(__int128{view.rows} * span.rowStride,
                            __int128{view.columns} * span.columnStride);
  __int128 stride =
      view.groupStride ? __int128{*view.groupStride} * view.unit : dense;
  __int128 least = view.distinct ? span.bytes : 0;
  if (stride < least || stride >= strideLimit)
    return makeError("{0} has a group stride of {1}, but it must span from {2} "
                     "bytes to less than 2^40",
                     view.name, static_cast<int64_t>(stride / view.unit),
                     static_cast<int64_t>(least));
  span.groupStride = static_cast<int64_t>(stride);
  span.bytes += (view.groups - 1) * span.groupStride;
  return llvm::Error::success();
}

llvm::Error locate(const TensorView &view, Span &span) {
  // Empty tensors often have no address.
  if (view.rows == 0 || view.columns == 0)
    return llvm::Error::success();
  if (!view.data)
    return makeError("{0} is null, but must point to {1} x {2} values in "
                     "device memory",
                     view.name, view.rows, view.columns);
  int64_t rowStride =
      view.rows > 1 ? view.rowStride.value_or(view.columns) : view.columns;
  for (int64_t stride : {rowStride, view.columnStride})
    if (stride < 0 || __int128{stride} * view.unit >= strideLimit)
      return makeError("{0} has a stride of {1}, but strides must be at least "
                       "0 and span less than 2^40 bytes",
                       view.name, stride);
  if (view.distinct)
    SCALEMM_TRY(checkDistinct(view, rowStride));

  span.name = view.name;
  span.address = reinterpret_cast<uintptr_t>(view.data);
  span.rowStride = rowStride * view.unit;
  span.columnStride = view.columnStride * view.unit;
  __int128 rowBytes =
      __int128{view.columns - 1} * span.columnStride + view.unit;
  __int128 bytes = __int128{view.rows - 1} * span.rowStride + rowBytes;
  if (bytes + span.address > INT64_MAX)
    return makeError("{0} runs past the end of the address space: {1} rows, "
                     "{2} bytes apart, from {3:x}",
                     view.name, view.rows, span.rowStride, span.address);
  span.rowBytes = static_cast<int64_t>(rowBytes);
  span.bytes = static_cast<int64_t>(bytes);
  SCALEMM_TRY(checkAlignment(span, view.alignment));
  if (view.groups == 1)
    return llvm::Error::success();
  SCALEMM_TRY(stack(view, span));
  // One row has no pitch to align.
  if (view.rows == 1)
    span.rowBytes = span.bytes;
  return checkAlignment(span, view.alignment);
}

llvm::Expected<TensorView> scaleView(StringRef name, const Operand &operand,
                                     const Scales &scales, int64_t rows,
                                     int64_t k) {
  ScaleShape shape = scaleShape(operand.scaling, rows, k);
  if (operand.scaleLayout == ScaleLayout::Swizzled) {
    if (scales.rowStride || scales.kStride)
      return makeError("{0} has strides, but the swizzled layout takes none; "
                       "leave them out, or use the plain layout",
                       name);
    return TensorView{name,
                      scales.data,
                      llvm::divideCeilSigned(shape.rows, chunk::rows),
                      swizzledBytes({chunk::rows, shape.columns}),
                      /*unit=*/1,
                      tensorMapAlignment};
  }
  int64_t kStride = shape.columns > 1 ? scales.kStride.value_or(1) : 1;
  if (kStride != 1 && shape.rows > 1 && !scales.rowStride)
    return makeError("{0} has a K stride of {1} but no row stride; give both",
                     name, kStride);
  int unit = byteSize(scaleBlock(operand).type);
  return TensorView{name, scales.data, shape.rows,       shape.columns,
                    unit, unit,        scales.rowStride, kStride};
}

TensorView outputView(StringRef name, const Matrix<void *> &matrix,
                      int64_t rows, int64_t columns, DataType type) {
  int unit = byteSize(type);
  // Kernels store through a tensor map whenever dense rows would allow one.
  bool mapped = columns * unit % tensorMapAlignment == 0;
  return {.name = name,
          .data = matrix.data,
          .rows = rows,
          .columns = columns,
          .unit = unit,
          .alignment = mapped ? tensorMapAlignment : unit,
          .rowStride = matrix.rowStride,
          .distinct = true};
}

llvm::Error locateWorkspace(const Workspace &workspace, size_t needed,
                            Span &span) {
  if (!workspace.data)
    return workspace.bytes ? makeError("workspace has {0} bytes, but is null",
                                       workspace.bytes)
                           : llvm::Error::success();
  if (workspace.bytes < needed)
    return makeError("workspace has {0} bytes, but this call needs {1}; ask "
                     "workspaceBytes, or leave it out",
                     workspace.bytes, needed);
  span = {.name = "workspace",
          .address = reinterpret_cast<uintptr_t>(workspace.data),
          .rowBytes = static_cast<int64_t>(needed),
          .bytes = static_cast<int64_t>(needed)};
  return checkAlignment(span, workspaceAlignment);
}

bool overlaps(const Span &a, const Span &b) {
  if (a.bytes == 0 || b.bytes == 0)
    return false;
  const Span &low = a.address <= b.address ? a : b;
  const Span &high = a.address <= b.address ? b : a;
  uint64_t distance = high.address - low.address;
  if (distance >= static_cast<uint64_t>(low.bytes))
    return false;
  if (low.rowStride != high.rowStride || low.rowStride == 0 ||
      low.groupStride % low.rowStride || high.groupStride % low.rowStride)
    return true;
  auto start = static_cast<int64_t>(distance) % low.rowStride;
  return start < low.rowBytes || high.rowBytes > low.rowStride - start;
}

llvm::Error checkApart(const Span &written, const Span &other) {
  if (!overlaps(written, other))
    return llvm::Error::success();
  return makeError("{0} ({1} bytes at {2:x}) overlaps {3} ({4} bytes at "
                   "{5:x}); give {0} its own memory",
                   written.name, written.bytes, written.address, other.name,
                   other.bytes, other.address);
}

} // namespace scalemm
