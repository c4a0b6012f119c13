#include "runtime/layer/Forward.h"

#include "compiler/problem/Formats.h"
#include "runtime/api/Contexts.h"
#include "runtime/formats/Layout.h"
#include "runtime/formats/Recipes.h"
#include "runtime/layer/Steps.h"

namespace scalemm {
namespace layer {

constexpr const char *product = "input (A) * weight^T (B) = output (D)";

static void checkParameters(const Layer &layer) {
  if (!layer.isOnDevice())
    fail("a part of the layer is in host memory; upload it first");
  checkFloatType(layer.biasType, "biasType");
  size_t biasBytes = layer.weight.rows() * byteSize(layer.biasType);
  if (layer.bias.size() && layer.bias.size() != biasBytes)
    fail("the bias has {0} bytes, but {1} values of {2} take {3}",
         layer.bias.size(), layer.weight.rows(), toString(layer.biasType),
         biasBytes);
  if (layer.inputScale.size() && layer.inputScale.size() != sizeof(float))
    fail("the input scale has {0} bytes, but must be one f32",
         layer.inputScale.size());
  if (!layer.inputOrder.empty())
    fail("the layer's columns are in act-order, which Linear does not apply; "
         "gather each input's columns by inputOrder, and clear that");
}

static Quantization quantizationOf(const Layer &layer,
                                   const LinearOptions &options) {
  bool isStatic = layer.inputScale.size() != 0;
  Operand usual = quant::usualInput(layer.weight.operand(), isStatic);
  // The caller may have calibrated a layer whose checkpoint measures its input.
  if (layer.input &&
      !errorToBool(quant::inputCast(*layer.input, isStatic).takeError()))
    usual = *layer.input;
  std::optional<Operand> asItIs = quant::asOperand(options.input);
  if (isWide(usual))
    usual = asItIs && !options.rounding
                ? *asItIs
                : quant::usualInput(layer.weight.operand(), isStatic);
  Operand operand =
      options.quantizeTo.value_or(quant::forLayer(usual, isStatic));
  if (isWide(operand) && operand != asItIs)
    fail("the input is {0}, but the product is to take it as {1}; give it that "
         "type, or set quantizeTo",
         toString(options.input), toString(operand));
  if (operand.order != Order::KMajor)
    fail("quantizeTo is MN-major, but an input is quantised K-major");
  if (isStatic && (toString(operand) != toString(usual) ||
                   operand.globalScale != usual.globalScale))
    fail("the layer's static input scale is for {0}{1}, which quantizeTo is "
         "not; leave one of them out",
         toString(usual), usual.globalScale ? " with a global scale" : "");
  Quantization quantization = orThrow(quant::inputCast(operand, isStatic));
  quantization.source = options.input;
  if (options.rounding && operand.scaling != Scaling::MX)
    fail("rounding applies only to mx scales, but the input becomes {0}; leave "
         "it out",
         toString(operand));
  quantization.rounding = options.rounding.value_or(quantization.rounding);
  return quantization;
}

Forward::Forward(const Layer &layer, const LinearOptions &options,
                 bool powerOfTwo)
    : layer(layer), quantization(quantizationOf(layer, options)),
      alpha(options.alpha), problem{.a = quantization.operand,
                                    .b = layer.weight.operand(),
                                    .n = layer.weight.rows(),
                                    .k = layer.weight.k(),
                                    .output = options.output,
                                    .deviceAlpha = alpha != nullptr,
                                    .fastAccum = options.fastAccum,
                                    .activation = options.activation,
                                    .function = options.function} {
  checkFloatType(options.input, "the input's type");
  checkFloatType(options.output, "the output's type");
  checkParameters(layer);
  quantization.powerOfTwo = powerOfTwo;
  if (layer.bias.size())
    problem.bias = layer.biasType;
  if (alpha) {
    if (problem.b.scaling != Scaling::NV || problem.b.globalScale ||
        !quantization.staticScale || problem.a.scaling != Scaling::NV)
      fail("alpha stands for both global scales, so it needs an nv weight "
           "without one, and a static input scale; leave it out to have it "
           "formed from the layer's scales");
    problem.a.globalScale = false;
  }
  checkOnGpu(problem, product);
  Arch arch = orThrow(currentArch());
  ownQuantization = quantization;
  ownQuantization.operand = quant::suitedTo(arch, quantization.operand);
  ownProblem = problem;
  ownProblem.a = quant::suitedTo(arch, problem.a);
}

size_t Forward::bytesWith(int64_t m, size_t productBytes) const {
  Scratch counter;
  if (!isWide(problem.a))
    counter.take(ownQuantization.operand, m, problem.k);
  counter.takeForGemm(productBytes);
  return counter.taken();
}

size_t Forward::workspaceBytes(int64_t m) const {
  return bytesWith(m, std::max(scalemm::workspaceBytes(problem, m),
                               scalemm::workspaceBytes(ownProblem, m)));
}

Placed Forward::quantizeInput(const ForwardArguments &arguments,
                              Scratch &scratch, Stream stream) const {
  int64_t m = arguments.m;
  Placed input = scratch.take(ownQuantization.operand, m, problem.k);
  inStep("quantising the input", [&] {
    quantize(ownQuantization,
             {.rows = m,
              .columns = problem.k,
              .source = arguments.input,
              .data = {input.data},
              .scales = input.scales,
              .staticScale = quantization.staticScale
                                 ? static_cast<float *>(layer.inputScale.data())
                                 : nullptr},
             stream);
  });
  return input;
}

void Forward::run(const ForwardArguments &arguments, Stream stream) const {
  int64_t m = arguments.m;
  if (m == 0)
    return;
  Scales inputScales = arguments.inputScales;
  bool quantizes = !isWide(problem.a) && !inputScales.data;
  const Problem &chosen = quantizes ? ownProblem : problem;
  size_t productBytes = scalemm::workspaceBytes(chosen, m);
  // Otherwise the product is the only step, and checks the input itself.
  Scratch scratch(
      arguments.workspace,
      quantizes ? bytesWith(m, productBytes) : productBytes, layer,
      {quantizes ? locateInput("input", arguments.input, m, problem.k,
                               quantization.source)
                 : Span(),
       locateOutput("output", arguments.output, m, problem.n, problem.output)},
      stream);
  Matrix<const void *> input = arguments.input;
  if (quantizes) {
    Placed quantized = quantizeInput(arguments, scratch, stream);
    input = {quantized.data};
    inputScales = quantized.scales;
  }
  if (alpha)
    inputScales.global = nullptr;
  Scales scales = placeOf(layer.weight).scales;
  scales.zeroPoints = {layer.weight.zeroPoints().data()};
  inStep(product, [&] {
    gemm(chosen,
         {.m = m,
          .a = input,
          .aScales = inputScales,
          .b = {layer.weight.data().data()},
          .bScales = scales,
          .d = arguments.output,
          .bias = problem.bias ? layer.bias.data() : nullptr,
          .deviceAlpha = alpha,
          .workspace = scratch.takeForGemm(productBytes)},
         stream);
  });
}

} // namespace layer

struct Linear::Impl : layer::Forward {
  using Forward::Forward;
};

Linear::Linear(const Layer &layer, const LinearOptions &options)
    : impl(std::make_shared<Impl>(layer, options, /*powerOfTwo=*/false)) {}

size_t Linear::workspaceBytes(int64_t m) const {
  return impl->workspaceBytes(m);
}

const Quantization &Linear::quantization() const { return impl->quantization; }

void Linear::forward(const ForwardArguments &arguments, Stream stream) const {
  impl->run(arguments, stream);
}

} // namespace scalemm
