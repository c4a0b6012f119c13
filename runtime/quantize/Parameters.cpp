#include "runtime/quantize/Parameters.h"

#include "compiler/problem/Legality.h"
#include "runtime/Try.h"
#include "llvm/Support/MathExtras.h"

using llvm::Expected;
using llvm::StringRef;

namespace scalemm::quant {
namespace {

/// `rows` rows of `columns` values of `unit` bytes. Strides count values.
struct Area {
  StringRef name;
  const void *data;
  int64_t rows, columns;
  int64_t unit, alignment;
  std::optional<int64_t> rowStride = std::nullopt;
  int64_t columnStride = 1;
  bool written = false;
};

struct OperandNames {
  llvm::StringLiteral data, scales, global;
};
constexpr OperandNames operandNames[] = {
    {"data", "scales", "scales.global"},
    {"transposedData", "transposedScales", "transposedScales.global"}};

llvm::Error undeclared(StringRef name, StringRef remedy) {
  return makeError("{0} was given, but is not used; {1}, or leave it out", name,
                   remedy);
}

llvm::Error checkK(StringRef name, int64_t k, const Operand &operand) {
  int64_t multiple = kMultiple(operand);
  if (k % multiple)
    return makeError("{0} is {1}, but must be a multiple of {2} for {3}; pad "
                     "it with zeros to {4}",
                     name, k, multiple, toString(operand),
                     llvm::alignTo(k, multiple));
  return llvm::Error::success();
}

class Binder {
public:
  /// The two extents are those of the plain side.
  llvm::Error bindExtents(int64_t rows, StringRef name, int64_t columns) {
    parameters[Parameter::Rows] = parameters[Parameter::PaddedRows] = rows;
    parameters[Parameter::Columns] = columns;
    SCALEMM_TRY(checkExtent("rows", rows));
    return checkExtent(name, columns);
  }

  llvm::Error bind(const Area &area, Parameter address,
                   std::optional<Parameter> rowStride = std::nullopt);
  llvm::Error bindData(const Operand &operand, Matrix<const void *> data,
                       int64_t rows, int64_t k, bool written);
  llvm::Error bindScales(const Operand &operand, const Scales &scales,
                         int64_t rows, int64_t k, bool written);

  Parameters parameters;
  /// Which operand the calls above describe.
  bool transposed = false;

private:
  struct Span {
    StringRef name;
    int64_t begin, end;
    bool written;
  };

  int64_t &at(Parameter name) {
    return parameters.values[indexOf(name, transposed)];
  }
  llvm::Error claim(const Span &span);

  llvm::SmallVector<Span, 8> spans;
};

llvm::Error Binder::claim(const Span &span) {
  for (const Span &other : spans) {
    // The operands and the caller may all share one tensor scale.
    bool oneScale = span.begin == other.begin && span.end == other.end &&
                    span.end - span.begin == sizeof(float);
    if ((span.written || other.written) && !oneScale &&
        span.begin < other.end && other.begin < span.end)
      return makeError("{0} ({1} bytes at {2:x}) overlaps {3} ({4} bytes at "
                       "{5:x}); give each result its own memory",
                       span.name, span.end - span.begin, span.begin, other.name,
                       other.end - other.begin, other.begin);
  }
  spans.push_back(span);
  return llvm::Error::success();
}

llvm::Error Binder::bind(const Area &area, Parameter address,
                         std::optional<Parameter> rowStride) {
  // Empty tensors often have no address.
  if (area.rows == 0 || area.columns == 0)
    return llvm::Error::success();
  if (!area.data)
    return makeError("{0} is null, but must point to {1} x {2} values in "
                     "device memory",
                     area.name, area.rows, area.columns);
  int64_t stride = area.rows > 1 ? area.rowStride.value_or(area.columns) : 0;
  __int128 rowSpan = __int128{area.columns - 1} * area.columnStride + 1;
  __int128 columnSpan = __int128{area.rows - 1} * stride + 1;
  bool apart = area.rows == 1 || stride >= rowSpan ||
               (stride > 0 && area.columnStride >= columnSpan);
  if (stride < 0 || area.columnStride < 0 ||
      (area.written && (!apart || area.columnStride == 0)))
    return makeError("{0} has {1} x {2} values with strides of {3} and {4}, "
                     "but strides must be at least 0, and must keep a result's "
                     "values apart",
                     area.name, area.rows, area.columns, stride,
                     area.columnStride);
  auto start = reinterpret_cast<uintptr_t>(area.data);
  __int128 end = start + (rowSpan + columnSpan - 1) * area.unit;
  if (end > INT64_MAX)
    return makeError("{0} runs past the end of the address space: {1} rows, "
                     "{2} values apart, from {3:x}",
                     area.name, area.rows, stride, start);
  if (start % area.alignment)
    return makeError("{0} is at {1:x}, but must be aligned to {2} bytes",
                     area.name, start, area.alignment);
  if (stride * area.unit % area.alignment)
    return makeError("{0} has rows {1} bytes apart, but needs a multiple of "
                     "{2}; pad its rows",
                     area.name, stride * area.unit, area.alignment);
  at(address) = static_cast<int64_t>(start);
  if (rowStride)
    at(*rowStride) = stride * area.unit;
  return claim({area.name, at(address), int64_t(end), area.written});
}

llvm::Error Binder::bindData(const Operand &operand, Matrix<const void *> data,
                             int64_t rows, int64_t k, bool written) {
  int64_t bits = elementBits(operand.element);
  return bind({operandNames[transposed].data, data.data, rows, k * bits / 8, 1,
               runLength * bits / 8, data.rowStride, 1, written},
              Parameter::Data, Parameter::DataStride);
}

llvm::Error Binder::bindScales(const Operand &operand, const Scales &scales,
                               int64_t rows, int64_t k, bool written) {
  const OperandNames &names = operandNames[transposed];
  if (scales.global && !operand.globalScale)
    return undeclared(names.global, "set Operand::globalScale");
  SCALEMM_TRY(bind({names.global, scales.global, operand.globalScale, 1,
                    sizeof(float), sizeof(float), std::nullopt, 1, written},
                   Parameter::GlobalScale));

  ScaleShape shape = scaleShape(operand.scaling, rows, k);
  int64_t unit = byteSize(scaleBlock(operand.scaling).type);
  Area area = {names.scales, scales.data, shape.rows,      shape.columns,
               unit,         unit,        scales.rowStride};
  area.written = written;
  if (operand.scaleLayout == ScaleLayout::Swizzled) {
    if (scales.rowStride || scales.kStride)
      return undeclared("a stride of swizzled scales", "use the plain layout");
    area.rows = 1;
    area.columns = swizzledBytes(shape);
    area.alignment = vectorBytes;
  } else if (shape.columns > 1) {
    area.columnStride = scales.kStride.value_or(1);
  }
  if (area.columnStride != 1 && area.rows > 1 && !area.rowStride)
    return makeError("{0} needs a row stride beside its K stride of {1}",
                     area.name, area.columnStride);
  SCALEMM_TRY(bind(area, Parameter::Scales, Parameter::ScaleRowStride));
  if (at(Parameter::Scales))
    at(Parameter::ScaleKStride) = area.columnStride * unit;
  return llvm::Error::success();
}

llvm::Error bindResult(Binder &binder, const Quantization &job,
                       const QuantizeArguments &arguments) {
  bool transposed = binder.transposed;
  const auto &data = transposed ? arguments.transposedData : arguments.data;
  Scales scales = transposed ? arguments.transposedScales : arguments.scales;
  if (!llvm::is_contained(sidesOf(job), transposed)) {
    if (data.data || data.rowStride || scales.data || scales.rowStride ||
        scales.kStride || scales.global)
      return undeclared(transposed ? "transposedData or transposedScales"
                                   : "data or scales",
                        "change Quantization::axes");
    if (transposed && arguments.paddedRows)
      return undeclared("paddedRows", "change Quantization::axes");
    return llvm::Error::success();
  }

  int64_t rows = arguments.rows, k = arguments.columns;
  if (transposed) {
    constexpr int anyOperand = 32;
    k = arguments.paddedRows.value_or(llvm::alignTo(rows, anyOperand));
    if (k < rows || k > extentLimit)
      return makeError("paddedRows is {0}, but must be from rows, which is "
                       "{1}, to {2}",
                       k, rows, extentLimit);
    SCALEMM_TRY(checkK("paddedRows", k, job.operand));
    binder.parameters[Parameter::PaddedRows] = k;
    rows = arguments.columns;
  }
  bool optional = transposed && job.squareBlocks && job.axes == Axes::Both;
  if (data.data || data.rowStride || !optional)
    SCALEMM_TRY(binder.bindData(job.operand, {data.data, data.rowStride}, rows,
                                k, /*written=*/true));
  return binder.bindScales(job.operand, scales, rows, k, /*written=*/true);
}

} // namespace

int64_t kMultiple(const Operand &operand) {
  return operand.scaling == Scaling::MX ? scaleBlock(Scaling::MX).k : runLength;
}

Expected<Parameters> parametersOf(const Quantization &job,
                                  const QuantizeArguments &arguments) {
  Binder binder;
  SCALEMM_TRY(binder.bindExtents(arguments.rows, "columns", arguments.columns));
  if (job.axes != Axes::Columns)
    SCALEMM_TRY(checkK("columns", arguments.columns, job.operand));
  SCALEMM_TRY(binder.bind({"source", arguments.source.data, arguments.rows,
                           arguments.columns, byteSize(job.source), vectorBytes,
                           arguments.source.rowStride},
                          Parameter::Plain, Parameter::PlainStride));
  if (arguments.staticScale && !job.staticScale)
    return undeclared("staticScale", "set Quantization::staticScale");
  SCALEMM_TRY(binder.bind({"staticScale", arguments.staticScale,
                           job.staticScale, 1, sizeof(float), sizeof(float)},
                          Parameter::StaticScale));
  for (bool transposed : {false, true}) {
    binder.transposed = transposed;
    SCALEMM_TRY(bindResult(binder, job, arguments));
  }
  return binder.parameters;
}

Expected<Parameters> parametersOf(const Dequantization &job,
                                  const DequantizeArguments &arguments) {
  const auto &[rows, k, data, scales, result] = arguments;
  Binder binder;
  SCALEMM_TRY(binder.bindExtents(rows, "k", k));
  SCALEMM_TRY(checkK("k", k, job.operand));
  SCALEMM_TRY(binder.bindData(job.operand, data, rows, k, /*written=*/false));
  SCALEMM_TRY(
      binder.bindScales(job.operand, scales, rows, k, /*written=*/false));
  SCALEMM_TRY(binder.bind({"result", result.data, rows, k, byteSize(job.output),
                           vectorBytes, result.rowStride, 1, /*written=*/true},
                          Parameter::Plain, Parameter::PlainStride));
  return binder.parameters;
}

Expected<Parameters> parametersOf(Swizzle job,
                                  const SwizzleArguments &arguments) {
  const auto &[rows, columns, plain, swizzled] = arguments;
  Binder binder;
  SCALEMM_TRY(binder.bindExtents(rows, "columns", columns));
  SCALEMM_TRY(binder.bind({"plain", plain.data, rows, columns, 1, 1,
                           plain.rowStride, 1, job.inverse},
                          Parameter::Plain, Parameter::PlainStride));
  SCALEMM_TRY(
      binder.bind({"swizzled", swizzled, 1, swizzledBytes({rows, columns}), 1,
                   vectorBytes, std::nullopt, 1, !job.inverse},
                  Parameter::Scales));
  return binder.parameters;
}

} // namespace scalemm::quant
