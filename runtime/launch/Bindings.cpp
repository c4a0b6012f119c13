#include "runtime/launch/Bindings.h"

#include "compiler/problem/Formats.h"
#include "compiler/problem/Groups.h"
#include "compiler/problem/Inputs.h"
#include "compiler/problem/Legality.h"
#include "runtime/support/Try.h"

using llvm::StringRef;

namespace scalemm {
namespace {

class Binder {
public:
  Binder(const Problem &problem, const Arguments &arguments, Bindings &bindings)
      : problem(problem), arguments(arguments), bindings(bindings) {}

  llvm::Error bindAll();

private:
  llvm::Error bind(Argument argument, TensorView view,
                   std::optional<int64_t> groupStride = std::nullopt);
  llvm::Error bindElements(Argument argument, const Operand &operand,
                           const Matrix<const void *> &matrix, int64_t rows);
  llvm::Error bindScales(Argument argument, const Operand &operand,
                         const Scales &scales, int64_t rows);
  llvm::Error bindInput(const EpilogueInput &input, const void *data);
  llvm::Error bindZeroPoints();
  llvm::Error bindC();
  llvm::Error bindOffsets();
  llvm::Error bindOutput();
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

llvm::Error Binder::bind(Argument argument, TensorView view,
                         std::optional<int64_t> groupStride) {
  if (isStacked(problem, argument)) {
    view.groups = problem.groups;
    view.groupStride = groupStride;
  } else if (groupStride) {
    return makeError("{0} has a group stride, but is no stack in the grouping "
                     "'{1}'; leave it out",
                     view.name, toString(problem.grouping));
  }
  // Nothing is read for an empty D.
  if (arguments.m == 0 || problem.n == 0)
    return llvm::Error::success();
  return locate(view, bindings[argument]);
}

llvm::Error Binder::bindElements(Argument argument, const Operand &operand,
                                 const Matrix<const void *> &matrix,
                                 int64_t rows) {
  int unit = isWide(operand) ? 2 : 1;
  int64_t columns = problem.k * elementBits(operand.element) / (8 * unit);
  if (operand.order == Order::MNMajor)
    std::swap(rows, columns);
  return bind(argument,
              {toString(argument), matrix.data, rows, columns, unit,
               tensorMapAlignment, matrix.rowStride,
               /*columnStride=*/1, /*distinct=*/true},
              matrix.groupStride);
}

/// Kernels read rows of whole words as words.
static void alignForWords(TensorView &view) {
  if (view.columns * view.unit % 4 == 0)
    view.alignment = 4;
}

llvm::Error Binder::bindZeroPoints() {
  const Matrix<const void *> &zeros = arguments.bScales.zeroPoints;
  if (arguments.aScales.zeroPoints.data)
    return makeError("A was given zero points, but only an int4 B has them");
  if (!problem.b.zeroPoints)
    return zeros.data ? undeclared(Argument::BZero, "b.zeroPoints")
                      : llvm::Error::success();
  ScaleShape shape = scaleShape(problem.b.scaling, problem.n, problem.k);
  TensorView view = {toString(Argument::BZero),
                     zeros.data,
                     shape.rows,
                     problem.k ? shape.columns : 0,
                     /*unit=*/1,
                     /*alignment=*/1,
                     zeros.rowStride};
  alignForWords(view);
  return bind(Argument::BZero, view, zeros.groupStride);
}

llvm::Error Binder::bindScales(Argument argument, const Operand &operand,
                               const Scales &scales, int64_t rows) {
  if (isWide(operand) && (scales.data || scales.rowStride || scales.kStride))
    return makeError("{0} was given, but {1} takes no scales; leave it out",
                     toString(argument), toString(operand));
  SCALEMM_ASSIGN(TensorView view, scaleView(toString(argument), operand, scales,
                                            rows, problem.k));
  if (problem.k == 0)
    return llvm::Error::success();
  if ((hasNarrowScales(operand) || isInteger(operand)) &&
      operand.scaleLayout == ScaleLayout::Plain) {
    if (view.columnStride != 1)
      return makeError("{0} has a K stride of {1}, but plain {2} scales need "
                       "1; make them row-major",
                       view.name, view.columnStride,
                       isInteger(operand) ? "int4" : toString(operand.scaling));
    alignForWords(view);
  }
  return bind(argument, view, scales.groupStride);
}

llvm::Error Binder::bindInput(const EpilogueInput &input, const void *data) {
  std::optional<DataType> type = input.typeIn(problem);
  if (!type)
    return data ? undeclared(input.argument, input.field)
                : llvm::Error::success();
  // With no K, an operand's scales are not read.
  int64_t rows = input.use != EpilogueInput::Use::Scale || problem.k > 0;
  int64_t counts[] = {1, arguments.m, problem.n};
  int unit = byteSize(*type);
  return bind(input.argument,
              {toString(input.argument), data, 1,
               rows * counts[int(input.sharingIn(problem))], unit, unit});
}

llvm::Error Binder::bindC() {
  if (!problem.c) {
    if (arguments.c.data || arguments.c.rowStride || arguments.c.groupStride)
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
  return bind(Argument::C,
              {toString(Argument::C), arguments.c.data, arguments.m, problem.n,
               unit, unit, arguments.c.rowStride, /*columnStride=*/1,
               /*distinct=*/true},
              arguments.c.groupStride);
}

llvm::Error Binder::bindOffsets() {
  Bounds bounds = layoutOf(problem.grouping).bounds;
  if (bounds == Bounds::None)
    return arguments.offsets
               ? makeError("offsets were given, but the grouping '{0}' has "
                           "none; set Problem::grouping, or leave them out",
                           toString(problem.grouping))
               : llvm::Error::success();
  return bind(Argument::Offsets,
              {toString(Argument::Offsets), arguments.offsets, 1,
               bounds == Bounds::Ids ? arguments.m : problem.groups,
               sizeof(int32_t), sizeof(int32_t)});
}

llvm::Error Binder::bindOutput() {
  const ScaleBuffer &scales = arguments.dScales;
  int64_t columns = outputColumns(problem);
  if (problem.quantizedOutput) {
    SCALEMM_ASSIGN(TensorView view, scaleView(toString(Argument::DScale),
                                              *problem.quantizedOutput, scales,
                                              arguments.m, columns));
    view.distinct = true;
    SCALEMM_TRY(bind(Argument::DScale, view));
    columns = columns * outputBits(problem) / 8;
  } else if (scales.data || scales.rowStride || scales.kStride) {
    return undeclared(Argument::DScale, "quantizedOutput");
  }
  DataType type = problem.quantizedOutput ? DataType::E4M3 : problem.output;
  return bind(Argument::D,
              outputView(toString(Argument::D), arguments.d, arguments.m,
                         columns, type),
              arguments.d.groupStride);
}

llvm::Error Binder::checkOverlap() {
  const Span &c = bindings[Argument::C];
  const Span &d = bindings[Argument::D];
  const Span &scales = bindings[Argument::DScale];
  for (const Span &other : bindings.spans) {
    if (other.bytes && &other != &c && &other != &d)
      SCALEMM_TRY(checkApart(d, other));
    if (scales.bytes && &other != &scales)
      SCALEMM_TRY(checkApart(scales, other));
  }
  if (overlaps(d, c) &&
      (c.address != d.address || c.rowStride != d.rowStride ||
       c.groupStride != d.groupStride || problem.c != problem.output))
    return makeError("d overlaps c; to accumulate in place they need the same "
                     "address, type and strides, but d is {0} at {1:x} with "
                     "rows {2} bytes apart, and c is {3} at {4:x} with {5}",
                     toString(problem.output), d.address, d.rowStride,
                     toString(*problem.c), c.address, c.rowStride);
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
  SCALEMM_TRY(bindZeroPoints());
  // In the order of the table.
  const void *inputs[] = {arguments.aScales.global, arguments.bScales.global,
                          arguments.deviceAlpha,    arguments.bias,
                          arguments.resultScale,    arguments.dScales.global};
  static_assert(std::size(inputs) == std::size(epilogueInputs));
  for (auto [input, data] : llvm::zip(epilogueInputs, inputs))
    SCALEMM_TRY(bindInput(input, data));
  SCALEMM_TRY(bindC());
  SCALEMM_TRY(bindOffsets());
  SCALEMM_TRY(bindOutput());
  bindings.alpha = arguments.alpha;
  bindings.beta = arguments.beta;
  return checkOverlap();
}

llvm::Error bindArguments(const Problem &problem, const Arguments &arguments,
                          Bindings &bindings) {
  return Binder(problem, arguments, bindings).bindAll();
}

llvm::Error bindWorkspace(const Workspace &workspace, int64_t needed,
                          Bindings &bindings) {
  Span span;
  SCALEMM_TRY(locateWorkspace(workspace, needed, span));
  if (span.bytes)
    for (const Span &other : bindings.spans)
      SCALEMM_TRY(checkApart(span, other));
  bindings[Argument::Workspace] = span;
  return llvm::Error::success();
}

void skipRows(const Problem &problem, int64_t rows, Bindings &bindings) {
  for (Argument argument : {Argument::A, Argument::C, Argument::D})
    bindings[argument].address += rows * bindings[argument].rowStride;
  if (problem.a.globalPerRow)
    bindings[Argument::AGlobalScale].address += rows * sizeof(float);
  auto skipScales = [&](const Operand &operand, Span &scales) {
    int64_t together = operand.scaleLayout == ScaleLayout::Swizzled
                           ? chunk::rows
                           : scaleBlock(operand.scaling).rows;
    scales.address += together ? rows / together * scales.rowStride : 0;
  };
  skipScales(problem.a, bindings[Argument::AScale]);
  if (problem.quantizedOutput)
    skipScales(*problem.quantizedOutput, bindings[Argument::DScale]);
}

} // namespace scalemm
