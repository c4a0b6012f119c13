#include "runtime/Bindings.h"

#include "compiler/problem/Formats.h"
#include "compiler/problem/Legality.h"
#include "runtime/Try.h"
#include "llvm/Support/MathExtras.h"

using llvm::StringRef;

namespace scalemm {

/// A tensor map's strides are below this many bytes.
constexpr int64_t strideLimit = int64_t{1} << 40;

llvm::Error checkAlignment(Argument argument, const Binding &binding,
                           int alignment) {
  if (uint64_t excess = binding.address & (alignment - 1))
    return makeError("{0} is at {1:x}, {2} past a multiple of {3}, but must be "
                     "aligned to {3} bytes",
                     toString(argument), binding.address, excess, alignment);
  if (binding.bytes > binding.rowBytes && (binding.rowStride & (alignment - 1)))
    return makeError("{0} has rows {1} bytes apart, but needs a multiple of "
                     "{2}; pad its rows",
                     toString(argument), binding.rowStride, alignment);
  return llvm::Error::success();
}

namespace {

/// A tensor in stored units of `unit` bytes.
struct Region {
  const void *data;
  int64_t rows;
  int64_t columns;
  int64_t rowStride;
  int64_t columnStride;
  int unit;
  int alignment;
};

class Binder {
public:
  Binder(const Problem &problem, const Arguments &arguments, Bindings &bindings)
      : problem(problem), arguments(arguments), bindings(bindings) {}

  llvm::Error bindAll();

private:
  llvm::Error bind(Argument argument, const Region &region);
  template <typename Pointer>
  llvm::Error bindMatrix(Argument argument, const Matrix<Pointer> &matrix,
                         int64_t rows, int64_t columns, int unit,
                         int alignment);
  llvm::Error bindElements(Argument argument, const Operand &operand,
                           const Matrix<const void *> &matrix, int64_t rows);
  llvm::Error bindScales(Argument argument, const Operand &operand,
                         const Scales &scales, int64_t rows);
  llvm::Error bindVector(Argument argument, const void *data, int64_t count,
                         std::optional<DataType> type, StringRef field);
  llvm::Error bindC();
  llvm::Error checkOverlap();

  const Problem &problem;
  const Arguments &arguments;
  Bindings &bindings;
};

} // namespace

static llvm::Error undeclared(Argument argument, StringRef field) {
  return makeError("{0} was given, but the problem does not declare it; set "
                   "Problem::{1}, or leave it out",
                   toString(argument), field);
}

static std::optional<DataType> f32If(bool declared) {
  return declared ? std::optional(DataType::F32) : std::nullopt;
}

llvm::Error Binder::bind(Argument argument, const Region &region) {
  StringRef name = toString(argument);
  // Empty tensors often have no address, and nothing is read for an empty D.
  if (region.rows == 0 || region.columns == 0 || arguments.m == 0 ||
      problem.n == 0)
    return llvm::Error::success();
  if (!region.data)
    return makeError("{0} is null, but must point to {1} x {2} values in "
                     "device memory",
                     name, region.rows, region.columns);
  for (int64_t stride : {region.rowStride, region.columnStride})
    if (stride < 0 || stride >= strideLimit / region.unit)
      return makeError("{0} has a stride of {1}, but strides must be at least "
                       "0 and span less than 2^40 bytes",
                       name, stride);

  Binding &binding = bindings[argument];
  binding.address = reinterpret_cast<uintptr_t>(region.data);
  binding.rowStride = region.rowStride * region.unit;
  binding.columnStride = region.columnStride * region.unit;
  __int128 rowBytes =
      __int128{region.columns - 1} * binding.columnStride + region.unit;
  __int128 bytes = __int128{region.rows - 1} * binding.rowStride + rowBytes;
  if (bytes + binding.address > INT64_MAX)
    return makeError("{0} runs past the end of the address space: {1} rows, "
                     "{2} bytes apart, from {3:x}",
                     name, region.rows, binding.rowStride, binding.address);
  binding.rowBytes = static_cast<int64_t>(rowBytes);
  binding.bytes = static_cast<int64_t>(bytes);
  return checkAlignment(argument, binding, region.alignment);
}

template <typename Pointer>
llvm::Error Binder::bindMatrix(Argument argument, const Matrix<Pointer> &matrix,
                               int64_t rows, int64_t columns, int unit,
                               int alignment) {
  int64_t stride =
      rows > 1 && columns > 0 ? matrix.rowStride.value_or(columns) : columns;
  if (stride < columns)
    return makeError("{0} has a row stride of {1}, but its rows are {2} long",
                     toString(argument), stride, columns);
  return bind(argument,
              {matrix.data, rows, columns, stride, 1, unit, alignment});
}

llvm::Error Binder::bindElements(Argument argument, const Operand &operand,
                                 const Matrix<const void *> &matrix,
                                 int64_t rows) {
  int64_t columns = problem.k * elementBits(operand.element) / 8;
  if (operand.order == Order::MNMajor)
    std::swap(rows, columns);
  return bindMatrix(argument, matrix, rows, columns, 1, tensorMapAlignment);
}

llvm::Error Binder::bindScales(Argument argument, const Operand &operand,
                               const Scales &scales, int64_t rows) {
  StringRef name = toString(argument);
  ScaleShape shape = scaleShape(operand.scaling, rows, problem.k);
  if (operand.scaleLayout == ScaleLayout::Swizzled) {
    if (scales.rowStride || scales.kStride)
      return makeError("{0} has strides, but the swizzled layout takes none",
                       name);
    int64_t pitch = swizzledBytes({chunk::rows, shape.columns});
    return bind(argument,
                {scales.data, llvm::divideCeilSigned(shape.rows, chunk::rows),
                 pitch, pitch, 1, 1, tensorMapAlignment});
  }

  int64_t kStride = shape.columns > 1 ? scales.kStride.value_or(1) : 1;
  if (kStride != 1 && shape.rows > 1 && !scales.rowStride)
    return makeError("{0} has a K stride of {1} but no row stride; give both",
                     name, kStride);
  int64_t rowStride =
      shape.rows > 1 ? scales.rowStride.value_or(shape.columns) : shape.columns;
  ScaleType type = scaleBlock(operand.scaling).type;
  int alignment = byteSize(type);
  if (type != ScaleType::F32) {
    if (kStride != 1)
      return makeError("{0} has a K stride of {1}, but plain {2} scales need "
                       "1; make them row-major",
                       name, kStride, toString(operand.scaling));
    // Kernels then read a chunk's four scales as one word.
    if (shape.columns % chunk::scales == 0)
      alignment = chunk::scales;
  }
  return bind(argument, {scales.data, shape.rows, shape.columns, rowStride,
                         kStride, byteSize(type), alignment});
}

llvm::Error Binder::bindVector(Argument argument, const void *data,
                               int64_t count, std::optional<DataType> type,
                               StringRef field) {
  if (!type)
    return data ? undeclared(argument, field) : llvm::Error::success();
  int unit = byteSize(*type);
  return bind(argument, {data, 1, count, count, 1, unit, unit});
}

llvm::Error Binder::bindC() {
  if (!problem.c) {
    if (arguments.c.data || arguments.c.rowStride)
      return undeclared(Argument::C, "c");
    if (arguments.beta != 0)
      return makeError("beta is {0}, but the problem has no C; set Problem::c, "
                       "or leave beta 0",
                       arguments.beta);
    return llvm::Error::success();
  }
  if (arguments.beta == 0)
    return llvm::Error::success();
  int unit = byteSize(*problem.c);
  return bindMatrix(Argument::C, arguments.c, arguments.m, problem.n, unit,
                    unit);
}

static bool overlaps(const Binding &a, const Binding &b) {
  if (a.bytes == 0 || b.bytes == 0)
    return false;
  const Binding &low = a.address <= b.address ? a : b;
  const Binding &high = a.address <= b.address ? b : a;
  auto distance = static_cast<int64_t>(high.address - low.address);
  if (distance >= low.bytes)
    return false;
  if (low.rowStride != high.rowStride || low.rowStride == 0)
    return true;
  // Column ranges of one wider matrix interleave without touching.
  int64_t start = distance % low.rowStride;
  return start < low.rowBytes || start + high.rowBytes > low.rowStride;
}

llvm::Error Binder::checkOverlap() {
  const Binding &d = bindings[Argument::D];
  for (size_t i = 0; i < argumentNames.size(); ++i) {
    auto argument = static_cast<Argument>(i);
    const Binding &input = bindings[argument];
    if (argument == Argument::D || !overlaps(d, input))
      continue;
    if (argument != Argument::C)
      return makeError("d ({0} bytes at {1:x}) overlaps {2} ({3} bytes at "
                       "{4:x}); give the output its own memory",
                       d.bytes, d.address, toString(argument), input.bytes,
                       input.address);
    if (input.address != d.address || input.rowStride != d.rowStride ||
        problem.c != problem.output)
      return makeError("d overlaps c; to accumulate in place they need the "
                       "same address, type and row stride");
  }
  return llvm::Error::success();
}

llvm::Error Binder::bindAll() {
  int64_t m = arguments.m;
  int64_t n = problem.n;
  SCALEMM_TRY(checkExtent("m", m));

  SCALEMM_TRY(bindElements(Argument::A, problem.a, arguments.a, m));
  SCALEMM_TRY(bindElements(Argument::B, problem.b, arguments.b, n));
  SCALEMM_TRY(bindScales(Argument::AScale, problem.a, arguments.aScales, m));
  SCALEMM_TRY(bindScales(Argument::BScale, problem.b, arguments.bScales, n));
  SCALEMM_TRY(bindVector(Argument::AGlobalScale, arguments.aScales.global, 1,
                         f32If(problem.a.globalScale), "a.globalScale"));
  SCALEMM_TRY(bindVector(Argument::BGlobalScale, arguments.bScales.global, 1,
                         f32If(problem.b.globalScale), "b.globalScale"));
  SCALEMM_TRY(bindVector(Argument::DeviceAlpha, arguments.deviceAlpha, 1,
                         f32If(problem.deviceAlpha), "deviceAlpha"));
  SCALEMM_TRY(
      bindVector(Argument::Bias, arguments.bias, n, problem.bias, "bias"));
  SCALEMM_TRY(bindVector(Argument::ResultScale, arguments.resultScale, 1,
                         f32If(problem.resultScale), "resultScale"));
  SCALEMM_TRY(bindC());
  // Kernels store through a tensor map whenever a dense D would allow one.
  int unit = byteSize(problem.output);
  bool mapped = n * unit % tensorMapAlignment == 0;
  SCALEMM_TRY(bindMatrix(Argument::D, arguments.d, m, n, unit,
                         mapped ? tensorMapAlignment : unit));
  bindings[Argument::Alpha].scalar = arguments.alpha;
  bindings[Argument::Beta].scalar = arguments.beta;
  return checkOverlap();
}

llvm::Error bindArguments(const Problem &problem, const Arguments &arguments,
                          Bindings &bindings) {
  return Binder(problem, arguments, bindings).bindAll();
}

llvm::Error checkWorkspaceSize(const Workspace &workspace, size_t needed) {
  if (!workspace.data && workspace.bytes)
    return makeError("the workspace has {0} bytes, but is null",
                     workspace.bytes);
  if (workspace.data && workspace.bytes < needed)
    return makeError("the workspace has {0} bytes, but this call needs {1}; "
                     "ask workspaceBytes, or leave it out",
                     workspace.bytes, needed);
  return llvm::Error::success();
}

llvm::Error bindWorkspace(const Workspace &workspace, int64_t needed,
                          Bindings &bindings) {
  SCALEMM_TRY(checkWorkspaceSize(workspace, needed));
  Binding binding = {.address = reinterpret_cast<uintptr_t>(workspace.data),
                     .rowBytes = needed,
                     .bytes = needed};
  SCALEMM_TRY(checkAlignment(Argument::Workspace, binding, workspaceAlignment));
  for (size_t i = 0; needed && i < argumentNames.size(); ++i)
    if (auto other = static_cast<Argument>(i);
        overlaps(binding, bindings[other]))
      return makeError("the workspace ({0} bytes at {1:x}) overlaps {2}; give "
                       "it its own memory",
                       needed, binding.address, toString(other));
  bindings[Argument::Workspace] = binding;
  return llvm::Error::success();
}

void skipRows(const Problem &problem, int64_t rows, Bindings &bindings) {
  for (Argument argument : {Argument::A, Argument::C, Argument::D})
    bindings[argument].address += rows * bindings[argument].rowStride;
  int64_t together = problem.a.scaleLayout == ScaleLayout::Swizzled
                         ? chunk::rows
                         : scaleBlock(problem.a.scaling).rows;
  Binding &scales = bindings[Argument::AScale];
  scales.address += together ? rows / together * scales.rowStride : 0;
}

} // namespace scalemm
