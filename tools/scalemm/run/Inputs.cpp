#include "tools/scalemm/run/Inputs.h"

#include "compiler/problem/Features.h"
#include "compiler/problem/Groups.h"
#include "compiler/problem/Kinds.h"
#include "compiler/problem/Legality.h"
#include "compiler/schedule/Layer.h"
#include "runtime/formats/Scheme.h"
#include "runtime/support/Text.h"
#include "runtime/support/Try.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Endian.h"

using llvm::Expected;
using llvm::StringRef;

namespace scalemm::cli {

static llvm::Error mismatch(Argument argument, const StoredTensor &tensor,
                            const llvm::Twine &need) {
  return makeError("{0} is {1}, but {2}", toString(argument), tensor.describe(),
                   need.str());
}

const StoredTensor *Inputs::find(Argument argument) const {
  auto found = tensors.find(toString(argument));
  return found == tensors.end() ? nullptr : &found->second;
}

Expected<const StoredTensor *> Inputs::require(Argument argument) const {
  if (const StoredTensor *tensor = find(argument))
    return tensor;
  std::string names;
  llvm::raw_string_ostream out(names);
  llvm::ListSeparator comma;
  for (const auto &entry : tensors) {
    if (names.size() > 200) {
      out << ", ...";
      break;
    }
    out << comma << printable(StringRef(entry.first).take_front(100));
  }
  return makeError("there is no tensor {0}; a, {1}b and b_scale are needed, "
                   "and the file has [{2}]",
                   toString(argument), isWide(problem.a) ? "" : "a_scale, ",
                   names);
}

int64_t Inputs::depthOf(Argument argument) const {
  return isStacked(problem, argument) ? problem.groups : 1;
}

bool Inputs::fits(Argument argument, const StoredTensor &tensor, int64_t rows,
                  int64_t columns) const {
  if (depthOf(argument) == 1)
    return tensor.hasShape(rows, columns);
  if (tensor.shape.empty() || tensor.shape[0] != problem.groups)
    return false;
  StoredTensor matrix = tensor;
  matrix.shape[0] = 1;
  return matrix.hasShape(rows, columns);
}

std::string Inputs::shapeText(Argument argument, int64_t rows,
                              int64_t columns) const {
  return llvm::formatv(
      "[{0}{1}, {2}]",
      isStacked(problem, argument) ? std::to_string(problem.groups) + ", " : "",
      rows, columns);
}

/// The first grouping that suits the tensors, unless the options name one.
llvm::Error Inputs::readGrouping() {
  SCALEMM_ASSIGN(const StoredTensor *a, require(Argument::A));
  SCALEMM_ASSIGN(const StoredTensor *b, require(Argument::B));
  const StoredTensor *offsets = find(Argument::Offsets);
  bool stacksA = a->shape.size() == 3, stacksB = b->shape.size() == 3;
  const auto *layout =
      llvm::find_if(groupLayouts, [&](const GroupLayout &each) {
        return (!groupingIsNamed || each.value == problem.grouping) &&
               each.stacksA == stacksA && each.stacksB == stacksB &&
               (each.bounds != Bounds::None) == bool(offsets);
      });
  if (layout == std::end(groupLayouts)) {
    const GroupLayout &named = layoutOf(problem.grouping);
    std::string need = "one stack beside a matrix needs offsets, I32 [G], with "
                       "each group's end";
    if (groupingIsNamed)
      need = llvm::formatv("--grouping {0} needs a [{1}M, K], b [{2}N, K] and "
                           "{3}offsets",
                           toString(named.value), named.stacksA ? "G, " : "",
                           named.stacksB ? "G, " : "",
                           named.bounds == Bounds::None ? "no " : "");
    return makeError("a is {0}, b is {1} and there are {2}offsets, but {3}",
                     a->describe(), b->describe(), offsets ? "" : "no ", need);
  }
  if (offsets && (offsets->dtype != "I32" || offsets->shape.size() != 1))
    return mismatch(Argument::Offsets, *offsets, "must be an I32 vector");
  if (stacksA && stacksB && a->shape[0] != b->shape[0])
    return makeError(
        "a is {0} and b is {1}, but they must have the same number "
        "of groups",
        a->describe(), b->describe());
  const StoredTensor *counted = stacksB ? b : stacksA ? a : offsets;
  int64_t groups = counted ? counted->shape[0] : 0;
  if (problem.groups && problem.groups != groups)
    return makeError("--groups is {0}, but the tensors have {1}; leave it out",
                     problem.groups, groups);
  problem.grouping = layout->value;
  problem.groups = groups;
  return checkFeatures(problem);
}

/// A kernel is safe with any offsets, but its result would be a surprise.
llvm::Error Inputs::readOffsets() {
  const StoredTensor *tensor = find(Argument::Offsets);
  if (!tensor)
    return llvm::Error::success();
  Cut cut = cutOf(problem);
  Bounds bounds = layoutOf(problem.grouping).bounds;
  int64_t count = bounds == Bounds::Ids ? m : problem.groups;
  if (tensor->count() != count)
    return mismatch(Argument::Offsets, *tensor,
                    llvm::formatv("must have a value for each of the {0} {1}",
                                  count,
                                  bounds == Bounds::Ids ? "rows" : "groups"));
  auto [axis, extent] = cut == Cut::K   ? std::pair("K", problem.k)
                        : cut == Cut::N ? std::pair("N", problem.n)
                                        : std::pair("M", m);
  int64_t multiple = cut == Cut::K ? groupKMultiple(problem) : 1;
  std::vector<bool> seen(problem.groups);
  int32_t previous = bounds == Bounds::Ids ? -1 : 0;
  for (int64_t i = 0; i < count; ++i) {
    auto value = static_cast<int32_t>(
        llvm::support::endian::read32le(tensor->bytes.data() + 4 * i));
    auto refuse = [&](const llvm::Twine &need) {
      return makeError("offsets[{0}] is {1}, but {2}", i, value, need.str());
    };
    if (bounds == Bounds::Ids) {
      if (value < -1 || value >= problem.groups)
        return refuse(
            llvm::formatv("must be a group from 0 to {0}, or -1 for none",
                          problem.groups - 1));
      if (value >= 0 && value != previous && seen[value])
        return refuse("that group has ended; its rows must be neighbours");
      if (value >= 0)
        seen[value] = true;
    } else if (value < 0 || value > extent) {
      return refuse(llvm::formatv("must be from 0 to {0} = {1}", axis, extent));
    } else if (bounds == Bounds::Ends && value < previous) {
      return refuse(llvm::formatv("the one before is {0}; give each group's "
                                  "end, which never decreases",
                                  previous));
    } else if (value % multiple) {
      return refuse(llvm::formatv("with these operands a group's K must be a "
                                  "multiple of {0}; pad it with zeros",
                                  multiple));
    }
    previous = value;
  }
  bytes[Argument::Offsets] = tensor->bytes;
  return llvm::Error::success();
}

llvm::Error Inputs::readElements(Argument argument, const Operand &operand,
                                 int64_t &rows, int64_t &k) {
  SCALEMM_ASSIGN(const StoredTensor *tensor, require(argument));
  Element element = operand.element;
  bool fp4 = element == Element::E2M1;
  PackedUnit unit(std::min(elementBits(element), 8));
  std::string width = unit.describeWidth();
  bool transposed = operand.order == Order::MNMajor;
  bool stacked = isStacked(problem, argument);
  auto shape = llvm::ArrayRef(tensor->shape).drop_front(stacked);
  std::string advice =
      !tensor->floatType() || isWide(operand) || stacked ? ""
      : argument == Argument::A
          ? "; remove a_scale to have it quantised here"
          : "; make them with `scalemm quantize --include b --to " +
                toString(operand) + "`";
  if (fp4 && transposed && tensor->dtype != "U8")
    return mismatch(argument, *tensor,
                    "MN-major e2m1 elements need U8 [K/2, rows]" + advice);
  std::string dtype = fp4 ? "F4" : dtypeOf(element);
  if ((isWide(operand) || dtype == "U8") &&
      (shape.size() != 2 || tensor->dtype != dtype || shape[1] % unit.bytes))
    return mismatch(argument, *tensor,
                    llvm::formatv("{0} elements need {1} [rows, {2}]{3}",
                                  toString(element), dtype, width, advice));
  if (shape.size() != 2 || (tensor->dtype != dtype && tensor->dtype != "U8"))
    return mismatch(argument, *tensor,
                    llvm::formatv("{0} elements need {1} [rows, K] or U8 "
                                  "[rows, {2}]{3}",
                                  toString(element), dtype, width, advice));
  rows = shape[transposed];
  k = shape[!transposed];
  if (tensor->dtype == "U8" &&
      llvm::MulOverflow<int64_t>(k / unit.bytes, unit.elements, k))
    return mismatch(argument, *tensor, "no K is that large");
  bytes[argument] = tensor->bytes;
  return llvm::Error::success();
}

llvm::Error Inputs::readF32(Argument argument, const StoredTensor &tensor) {
  if (!tensor.floatType())
    return mismatch(argument, tensor, "must be F32, BF16 or F16");
  bytes[argument] = widened[argument] = tensor.widened();
  return llvm::Error::success();
}

llvm::Error Inputs::readScales(Argument argument, Operand &operand,
                               int64_t rows) {
  if (isWide(operand))
    return find(argument) ? makeError("there is a tensor {0}, but {1} takes no "
                                      "scales; remove it",
                                      toString(argument), toString(operand))
                          : llvm::Error::success();
  SCALEMM_ASSIGN(const StoredTensor *tensor, require(argument));
  ScaleShape shape = scaleShape(operand.scaling, rows, problem.k);
  ScaleType type = scaleBlock(operand.scaling).type;
  std::string owner = llvm::formatv("{0} scales of a {1} x {2} operand",
                                    toString(operand.scaling), rows, problem.k);
  bool plainFits = fits(argument, *tensor, shape.rows, shape.columns);
  auto swizzledSize = llvm::SaturatingMultiply<uint64_t>(depthOf(argument),
                                                         swizzledBytes(shape));
  bool swizzledFits =
      type != ScaleType::F32 && std::cmp_equal(tensor->count(), swizzledSize);
  if (operand.scaleLayout == ScaleLayout::Swizzled && !swizzledFits)
    return mismatch(
        argument, *tensor,
        llvm::formatv("swizzled {0} take {1} bytes{2}", owner, swizzledSize,
                      plainFits ? "; try --scale-layout plain" : ""));
  if (operand.scaleLayout == ScaleLayout::Plain && !plainFits)
    return mismatch(
        argument, *tensor,
        llvm::formatv("{0} are {1}{2}", owner,
                      shapeText(argument, shape.rows, shape.columns),
                      swizzledFits ? "; try --scale-layout swizzled" : ""));
  if (isInteger(operand) && tensor->floatType()) {
    operand.scaleType = *tensor->floatType();
    bytes[argument] = tensor->bytes;
    return llvm::Error::success();
  }
  if (type == ScaleType::F32)
    return readF32(argument, *tensor);

  std::string dtype = dtypeOf(type);
  if (tensor->dtype != dtype && tensor->dtype != "U8")
    return mismatch(argument, *tensor,
                    llvm::formatv("{0} are {1} or U8", owner, dtype));
  bytes[argument] = tensor->bytes;
  return llvm::Error::success();
}

llvm::Error Inputs::readZeroPoints() {
  const StoredTensor *tensor = find(Argument::BZero);
  if (!tensor || !isInteger(problem.b))
    return llvm::Error::success();
  ScaleShape shape = scaleShape(problem.b.scaling, problem.n, problem.k);
  if (tensor->dtype != "U8" ||
      !fits(Argument::BZero, *tensor, shape.rows, shape.columns))
    return mismatch(Argument::BZero, *tensor,
                    "must be U8 " +
                        shapeText(Argument::BZero, shape.rows, shape.columns));
  problem.b.zeroPoints = true;
  bytes[Argument::BZero] = tensor->bytes;
  return quant::checkZeroPoints(tensor->bytes);
}

llvm::Error Inputs::readGlobalScale(Argument argument, Operand &operand,
                                    int64_t rows) {
  const StoredTensor *tensor = find(argument);
  if (!tensor)
    return llvm::Error::success();
  operand.globalScale = true;
  operand.globalPerRow = !fits(argument, *tensor, 1, 1);
  if (operand.globalPerRow && !fits(argument, *tensor, rows, 1))
    return mismatch(
        argument, *tensor,
        llvm::formatv("must be one value, or one for each row of {0}{1}",
                      argument == Argument::AGlobalScale ? "a" : "b",
                      isStacked(problem, argument)
                          ? ", for each group: " + shapeText(argument, 1, 1) +
                                " or " + shapeText(argument, rows, 1)
                          : ""));
  return readF32(argument, *tensor);
}

llvm::Error Inputs::readScalar(Argument argument, bool &present) {
  const StoredTensor *tensor = find(argument);
  if (!tensor)
    return llvm::Error::success();
  if (tensor->count() != 1)
    return mismatch(argument, *tensor, "must be one value");
  present = true;
  return readF32(argument, *tensor);
}

llvm::Error Inputs::readAddend(Argument argument, int64_t rows,
                               std::optional<DataType> &type) {
  const StoredTensor *tensor = find(argument);
  if (!tensor)
    return llvm::Error::success();
  type = tensor->floatType();
  if (!type || !fits(argument, *tensor, rows, problem.n))
    return mismatch(argument, *tensor,
                    "must be BF16, F16 or F32 " +
                        shapeText(argument, rows, problem.n));
  bytes[argument] = tensor->bytes;
  return llvm::Error::success();
}

llvm::Error Inputs::read(bool hasBeta) {
  SCALEMM_TRY(readGrouping());
  int64_t k = 0;
  SCALEMM_TRY(readElements(Argument::A, problem.a, m, k));
  SCALEMM_TRY(readElements(Argument::B, problem.b, problem.n, problem.k));
  if (k != problem.k)
    return makeError("a is {0} x {1} and b is {2} x {3}, but they must be "
                     "[M, K] and [N, K]",
                     m, k, problem.n, problem.k);
  if (std::max({m, problem.n, k}) >= extentLimit)
    return makeError("M, N and K are {0}, {1} and {2}, but must be below {3}",
                     m, problem.n, k, extentLimit);
  SCALEMM_TRY(readScales(Argument::AScale, problem.a, m));
  SCALEMM_TRY(readScales(Argument::BScale, problem.b, problem.n));
  SCALEMM_TRY(readZeroPoints());
  SCALEMM_TRY(readOffsets());
  SCALEMM_TRY(readGlobalScale(Argument::AGlobalScale, problem.a, m));
  SCALEMM_TRY(readGlobalScale(Argument::BGlobalScale, problem.b, problem.n));
  if (problem.quantizedOutput)
    SCALEMM_TRY(readScalar(Argument::DGlobalScale,
                           problem.quantizedOutput->globalScale));
  else if (find(Argument::DGlobalScale))
    return makeError(
        "there is a tensor d_global_scale, but d is not quantised; "
        "give --quantize-output nvfp4, or remove it");
  SCALEMM_TRY(readScalar(Argument::ResultScale, problem.resultScale));
  SCALEMM_TRY(readAddend(Argument::Bias, 1, problem.bias));
  SCALEMM_TRY(readAddend(Argument::C, m, problem.c));
  if (problem.c && !hasBeta)
    return makeError("there is a tensor c but no --beta; give --beta 1 to add "
                     "it, or --beta 0 to leave it out");
  if (hasBeta && !problem.c)
    return makeError("--beta is given, but there is no tensor c to multiply");
  problem.expectedM = roundedM(problem, m);
  return llvm::Error::success();
}

} // namespace scalemm::cli
