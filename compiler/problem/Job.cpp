#include "compiler/problem/Job.h"

#include "compiler/problem/Error.h"
#include "compiler/problem/Groups.h"
#include "compiler/problem/Legality.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringExtras.h"

using llvm::ArrayRef;
using llvm::Error;
using llvm::Expected;
using llvm::StringRef;

namespace scalemm::quant {
namespace {

constexpr StringRef roundingNames[] = {"floor", "ceil", "even", "rceil"};
constexpr StringRef axesNames[] = {"rows", "columns", "both"};
constexpr StringRef prologueNames[] = {"none", "rms_norm", "add_rms_norm",
                                       "gate"};
constexpr StringRef stepNames[] = {"clear",   "measure",   "cast",
                                   "finish",  "cast_rows", "dequantize",
                                   "swizzle", "dispatch",  "combine"};

template <typename Enum>
StringRef nameOf(ArrayRef<StringRef> names, Enum value) {
  auto index = static_cast<size_t>(value);
  return index < names.size() ? names[index] : "invalid";
}

template <typename Enum>
Expected<Enum> lookUp(ArrayRef<StringRef> names, StringRef text,
                      StringRef what) {
  StringRef name = text.trim();
  name.consume_front_insensitive("ScaleCalculationMode.");
  for (auto [index, known] : llvm::enumerate(names))
    if (name.equals_insensitive(known))
      return static_cast<Enum>(index);
  return makeError("unknown {0} '{1}'; expected one of {2}", what, text,
                   llvm::join(names, ", "));
}

Error checkWideType(DataType type, StringRef role) {
  if (!llvm::is_contained({DataType::BF16, DataType::F16, DataType::F32}, type))
    return makeError("the {0} type is {1}, but must be bf16, f16 or f32", role,
                     toString(type));
  return Error::success();
}

/// Whether only a kernel that sees whole rows can do it.
bool needsWholeRows(const Quantization &job) {
  return job.prologue != Prologue::None || job.operand.globalPerRow;
}

bool spansRows(const Quantization &job) {
  return job.squareBlocks || scaleBlock(job.operand.scaling).rows > 1 ||
         (hasTensorScale(job.operand) && !job.staticScale);
}

Error checkWholeRows(const Quantization &job) {
  if (job.prologue < Prologue::None || job.prologue > Prologue::Gate ||
      job.activation < Activation::None || job.activation > Activation::Silu)
    return makeError("the prologue is {0} and the activation is {1}, but each "
                     "must be one of its enumerators",
                     int(job.prologue), int(job.activation));
  if (job.activation != Activation::None && job.prologue != Prologue::Gate)
    return makeError("an activation applies only to a gate, but the prologue "
                     "is {0}; leave it out",
                     toString(job.prologue));
  if (needsWholeRows(job) && (job.axes != Axes::Rows || spansRows(job)))
    return makeError("this makes {0} along {1}, but a prologue or a global "
                     "scale for each row needs the axis of rows, and no "
                     "measured scale that spans several",
                     inFull(job.operand), toString(job.axes));
  return Error::success();
}

Error checkQuantization(const Quantization &job) {
  if (Error error = checkWideType(job.source, "source"))
    return error;
  if (Error error = checkOperand(job.operand))
    return error;
  if (job.axes < Axes::Rows || job.axes > Axes::Both ||
      job.rounding < ScaleRounding::Floor ||
      job.rounding > ScaleRounding::Rceil)
    return makeError("the axes are {0} and the rounding is {1}, but each must "
                     "be one of its enumerators",
                     toString(job.axes), toString(job.rounding));
  bool mx = job.operand.scaling == Scaling::MX;
  bool f32 = !hasNarrowScales(job.operand);
  for (auto [given, applies, option, scope] :
       {std::tuple{job.rounding != ScaleRounding::Floor, mx, "a rounding mode",
                   "mx scales"},
        {job.squareBlocks, mx, "a square block", "mx scales"},
        {job.powerOfTwo, f32 && !job.staticScale, "rounding to a power of two",
         "f32 scales that are not static"},
        {job.staticScale, hasTensorScale(job.operand), "a static scale",
         "tensor scaling and to nv with a global scale"}})
    if (given && !applies)
      return makeError("{0} applies only to {1}, but the operand is {2}; leave "
                       "it out",
                       option, scope, toString(job.operand));
  return checkWholeRows(job);
}

Error checkSlots(DataType type, int64_t topK, std::optional<DataType> weights) {
  if (byteSize(type) != 2)
    return makeError("the tokens are {0}, but must be bf16 or f16",
                     toString(type));
  if (topK < 1 || topK > mostSlots)
    return makeError("a token has {0} experts, but must have from 1 to {1}",
                     topK, mostSlots);
  return checkWideType(weights.value_or(DataType::F32), "router weights'");
}

Error checkDispatch(const Dispatch &job) {
  const Quantization &cast = job.cast;
  if (Error error = checkSlots(cast.source, job.topK, job.weights))
    return error;
  if (job.experts < 1 || job.experts > mostGroups)
    return makeError("there are {0} experts, but there must be from 1 to {1}",
                     job.experts, mostGroups);
  if (isWide(cast.operand))
    return toString(cast.operand) == toString(cast.source) && !cast.staticScale
               ? Error::success()
               : makeError("the tokens are {0} and the inputs {1}, but 16-bit "
                           "inputs must keep the tokens' type, with no scale",
                           toString(cast.source), toString(cast.operand));
  if (spansRows(cast) || cast.operand.scaleLayout != ScaleLayout::Plain)
    return makeError("the inputs are {0}, but an expert layer needs plain "
                     "scales, and measures none that spans tokens; give a "
                     "static scale, or use a format with each row's own",
                     inFull(cast.operand));
  return checkQuantization(cast);
}

std::string describeSlots(int64_t topK, std::optional<DataType> weights) {
  return llvm::formatv("top-{0}, weights {1}", topK,
                       weights ? toString(*weights) : "none");
}

} // namespace

llvm::SmallVector<Step, 4> stepsOf(const Job &job) {
  if (std::holds_alternative<Dequantization>(job))
    return {Step::Dequantize};
  if (std::holds_alternative<Dispatch>(job))
    return {Step::Dispatch};
  if (std::holds_alternative<Combine>(job))
    return {Step::Combine};
  const auto *quantization = std::get_if<Quantization>(&job);
  if (!quantization)
    return {Step::Swizzle};
  bool byRow = quantization->operand.scaling == Scaling::Row;
  if ((byRow && quantization->axes == Axes::Rows) ||
      needsWholeRows(*quantization))
    return {Step::CastRows};
  if (byRow ||
      (hasTensorScale(quantization->operand) && !quantization->staticScale))
    return {Step::Clear, Step::Measure, Step::Cast, Step::Finish};
  return {Step::Cast};
}

llvm::SmallVector<bool, 2> sidesOf(const Quantization &quantization) {
  if (quantization.axes == Axes::Both)
    return {false, true};
  return {quantization.axes == Axes::Columns};
}

bool hasTensorScale(const Operand &operand) {
  return operand.scaling == Scaling::Tensor ||
         (operand.globalScale && !operand.globalPerRow);
}

Error checkOperand(const Operand &operand) {
  if (!llvm::is_contained(operandKinds(),
                          Operand{operand.element, operand.scaling})) {
    auto kinds = llvm::map_to_vector(
        operandKinds(), [](const Operand &kind) { return toString(kind); });
    return makeError(
        "the operand is {0}, which no quantiser on a device takes; "
        "expected one of {1}",
        toString(operand), llvm::join(kinds, ", "));
  }
  if (operand.order != Order::KMajor)
    return makeError("the operand is MN-major, but the quantisers work on "
                     "K-major data; describe it as it is stored");
  if (operand.scaleLayout != ScaleLayout::Plain && !hasNarrowScales(operand))
    return makeError("the swizzled layout applies only to mx and nv scales, "
                     "but the operand is {0}; use the plain one",
                     toString(operand));
  if (operand.globalScale && operand.scaling != Scaling::NV)
    return makeError("a global scale applies only to nv scales, but the "
                     "operand is {0}; leave it out",
                     toString(operand));
  return checkOptions(operand, "the operand");
}

Error checkJob(const Job &job) {
  if (const auto *quantization = std::get_if<Quantization>(&job))
    return checkQuantization(*quantization);
  if (const auto *dispatch = std::get_if<Dispatch>(&job))
    return checkDispatch(*dispatch);
  if (const auto *combine = std::get_if<Combine>(&job))
    return checkSlots(combine->type, combine->topK, combine->weights);
  const auto *dequantization = std::get_if<Dequantization>(&job);
  if (!dequantization)
    return Error::success();
  if (Error error = checkWideType(dequantization->output, "result"))
    return error;
  return checkOperand(dequantization->operand);
}

StringRef toString(ScaleRounding rounding) {
  return nameOf(roundingNames, rounding);
}
StringRef toString(Axes axes) { return nameOf(axesNames, axes); }
StringRef toString(Prologue prologue) {
  return nameOf(prologueNames, prologue);
}
StringRef toString(Step step) { return nameOf(stepNames, step); }

std::string toString(const Job &job) {
  if (const auto *swizzle = std::get_if<Swizzle>(&job))
    return swizzle->inverse ? "unswizzle" : "swizzle";
  if (const auto *inverse = std::get_if<Dequantization>(&job))
    return llvm::formatv("dequantize {0} to {1}", inFull(inverse->operand),
                         toString(inverse->output));
  if (const auto *dispatch = std::get_if<Dispatch>(&job))
    return llvm::formatv("dispatch to {0} experts by i{1}, {2}: {3}",
                         dispatch->experts, dispatch->wideIds ? 64 : 32,
                         describeSlots(dispatch->topK, dispatch->weights),
                         toString(dispatch->cast));
  if (const auto *combine = std::get_if<Combine>(&job))
    return llvm::formatv("combine {0}, {1}", toString(combine->type),
                         describeSlots(combine->topK, combine->weights));
  const auto &cast = std::get<Quantization>(job);
  std::string text =
      llvm::formatv("quantize {0} to {1} along {2}", toString(cast.source),
                    inFull(cast.operand), toString(cast.axes));
  if (cast.operand.scaling == Scaling::MX)
    text += (" " + toString(cast.rounding)).str();
  for (auto [set, name] : {std::pair{cast.squareBlocks, " 32x32"},
                           {cast.powerOfTwo, " power-of-two"},
                           {cast.staticScale, " static"}})
    if (set)
      text += name;
  if (cast.prologue != Prologue::None)
    text += llvm::formatv(" after {0} {1}", toString(cast.prologue),
                          toString(cast.activation));
  return text;
}

Expected<ScaleRounding> parseRounding(StringRef text) {
  return lookUp<ScaleRounding>(roundingNames, text, "rounding");
}

Expected<Prologue> parsePrologue(StringRef text) {
  return lookUp<Prologue>(prologueNames, text, "prologue");
}

Expected<Axes> parseAxes(StringRef text) {
  return lookUp<Axes>(axesNames, text, "axes");
}

} // namespace scalemm::quant
