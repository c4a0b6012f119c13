#include "runtime/quantize/Parameters.h"

#include "compiler/problem/Hardware.h"
#include "compiler/problem/Legality.h"
#include "runtime/support/Try.h"
#include "llvm/Support/MathExtras.h"

#include <numeric>

using llvm::StringRef;
using scalemm::hardware::vectorBytes;

namespace scalemm::quant {
namespace {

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
  explicit Binder(Bindings &bindings) : bindings(bindings) {}

  /// The two extents are those of the plain side.
  llvm::Error bindExtents(int64_t rows, StringRef name, int64_t columns) {
    bindings.sizes = {rows, columns};
    bindings.sizes[Size::PaddedM] = rows;
    SCALEMM_TRY(checkExtent("rows", rows));
    return checkExtent(name, columns);
  }

  /// A view whose values must be distinct is a result.
  llvm::Error bind(const TensorView &view, Argument argument,
                   bool tensorScale = false);
  llvm::Error bindData(const Operand &operand, Matrix<const void *> data,
                       int64_t rows, int64_t k, bool written);
  llvm::Error bindScales(const Operand &operand, const Scales &scales,
                         int64_t rows, int64_t k, bool written);

  Bindings &bindings;
  /// Which operand the calls above describe.
  bool transposed = false;

private:
  struct Use {
    Span span;
    bool written;
    bool tensorScale;
  };

  llvm::SmallVector<Use, 8> uses;
};

llvm::Error Binder::bind(const TensorView &view, Argument argument,
                         bool tensorScale) {
  Span span;
  SCALEMM_TRY(locate(view, span));
  if (!span.bytes)
    return llvm::Error::success();
  for (const Use &use : uses) {
    // The operands and the caller may all share one tensor scale.
    if (tensorScale && use.tensorScale)
      continue;
    if (view.distinct)
      SCALEMM_TRY(checkApart(span, use.span));
    else if (use.written)
      SCALEMM_TRY(checkApart(use.span, span));
  }
  uses.push_back({span, view.distinct, tensorScale});
  // Kernels form the addresses of rows past the end, which must stay aligned.
  if (view.rows == 1)
    span.rowStride = 0;
  bindings[argument] = span;
  return llvm::Error::success();
}

llvm::Error Binder::bindData(const Operand &operand, Matrix<const void *> data,
                             int64_t rows, int64_t k, bool written) {
  int bits = elementBits(operand.element);
  return bind({operandNames[transposed].data, data.data, rows, k * bits / 8, 1,
               std::gcd(runLength * bits / 8, vectorBytes), data.rowStride, 1,
               written},
              transposed ? Argument::B : Argument::A);
}

llvm::Error Binder::bindScales(const Operand &operand, const Scales &scales,
                               int64_t rows, int64_t k, bool written) {
  const OperandNames &names = operandNames[transposed];
  if (scales.global && !operand.globalScale)
    return undeclared(names.global, "set Operand::globalScale");
  SCALEMM_TRY(bind({names.global, scales.global, operand.globalScale,
                    operand.globalPerRow ? rows : 1, sizeof(float),
                    sizeof(float), std::nullopt, 1, written},
                   transposed ? Argument::BGlobalScale : Argument::AGlobalScale,
                   /*tensorScale=*/!operand.globalPerRow));

  SCALEMM_ASSIGN(TensorView view,
                 scaleView(names.scales, operand, scales, rows, k));
  view.distinct = written;
  return bind(view, transposed ? Argument::BScale : Argument::AScale,
              operand.scaling == Scaling::Tensor);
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
    binder.bindings.sizes[Size::PaddedM] = k;
    rows = arguments.columns;
  }
  bool optional = transposed && job.squareBlocks && job.axes == Axes::Both;
  if (data.data || data.rowStride || !optional)
    SCALEMM_TRY(binder.bindData(job.operand, {data.data, data.rowStride}, rows,
                                k, /*written=*/true));
  return binder.bindScales(job.operand, scales, rows, k, /*written=*/true);
}

llvm::Error bindPrologue(Binder &binder, const Quantization &job,
                         const QuantizeArguments &arguments) {
  constexpr StringRef remedy = "change Quantization::prologue";
  auto bind = [&](Argument argument, StringRef name, Matrix<const void *> given,
                  int64_t rows, bool used) {
    if (!used)
      return given.data || given.rowStride ? undeclared(name, remedy)
                                           : llvm::Error::success();
    return binder.bind({name, given.data, rows, arguments.columns,
                        byteSize(job.source), vectorBytes, given.rowStride, 1,
                        /*written=*/argument == Argument::D},
                       argument);
  };
  bool norm = normalizes(job.prologue), second = readsSecond(job.prologue);
  if (arguments.epsilon != 0 && !norm)
    return undeclared("epsilon", remedy);
  if (!(arguments.epsilon >= 0))
    return makeError("epsilon is {0}, but must be 0 or more",
                     arguments.epsilon);
  binder.bindings.epsilon = arguments.epsilon;
  SCALEMM_TRY(bind(Argument::Second, "second", arguments.second, arguments.rows,
                   second));
  SCALEMM_TRY(bind(Argument::Weight, "weight", {arguments.weight}, 1, norm));
  return bind(Argument::D, "sum", {arguments.sum.data, arguments.sum.rowStride},
              arguments.rows, norm && second);
}

} // namespace

int64_t kMultiple(const Operand &operand) {
  return operand.scaling == Scaling::MX ? scaleBlock(Scaling::MX).k : runLength;
}

llvm::Error bindArguments(const Quantization &job,
                          const QuantizeArguments &arguments,
                          Bindings &bindings) {
  Binder binder(bindings);
  SCALEMM_TRY(binder.bindExtents(arguments.rows, "columns", arguments.columns));
  if (job.axes != Axes::Columns)
    SCALEMM_TRY(checkK("columns", arguments.columns, job.operand));
  SCALEMM_TRY(binder.bind({"source", arguments.source.data, arguments.rows,
                           arguments.columns, byteSize(job.source), vectorBytes,
                           arguments.source.rowStride},
                          Argument::Source));
  if (arguments.staticScale && !job.staticScale)
    return undeclared("staticScale", "set Quantization::staticScale");
  SCALEMM_TRY(binder.bind({"staticScale", arguments.staticScale,
                           job.staticScale, 1, sizeof(float), sizeof(float)},
                          Argument::StaticScale,
                          /*tensorScale=*/true));
  SCALEMM_TRY(bindPrologue(binder, job, arguments));
  for (bool transposed : {false, true}) {
    binder.transposed = transposed;
    SCALEMM_TRY(bindResult(binder, job, arguments));
  }
  return llvm::Error::success();
}

llvm::Error bindArguments(const Dequantization &job,
                          const DequantizeArguments &arguments,
                          Bindings &bindings) {
  const auto &[rows, k, data, scales, result] = arguments;
  Binder binder(bindings);
  SCALEMM_TRY(binder.bindExtents(rows, "k", k));
  SCALEMM_TRY(checkK("k", k, job.operand));
  SCALEMM_TRY(binder.bindData(job.operand, data, rows, k, /*written=*/false));
  SCALEMM_TRY(
      binder.bindScales(job.operand, scales, rows, k, /*written=*/false));
  SCALEMM_TRY(binder.bind({"result", result.data, rows, k, byteSize(job.output),
                           vectorBytes, result.rowStride, 1, /*written=*/true},
                          Argument::D));
  return llvm::Error::success();
}

llvm::Error bindArguments(Swizzle job, const SwizzleArguments &arguments,
                          Bindings &bindings) {
  const auto &[rows, columns, plain, swizzled] = arguments;
  Binder binder(bindings);
  SCALEMM_TRY(binder.bindExtents(rows, "columns", columns));
  SCALEMM_TRY(binder.bind({"plain", plain.data, rows, columns, 1, 1,
                           plain.rowStride, 1, job.inverse},
                          Argument::Source));
  SCALEMM_TRY(
      binder.bind({"swizzled", swizzled, 1, swizzledBytes({rows, columns}), 1,
                   vectorBytes, std::nullopt, 1, !job.inverse},
                  Argument::AScale));
  return llvm::Error::success();
}

} // namespace scalemm::quant
