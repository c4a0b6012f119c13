// The layers, through libscalemm.so, against float64 products.

#include "scalemm/Linear.h"

#include "compiler/problem/Formats.h"
#include "compiler/problem/Targets.h"
#include "runtime/checkpoint/Shards.h"
#include "scalemm/Checkpoint.h"
#include "test/unit/LayerSupport.h"

#include <thread>

namespace scalemm::test {
namespace {

using enum DataType;
using enum Scaling;
constexpr Element e4m3 = Element::E4M3, e2m1 = Element::E2M1;
constexpr Cast nvInput = {.element = e2m1, .scaling = NV, .perRow = true};
constexpr int64_t n = 96, k = 160;

Bytes scalar(float value) {
  Dense one(1, 1);
  one.at(0, 0) = value;
  return one.upload(F32);
}

class LinearTest : public StreamTest {
protected:
  /// Only the stream orders the call with the reading of its result.
  template <typename AnyLinear>
  Dense forward(const AnyLinear &linear, const Dense &x, DataType in = BF16,
                DataType out = BF16, int64_t width = n) {
    Bytes input = x.upload(in);
    Bytes output = poisoned(x.rows * width * byteSize(out));
    linear.forward({x.rows, {input.data()}, {output.data()}}, stream);
    return Dense::read(output.copyTo(MemoryKind::Host, stream), x.rows, width,
                       out);
  }

  Layer layerOf(const Rounded &weight, float inputScale = 0) {
    return {weight.tensor.upload(stream), bias.upload(F32), F32,
            inputScale ? scalar(inputScale) : Bytes()};
  }

  Dense x = Dense::random(37, k, BF16, 1);
  Dense w = Dense::random(n, k, BF16, 2);
  Dense bias = Dense::random(1, n, BF16, 3);
};

TEST_F(LinearTest, AStaticScaleOverridesADeclaredInputThatHasNone) {
  Rounded weight = applyCast(w, {e4m3, Tensor});
  for (Cast cast :
       {Cast{e4m3, Row},
        Cast{.element = e4m3, .scaling = Tensor, .given = 0.007F}}) {
    Layer layer = layerOf(weight, cast.given);
    layer.input = Operand{Element::E4M3, Row};
    EXPECT_TRUE(isProduct(forward(Linear(layer), x), BF16,
                          applyCast(x, cast).real, weight.real, &bias));
  }
}

TEST_F(LinearTest, EachWeightGetsTheInputThatSuitsIt) {
  // The static scales are small enough for some elements to saturate.
  const std::pair<Cast, Cast> cases[] = {
      {{e4m3, Tensor}, {e4m3, Row}},
      {{e4m3, Row}, {e4m3, Row}},
      {{e4m3, Row}, {.element = e4m3, .scaling = Tensor, .given = 0.007F}},
      {{e4m3, Block128x128}, {e4m3, Block1x128}},
      {{e4m3, MX}, {e4m3, MX}},
      {{e2m1, MX}, {e4m3, MX}},
      {{e2m1, NV}, nvInput},
      {{e2m1, NV}, {.element = e2m1, .scaling = NV, .given = 0.0011F}}};
  for (const auto &[weightCast, inputCast] : cases) {
    Rounded weight = applyCast(w, weightCast);
    Dense y = forward(Linear(layerOf(weight, inputCast.given)), x);
    EXPECT_TRUE(
        isProduct(y, BF16, applyCast(x, inputCast).real, weight.real, &bias))
        << toString(weight.tensor.operand()) << " " << inputCast.given;
    EXPECT_FALSE(isProduct(y, BF16, x, weight.real, &bias))
        << "the tolerance hides the input's rounding";
  }
}

TEST_F(LinearTest, TakesOtherTypesAndAnotherQuantisation) {
  Rounded weight = applyCast(w, {e2m1, NV});
  for (auto [in, out, cast] :
       {std::tuple{F16, F32, Cast{e4m3, Row}}, {F32, F16, {e2m1, MX}}}) {
    Dense input = Dense::random(3, k, in, 4);
    Linear linear({weight.tensor.upload(stream)},
                  {in, out, Operand{cast.element, cast.scaling}});
    EXPECT_TRUE(isProduct(forward(linear, input, in, out), out,
                          applyCast(input, cast).real, weight.real));
  }
}

TEST_F(LinearTest, TakesMxfp6AsWeightsAndAsInputs) {
  Rounded weight =
      applyCast(Dense::random(n, 192, BF16, 4), {Element::E2M3, MX});
  Dense input = Dense::random(5, 192, BF16, 5);
  EXPECT_TRUE(isProduct(forward(Linear(layerOf(weight)), input), BF16,
                        applyCast(input, {e4m3, MX}).real, weight.real, &bias));
  Linear narrow(layerOf(weight), {.quantizeTo = Operand{Element::E3M2, MX}});
  EXPECT_TRUE(isProduct(forward(narrow, input), BF16,
                        applyCast(input, {Element::E3M2, MX}).real, weight.real,
                        &bias));
  EXPECT_REFUSED(Linear(layerOf(applyCast(w, {Element::E2M3, MX}))),
                 "K is 160, but must be a multiple of 64");
}

TEST_F(LinearTest, FusesAnActivationAndAFunction) {
  Layer layer = layerOf(applyCast(w, {e2m1, NV}));
  LinearOptions fused = {.activation = Activation::Relu};
  fused.function =
      defineFunction(Language::Mlir, "smm.function @f { ^bb0(%x: f32): "
                                     "%y = arith.negf %x : f32 smm.yield %y }");
  Dense plain = forward(Linear(layer), x), y = forward(Linear(layer, fused), x);
  for (int64_t row = 0; row < x.rows; ++row)
    for (int64_t column = 0; column < n; ++column)
      ASSERT_EQ(y.at(row, column), -std::max<double>(plain.at(row, column), 0));
}

TEST_F(LinearTest, TensorRtLlmsAlphaStandsForBothGlobalScales) {
  const float gx = 2688 / 6.5F, gw = 2688 / 7.25F;
  Rounded weight =
      applyCast(w, {.element = e2m1, .scaling = NV, .given = 1 / gw});
  Layer layer = layerOf(weight, 1 / gx);
  Bytes alpha = scalar(1 / (gx * gw));
  LinearOptions options = {.alpha = static_cast<float *>(alpha.data())};
  EXPECT_REFUSED(Linear(layer, options), "an nv weight without one");
  layer.weight = {{e2m1, NV}, n, k, layer.weight.data(), layer.weight.scales()};
  Dense input =
      applyCast(x, {.element = e2m1, .scaling = NV, .given = 1 / gx}).real;
  EXPECT_TRUE(isProduct(forward(Linear(layer, options), x), BF16, input,
                        weight.real, &bias));
}

TEST_F(LinearTest, SeesEachWeightThatIsCopiedIntoItsSlot) {
  Layer slot = layerOf(applyCast(w, {e4m3, Row}));
  Linear linear(slot);
  Rounded next = applyCast(Dense::random(n, k, BF16, 5), {e4m3, Row});
  slot.weight.copyFrom(next.tensor.pin(), stream);
  EXPECT_TRUE(isProduct(forward(linear, x), BF16,
                        applyCast(x, {e4m3, Row}).real, next.real, &bias));
}

TEST_F(LinearTest, ScalesAreSwizzledWhereTheTensorCoreAppliesThem) {
  ScaleLayout suited = capabilitiesOf(gpu->info().arch).blockScales
                           ? ScaleLayout::Swizzled
                           : ScaleLayout::Plain;
  Rounded first = applyCast(w, {e4m3, MX});
  Rounded next = applyCast(Dense::random(n, k, BF16, 4), {e4m3, MX});
  EXPECT_EQ(Layer{first.tensor}.pin().weight.operand().scaleLayout, suited);
  Layer slot = Layer{first.tensor}.upload(stream);
  EXPECT_EQ(slot.weight.operand().scaleLayout, suited);
  Linear linear(slot, {.quantizeTo = Operand{e4m3, MX}});
  Rounded input = applyCast(x, {e4m3, MX});
  EXPECT_TRUE(isProduct(forward(linear, x), BF16, input.real, first.real));

  // Plain scales still load into it, come back from it, and serve as an
  // input's.
  slot.copyFrom({next.tensor}, stream);
  first.tensor.copyFrom(slot.weight, stream);
  auto text = [](const Bytes &bytes) {
    return std::string(static_cast<char *>(bytes.data()), bytes.size());
  };
  EXPECT_EQ(text(first.tensor.scales()), text(next.tensor.scales()));
  QuantizedTensor given = input.tensor.upload(stream);
  Bytes y = poisoned(2 * x.rows * n);
  linear.forward({.m = x.rows,
                  .input = {given.data().data()},
                  .output = {y.data()},
                  .inputScales = {given.scales().data()}},
                 stream);
  EXPECT_TRUE(isProduct(
      Dense::read(y.copyTo(MemoryKind::Host, stream), x.rows, n, BF16), BF16,
      input.real, next.real));
}

TEST_F(LinearTest, StaysWithinTheCallersWorkspaceAndIsCaptured) {
  Rounded weight = applyCast(w, {e2m1, NV});
  Linear linear(layerOf(weight));
  size_t size = linear.workspaceBytes(x.rows);
  for (bool supplied : {true, false}) {
    Bytes memory = poisoned(size + 256), input = poisoned(2 * x.rows * k),
          output = poisoned(2 * x.rows * n);
    ForwardArguments arguments = {x.rows, {input.data()}, {output.data()}};
    if (supplied)
      arguments.workspace = {memory.data(), size};
    auto replay = capture([&] { linear.forward(arguments, stream); });
    for (int seed : {6, 7}) {
      Dense fresh = Dense::random(x.rows, k, BF16, seed);
      input.copyFrom(fresh.upload(BF16));
      replay();
      EXPECT_TRUE(isProduct(Dense::read(output, x.rows, n, BF16), BF16,
                            applyCast(fresh, nvInput).real, weight.real,
                            &bias));
    }
    Bytes host = memory.copyTo(MemoryKind::Host);
    std::string_view after(static_cast<char *>(host.data()), host.size());
    EXPECT_EQ(after.find_first_not_of('\xFF') < size, supplied);
    EXPECT_EQ(after.find_first_not_of('\xFF', size), after.npos);
  }
}

TEST_F(LinearTest, StreamsShareALayerButNoWorkspace) {
  Rounded weight = applyCast(w, {e4m3, Row});
  Linear linear(layerOf(weight));
  finish();
  auto serve = [&](int seed) {
    Dense own = Dense::random(8, k, BF16, seed);
    constexpr int64_t calls = 6;
    Bytes input = own.upload(BF16), output = poisoned(2 * calls * 8 * n);
    CUstream queue = nullptr;
    ok(cuda->cuStreamCreate(&queue, CU_STREAM_NON_BLOCKING));
    for (int64_t call = 0; call < calls; ++call)
      linear.forward({8,
                      {input.data()},
                      {static_cast<uint16_t *>(output.data()) + call * 8 * n}},
                     queue);
    Dense y =
        Dense::read(output.copyTo(MemoryKind::Host, queue), calls * 8, n, BF16);
    Dense once = applyCast(own, {e4m3, Row}).real, all(calls * 8, k);
    for (size_t i = 0; i < all.values.size(); ++i)
      all.values[i] = once.values[i % once.values.size()];
    EXPECT_TRUE(isProduct(y, BF16, all, weight.real, &bias));
    ok(cuda->cuStreamDestroy(queue));
  };
  std::jthread one(serve, 8), two(serve, 9), three(serve, 10);
}

TEST_F(LinearTest, RefusesWhatItWouldHaveToIgnore) {
  Rounded weight = applyCast(w, {e4m3, Row});
  Layer layer = layerOf(weight);
  EXPECT_REFUSED(Linear({weight.tensor}), "upload it first");
  EXPECT_REFUSED(Linear({layer.weight, layer.bias, BF16}), "96 values of bf16");
  EXPECT_REFUSED(Linear(layer, {.input = DataType::E4M3}), "FP8 type");
  EXPECT_REFUSED(Linear(layer, {.rounding = ScaleRounding::Even}),
                 "only to mx");
  EXPECT_REFUSED(Linear(layerOf(weight, 1), {.quantizeTo = Operand{e4m3, Row}}),
                 "static input scale is for e4m3:tensor");
  Linear linear(layer);
  Bytes memory = poisoned(1 << 16), input = x.upload(BF16);
  auto *start = static_cast<char *>(memory.data());
  auto call = [&](int64_t m, Workspace workspace) {
    linear.forward({m, {input.data()}, {start + 4096}, workspace});
  };
  EXPECT_REFUSED(call(-1, {}), "m is -1");
  EXPECT_REFUSED(call(8, {start, linear.workspaceBytes(8) - 1}), "needs 1536");
  EXPECT_REFUSED(call(8, {start + 16, 4096}), "aligned to 256");
  EXPECT_REFUSED(call(8, {start + 3072, 4096}), "overlaps output");
  EXPECT_REFUSED(call(8, {input.data(), 4096}), "overlaps input");
  EXPECT_REFUSED(call(8, {layer.weight.data().data(), 4096}),
                 "overlaps the layer");
  EXPECT_REFUSED(linear.forward({8, {input.data()}}), "output is null");
  EXPECT_REFUSED(Bytes(8, MemoryKind{7}), "kind is 7");
  EXPECT_NO_THROW(linear.forward({}));
}

TEST_F(LinearTest, RunsEachFamilyOfCheckpoint) {
  const char *folder = std::getenv("SCALEMM_TEST_CHECKPOINT");
  if (!folder)
    GTEST_SKIP() << "SCALEMM_TEST_CHECKPOINT must name the folder that "
                    "test/cli/checkpoint_reference.py wrote";
  auto expected =
      must(checkpoint::Shards::open(folder + std::string("/expected")));
  const StoredTensor &stored = *expected.find("x");
  Bytes bytes(stored.bytes.size(), MemoryKind::Host);
  llvm::copy(stored.bytes, static_cast<char *>(bytes.data()));
  Dense input = Dense::read(bytes, stored.shape[0], stored.shape[1], BF16);

  Checkpoint model(folder);
  ASSERT_EQ(model.layers().size(), expected.tensors.size() - 1);
  for (const LayerInfo &info : model.layers()) {
    Layer layer = model.load(info.name, info.experts ? std::optional<int64_t>(1)
                                                     : std::nullopt);
    Linear linear(layer.pin().upload(stream), {.output = F32});
    Dense y = forward(linear, input, BF16, F32, info.n), product = y;
    llvm::StringRef values = expected.find(info.name)->bytes;
    ASSERT_EQ(values.size(), y.values.size() * sizeof(double));
    std::memcpy(product.values.data(), values.data(), values.size());
    double tolerance = std::ranges::max(product.values) / 512;
    for (size_t i = 0; i < y.values.size(); ++i)
      ASSERT_NEAR(y.values[i], product.values[i], tolerance) << info.name;
  }
  EXPECT_REFUSED(model.load("norm"), "no such quantised layer");
  EXPECT_REFUSED(Checkpoint(folder + std::string("/none")), "No such file");
}

struct Scheme {
  const char *name;
  TrainingRecipe recipe;
  Cast input, weight, gradient;
};

class TrainingTest : public LinearTest,
                     public testing::WithParamInterface<Scheme> {
protected:
  TrainingLinear make() {
    TrainingLinear linear(
        {.recipe = scheme.recipe, .n = n, .k = k, .bias = bias.upload(BF16)});
    linear.setWeight({w.upload(BF16).data()}, stream);
    return linear;
  }

  testing::AssertionResult isInputGradient(const Bytes &found) {
    finish();
    return isProduct(Dense::read(found, x.rows, k, BF16), BF16,
                     applyCast(dy, scheme.gradient).real,
                     applyCast(w.transposed(), scheme.weight).real);
  }

  /// The reference's blocks may be partial, which zeros would not change.
  testing::AssertionResult isWeightGradient(const Bytes &found, DataType type,
                                            const Dense *before = nullptr) {
    auto cast = [](const Dense &source, const Cast &how) {
      Dense padded((source.rows + 31) / 32 * 32, source.columns);
      std::ranges::copy(source.values, padded.values.begin());
      return applyCast(padded.transposed(), how).real;
    };
    finish();
    return isProduct(Dense::read(found, n, k, type), type,
                     cast(dy, scheme.gradient), cast(x, scheme.input), before);
  }

  const Scheme &scheme = GetParam();
  Dense dy = Dense::random(x.rows, n, BF16, 11);
};

TEST_P(TrainingTest, GivesTheOutputAndBothGradients) {
  x = Dense::random(141, k, BF16, 12);
  dy = Dense::random(141, n, BF16, 13);
  TrainingLinear linear = make();
  EXPECT_TRUE(isProduct(forward(linear, x), BF16,
                        applyCast(x, scheme.input).real,
                        applyCast(w, scheme.weight).real, &bias));
  Bytes input = x.upload(BF16), gradient = dy.upload(BF16),
        dx = poisoned(2 * x.rows * k), dw = poisoned(2 * n * k),
        memory = poisoned(linear.workspaceBytes(x.rows));
  linear.backward({.m = x.rows,
                   .outputGradient = {gradient.data()},
                   .input = {input.data()},
                   .inputGradient = {dx.data()},
                   .weightGradient = {dw.data()},
                   .workspace = {memory.data(), memory.size()}},
                  stream);
  EXPECT_TRUE(isInputGradient(dx));
  EXPECT_TRUE(isWeightGradient(dw, BF16));
}

TEST_P(TrainingTest, AccumulatesInTheGradientsType) {
  TrainingLinear linear = make();
  Bytes input = x.upload(BF16), gradient = dy.upload(BF16);
  for (DataType type : {F32, BF16}) {
    // In f32, these are too large for a sum in bf16 to pass.
    Dense before = Dense::random(n, k, type, 14);
    for (double &value : before.values)
      value *= type == F32 ? 1024 : 8;
    Bytes dw = before.upload(type);
    linear.backward({.m = x.rows,
                     .outputGradient = {gradient.data()},
                     .input = {input.data()},
                     .weightGradient = {dw.data()},
                     .weightGradientType = type,
                     .accumulate = true},
                    stream);
    EXPECT_TRUE(isWeightGradient(dw, type, &before));
  }
}

TEST_P(TrainingTest, AGraphFollowsTheWeight) {
  TrainingLinear linear = make();
  Bytes weight = poisoned(2 * n * k), gradient = dy.upload(BF16),
        dx = poisoned(2 * x.rows * k);
  auto replay = capture([&] {
    linear.setWeight({weight.data()}, stream);
    linear.backward({.m = x.rows,
                     .outputGradient = {gradient.data()},
                     .inputGradient = {dx.data()}},
                    stream);
  });
  w = Dense::random(n, k, BF16, 15);
  weight.copyFrom(w.upload(BF16));
  replay();
  EXPECT_TRUE(isInputGradient(dx));
}

TEST_P(TrainingTest, NoRowsGiveAGradientOfZeros) {
  Bytes dw = poisoned(2 * n * k);
  make().backward({.weightGradient = {dw.data()}}, stream);
  finish();
  EXPECT_EQ(Dense::read(dw, n, k, BF16).values, Dense(n, k).values);
}

TEST_P(TrainingTest, ARefusedCallWritesNothing) {
  EXPECT_REFUSED(TrainingLinear({TrainingRecipe{7}, n, k}), "recipe is 7");
  EXPECT_REFUSED(TrainingLinear({scheme.recipe, 100, k}), "100 x 160");
  EXPECT_REFUSED(TrainingLinear({scheme.recipe, n, k}).forward({}),
                 "call setWeight");
  TrainingLinear linear = make();
  Bytes input = x.upload(BF16), gradient = dy.upload(BF16), dw = w.upload(BF16);
  BackwardArguments arguments = {x.rows, {gradient.data()}};
  EXPECT_REFUSED(linear.backward(arguments), "both null");
  arguments.inputGradient = {input.data(), k - 8};
  arguments.accumulate = true;
  EXPECT_REFUSED(linear.backward(arguments), "weightGradient is null");
  arguments.weightGradient = {dw.data()};
  EXPECT_REFUSED(linear.backward(arguments), "input is null");
  arguments.input = {input.data()};
  EXPECT_REFUSED(linear.backward(arguments), "inputGradient has a row stride");
  arguments.inputGradient = {input.data()};
  arguments.weightGradient.rowStride = k + 1;
  EXPECT_REFUSED(linear.backward(arguments), "weightGradient has rows");
  arguments.weightGradient = {dw.data()};
  arguments.inputGradient = {dw.data()};
  EXPECT_REFUSED(linear.backward(arguments), "overlaps inputGradient");
  Bytes workspace = poisoned(linear.workspaceBytes(x.rows));
  arguments.workspace = {workspace.data(), workspace.size()};
  arguments.inputGradient = {workspace.data()};
  EXPECT_REFUSED(linear.backward(arguments), "give workspace its own memory");
  EXPECT_EQ(Dense::read(input, x.rows, k, BF16).values, x.values);
  EXPECT_EQ(Dense::read(dw, n, k, BF16).values, w.values);
}

constexpr Cast rowwise = {.element = e4m3, .scaling = Row, .powerOfTwo = true};

INSTANTIATE_TEST_SUITE_P(
    Recipes, TrainingTest,
    testing::Values(Scheme{"Tensorwise",
                           TrainingRecipe::Tensorwise,
                           {e4m3, Tensor},
                           {e4m3, Tensor},
                           {Element::E5M2, Tensor}},
                    Scheme{"Rowwise", TrainingRecipe::Rowwise, rowwise, rowwise,
                           rowwise},
                    Scheme{"Blockwise",
                           TrainingRecipe::Blockwise,
                           {e4m3, Block1x128},
                           {e4m3, Block128x128},
                           {e4m3, Block1x128}},
                    Scheme{"Mxfp8",
                           TrainingRecipe::Mxfp8,
                           {e4m3, MX},
                           {.element = e4m3, .scaling = MX, .square = true},
                           {e4m3, MX}}),
    [](const auto &info) { return info.param.name; });

} // namespace
} // namespace scalemm::test
