#include "compiler/problem/Formats.h"

#include "compiler/problem/Enumerators.h"
#include "compiler/problem/Error.h"
#include "compiler/problem/Function.h"
#include "compiler/problem/Groups.h"
#include "compiler/problem/Kinds.h"
#include "compiler/problem/Legality.h"
#include "compiler/problem/Targets.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/MathExtras.h"

#include <algorithm>

using llvm::ArrayRef;
using llvm::Expected;
using llvm::StringRef;

namespace scalemm {
namespace {

/// A value and its names, separated by spaces. The first is the one we print.
template <typename T>
struct Named {
  T value;
  llvm::StringLiteral names;
};

/// A type that is stored in memory.
template <typename T>
struct Stored : Named<T> {
  llvm::StringLiteral mlirName;
  int bits;
};

struct ElementEntry : Stored<Element> {
  /// PTX ISA, "Instruction descriptor" of tcgen05.
  int mmaCode;
};

constexpr ElementEntry elements[] = {
    {{{Element::E4M3, "e4m3 e4m3fn float8_e4m3fn f8_e4m3 f8e4m3fn"},
      "f8E4M3FN",
      8},
     0},
    {{{Element::E5M2, "e5m2 float8_e5m2 f8_e5m2 f8e5m2"}, "f8E5M2", 8}, 1},
    {{{Element::E2M1, "e2m1 float4_e2m1fn_x2 f4e2m1fn"}, "f4E2M1FN", 4}, 5},
    {{{Element::BF16, "bf16 bfloat16"}, "bf16", 16}, 1},
    {{{Element::F16, "f16 fp16 float16 half"}, "f16", 16}, 0},
    {{{Element::Int4, "int4 uint4 i4"}, "i4", 4}, -1},
    {{{Element::E2M3, "e2m3 fp6_e2m3 f6_e2m3 f6e2m3fn"}, "f6E2M3FN", 6}, 3},
    {{{Element::E3M2, "e3m2 fp6_e3m2 f6_e3m2 f6e3m2fn"}, "f6E3M2FN", 6}, 4}};

/// All that the compiler knows of a scaling.
struct ScalingEntry : Named<Scaling> {
  ScaleBlock block;
};

constexpr ScalingEntry scalings[] = {
    {{Scaling::Tensor, "tensor tensorwise"}, {0, 0, ScaleType::F32}},
    {{Scaling::Row, "row rowwise"}, {1, 0, ScaleType::F32}},
    {{Scaling::Block1x128, "1x128 blockwise1x128"}, {1, 128, ScaleType::F32}},
    {{Scaling::Block128x128, "128x128 blockwise128x128"},
     {128, 128, ScaleType::F32}},
    {{Scaling::MX, "mx 1x32 blockwise1x32"}, {1, 32, ScaleType::E8M0}},
    {{Scaling::NV, "nv 1x16 blockwise1x16"}, {1, 16, ScaleType::E4M3}},
    {{Scaling::None, "none"}, {0, 0, ScaleType::F32}},
    {{Scaling::Block1x32, "1x32"}, {1, 32, ScaleType::F32}},
    {{Scaling::Block1x64, "1x64"}, {1, 64, ScaleType::F32}}};

constexpr Stored<ScaleType> scaleTypes[] = {
    {{ScaleType::F32, "f32"}, "f32", 32},
    {{ScaleType::E8M0, "e8m0"}, "f8E8M0FNU", 8},
    {{ScaleType::E4M3, "e4m3"}, "f8E4M3FN", 8},
    {{ScaleType::BF16, "bf16"}, "bf16", 16},
    {{ScaleType::F16, "f16"}, "f16", 16}};

constexpr Stored<DataType> dataTypes[] = {
    {{DataType::BF16, elements[3].names}, "bf16", 16},
    {{DataType::F16, elements[4].names}, "f16", 16},
    {{DataType::F32, "f32 fp32 float32 float"}, "f32", 32},
    {{DataType::E4M3, elements[0].names}, "f8E4M3FN", 8},
    {{DataType::E5M2, elements[1].names}, "f8E5M2", 8}};

constexpr Named<Activation> activations[] = {
    {Activation::None, "none"},
    {Activation::Relu, "relu"},
    {Activation::Gelu, "gelu"},
    {Activation::GeluTanh, "gelu_tanh gelu-tanh gelu_pytorch_tanh gelu_new"},
    {Activation::Silu, "silu swish"}};

constexpr Named<GateLayout> gateLayouts[] = {
    {GateLayout::None, "none"},
    {GateLayout::Halves, "halves"},
    {GateLayout::Interleaved, "interleaved"}};

constexpr Named<ScaleLayout> layouts[] = {
    {ScaleLayout::Plain, "plain no_swizzle"},
    {ScaleLayout::Swizzled, "swizzled swizzle_32_4_4"}};

constexpr Named<Order> orders[] = {{Order::KMajor, "k-major"},
                                   {Order::MNMajor, "mn-major"}};

constexpr Named<Operand> shorthands[] = {
    {{Element::E4M3, Scaling::MX}, "mxfp8"},
    {{Element::E2M3, Scaling::MX}, "mxfp6"},
    {{Element::E2M1, Scaling::MX}, "mxfp4"},
    {{Element::E2M1, Scaling::NV}, "nvfp4"},
    {{Element::BF16, Scaling::None}, elements[3].names},
    {{Element::F16, Scaling::None}, elements[4].names}};

template <typename Entry, size_t Count, typename T>
StringRef nameOf(const Entry (&table)[Count], T value) {
  for (const Entry &entry : table)
    if (entry.value == value)
      return entry.names.split(' ').first;
  return "invalid";
}

/// Sizes may be asked of a value before `checkEnumerators` has refused it.
template <typename Entry, size_t Count, typename T>
const Entry &entryOf(const Entry (&table)[Count], T value) {
  for (const Entry &entry : table)
    if (entry.value == value)
      return entry;
  return table[0];
}

template <const auto &table>
auto valuesOf() {
  static const auto all =
      llvm::map_to_vector(table, [](const auto &entry) { return entry.value; });
  return ArrayRef(all);
}

template <typename Entry, size_t Count, typename T = decltype(Entry::value)>
Expected<T> lookUp(const Entry (&table)[Count], StringRef text,
                   StringRef what) {
  // PyTorch prints its names qualified: torch.bfloat16, ScalingType.RowWise.
  StringRef name = text.trim();
  for (StringRef prefix : {"torch.", "_", "ScalingType.", "SwizzleType."})
    name.consume_front_insensitive(prefix);
  llvm::SmallVector<StringRef> choices;
  for (const Entry &entry : table) {
    for (StringRef known : llvm::split(entry.names, ' '))
      if (name.equals_insensitive(known))
        return entry.value;
    choices.push_back(entry.names.split(' ').first);
  }
  return makeError("unknown {0} '{1}'; expected one of {2}", what, text,
                   llvm::join(choices, ", "));
}

/// Keeps the first field that holds none of its enumerators.
struct FieldCheck {
  template <typename Entry, size_t Count, typename T>
  void operator()(const Entry (&table)[Count], T value, StringRef field) {
    for (const Entry &entry : table)
      if (entry.value == value)
        return;
    if (!error)
      error = makeError("{0}{1}{2} is {3}, but must be an enumerator, from 0 "
                        "to {4}",
                        owner, owner.empty() ? "" : ".", field,
                        static_cast<int>(value), Count - 1);
  }

  StringRef owner;
  llvm::Error error = llvm::Error::success();
};

} // namespace

llvm::Error checkEnumerators(const Operand &operand, StringRef name) {
  FieldCheck check = {name};
  check(elements, operand.element, "element");
  check(scalings, operand.scaling, "scaling");
  check(layouts, operand.scaleLayout, "scaleLayout");
  check(orders, operand.order, "order");
  check(dataTypes, operand.scaleType, "scaleType");
  return std::move(check.error);
}

llvm::Error checkEnumerators(const Problem &problem, Arch arch) {
  if (llvm::Error error = checkEnumerators(problem.a, "a"))
    return error;
  if (llvm::Error error = checkEnumerators(problem.b, "b"))
    return error;
  if (llvm::Error error = checkEnumerators(
          problem.quantizedOutput.value_or(Operand()), "quantizedOutput"))
    return error;
  FieldCheck check;
  check(groupLayouts, problem.grouping, "grouping");
  check(gateLayouts, problem.gate.layout, "gate.layout");
  check(targets, arch, "arch");
  check(dataTypes, problem.output, "output");
  check(dataTypes, problem.bias.value_or(DataType::F32), "bias");
  check(dataTypes, problem.c.value_or(DataType::F32), "c");
  check(activations, problem.activation, "activation");
  return std::move(check.error);
}

ScaleBlock scaleBlock(Scaling scaling) {
  return entryOf(scalings, scaling).block;
}

ScaleBlock scaleBlock(const Operand &operand) {
  ScaleBlock block = scaleBlock(operand.scaling);
  if (block.type == ScaleType::F32 && byteSize(operand.scaleType) == 2)
    block.type =
        operand.scaleType == DataType::BF16 ? ScaleType::BF16 : ScaleType::F16;
  return block;
}

ArrayRef<Arch> allArchs() { return valuesOf<targets>(); }
ArrayRef<Element> allElements() { return valuesOf<elements>(); }
ArrayRef<Scaling> allScalings() { return valuesOf<scalings>(); }
ArrayRef<DataType> allDataTypes() { return valuesOf<dataTypes>(); }

std::string listArchs() {
  auto names =
      llvm::map_to_vector(allArchs(), [](Arch arch) { return toString(arch); });
  StringRef last = names.pop_back_val();
  return llvm::join(names, ", ") + " or " + last.str();
}

bool hasNarrowScales(const Operand &operand) {
  return scaleBlock(operand.scaling).type != ScaleType::F32;
}

int elementBits(Element element) { return entryOf(elements, element).bits; }
int outputBits(const Problem &problem) {
  return problem.quantizedOutput ? elementBits(problem.quantizedOutput->element)
                                 : 8 * byteSize(problem.output);
}
int mmaCodeOf(Element element) { return entryOf(elements, element).mmaCode; }
bool isFp8(DataType type) { return byteSize(type) == 1; }
int byteSize(DataType type) { return entryOf(dataTypes, type).bits / 8; }
int byteSize(ScaleType type) { return entryOf(scaleTypes, type).bits / 8; }

StringRef mlirNameOf(Element element) {
  return entryOf(elements, element).mlirName;
}
StringRef mlirNameOf(DataType type) {
  return entryOf(dataTypes, type).mlirName;
}
StringRef mlirNameOf(ScaleType type) {
  return entryOf(scaleTypes, type).mlirName;
}

ScaleShape scaleShape(Scaling scaling, int64_t rows, int64_t k) {
  if (scaling == Scaling::None)
    return {0, 0};
  ScaleBlock block = scaleBlock(scaling);
  return {block.rows ? llvm::divideCeilSigned(rows, block.rows) : 1,
          block.k ? llvm::divideCeilSigned(k, block.k) : 1};
}

int64_t swizzledBytes(ScaleShape shape) {
  return llvm::divideCeilSigned(shape.rows, chunk::rows) *
         llvm::divideCeilSigned(shape.columns, chunk::scales) * chunk::bytes;
}

int64_t swizzledOffset(ScaleShape shape, int64_t row, int64_t column) {
  int64_t chunksAlongK = llvm::divideCeilSigned(shape.columns, chunk::scales);
  int64_t index = row / chunk::rows * chunksAlongK + column / chunk::scales;
  return index * chunk::bytes + chunk::rowOffset(row % chunk::rows) +
         column % chunk::scales;
}

StringRef toString(Arch arch) { return nameOf(targets, arch); }
StringRef toString(Element element) { return nameOf(elements, element); }
StringRef toString(Scaling scaling) { return nameOf(scalings, scaling); }
StringRef toString(ScaleType type) { return nameOf(scaleTypes, type); }
StringRef toString(DataType type) { return nameOf(dataTypes, type); }
StringRef toString(Activation activation) {
  return nameOf(activations, activation);
}

StringRef toString(Grouping grouping) { return nameOf(groupLayouts, grouping); }
StringRef toString(GateLayout layout) { return nameOf(gateLayouts, layout); }

std::string toString(const Operand &operand) {
  if (isWide(operand) && operand.scaling == Scaling::None)
    return toString(operand.element).str();
  return (toString(operand.element) + ":" + toString(operand.scaling)).str();
}

StringRef shorthandOf(const Operand &kind) {
  for (const Named<Operand> &entry : shorthands)
    if (entry.value == kind)
      return entry.names.split(' ').first;
  return "";
}

std::string inFull(const Operand &operand) {
  return toString(operand) +
         (operand.scaleLayout == ScaleLayout::Swizzled ? "+swizzled" : "") +
         (operand.globalScale ? "+global" : "") +
         (operand.globalPerRow ? "+per-row" : "") +
         (operand.order == Order::MNMajor ? "+mn-major" : "") +
         (operand.scaleType != DataType::F32
              ? "+" + toString(operand.scaleType).str() + "-scales"
              : "") +
         (operand.zeroPoints ? "+zeros" : "");
}

std::string toString(const Problem &problem) {
  KRange range = rangeOfK(problem);
  std::string k = std::to_string(range.least);
  if (range.varies())
    k += ".." + std::to_string(range.most);
  std::string text =
      llvm::formatv("a={0} b={1} n={2} k={3} out={4}", inFull(problem.a),
                    inFull(problem.b), problem.n, k,
                    problem.quantizedOutput ? inFull(*problem.quantizedOutput)
                                            : toString(problem.output).str());
  if (problem.grouping != Grouping::None)
    text += llvm::formatv(" groups={0}:{1}", problem.groups,
                          toString(problem.grouping));
  if (problem.bias)
    text += (" bias=" + toString(*problem.bias)).str();
  if (problem.c)
    text += (" c=" + toString(*problem.c)).str();
  if (problem.deviceAlpha)
    text += " device-alpha";
  if (problem.fastAccum)
    text += " fast-accum";
  if (problem.activation != Activation::None)
    text += (" " + toString(problem.activation)).str();
  // Nine digits tell all f32 apart.
  if (const Gate &gate = problem.gate; isGated(problem))
    text += llvm::formatv(
        " gate={0}:{1}", toString(gate.layout),
        llvm::format("%.9g,%.9g,%.9g", gate.limit, gate.slope, gate.offset));
  if (problem.function)
    text += " function=" + problem.function->digest;
  if (problem.resultScale)
    text += " result-scale";
  return text;
}

Expected<Arch> parseArch(StringRef text) {
  return lookUp(targets, text, "architecture");
}

Expected<DataType> parseDataType(StringRef text) {
  return lookUp(dataTypes, text, "data type");
}

Expected<Activation> parseActivation(StringRef text) {
  return lookUp(activations, text, "activation");
}

Expected<Grouping> parseGrouping(StringRef text) {
  return lookUp(groupLayouts, text, "grouping");
}

Expected<GateLayout> parseGateLayout(StringRef text) {
  return lookUp(gateLayouts, text, "gate layout");
}

Expected<ScaleLayout> parseScaleLayout(StringRef text) {
  return lookUp(layouts, text, "scale layout");
}

Expected<Operand> parseOperand(StringRef text) {
  if (!text.contains(':')) {
    Expected<Operand> operand = lookUp(shorthands, text, "operand");
    if (!operand)
      return makeError("{0}, or ELEMENT:SCALING as in e4m3:1x128",
                       llvm::toString(operand.takeError()));
    return operand;
  }
  auto [elementText, scalingText] = text.split(':');
  Expected<Element> element = lookUp(elements, elementText, "element type");
  if (!element)
    return element.takeError();
  Expected<Scaling> scaling = lookUp(scalings, scalingText, "scaling");
  if (!scaling)
    return scaling.takeError();
  // "1x32" names MX, unless the elements are integers.
  if (*element == Element::Int4 && scalingText.contains("32"))
    return Operand{*element, Scaling::Block1x32};
  return Operand{*element, *scaling};
}

} // namespace scalemm
