// The expert layer, against float64.

#include "scalemm/Experts.h"
#include "compiler/problem/Formats.h"
#include "runtime/harness/Data.h"
#include "test/unit/LayerSupport.h"

#include <cmath>
#include <cstring>

namespace scalemm::test {
namespace {

using enum DataType;
using reference::Format;

constexpr Operand blocks = {Element::E4M3, Scaling::Block128x128};
constexpr Operand rowBlocks = {Element::E4M3, Scaling::Block1x128};
constexpr Operand mxfp8 = {Element::E4M3, Scaling::MX};
constexpr Operand mxfp4 = {Element::E2M1, Scaling::MX};
constexpr Operand nvfp4 = {Element::E2M1, Scaling::NV, ScaleLayout::Plain,
                           true};

template <typename T>
Bytes onDevice(const std::vector<T> &values) {
  Bytes host(values.size() * sizeof(T), MemoryKind::Host);
  std::ranges::copy(values, static_cast<T *>(host.data()));
  return host.copyTo(MemoryKind::Device);
}

void append(std::vector<char> &to, const Bytes &host) {
  const auto *start = static_cast<const char *>(host.data());
  to.insert(to.end(), start, start + host.size());
}

/// One of the layer's two weights, for every expert.
struct Stack {
  /// With `globalPerRow`, each half of a matrix has its own global scale.
  Stack(const Operand &operand, int64_t experts, int64_t rows, int64_t k,
        double biasSize, int seed)
      : realBias(Dense::random(experts, rows, BF16, seed)) {
    std::vector<char> allData, allScales, allGlobal;
    int parts = operand.globalPerRow ? 2 : 1;
    for (int64_t expert = 0; expert < experts; ++expert) {
      Dense &matrix = real.emplace_back(rows, k);
      for (int part = 0; part < parts; ++part) {
        Dense source = Dense::random(rows / parts, k, BF16, ++seed);
        for (double &value : source.values)
          value /= 1 + 7 * part;
        Rounded rounded = applyCast(source, {operand.element, operand.scaling});
        std::ranges::copy(rounded.real.values,
                          &matrix.at(part * source.rows, 0));
        append(allData, rounded.tensor.data());
        append(allScales, rounded.tensor.scales());
        for (int64_t i = 0; i < (operand.globalPerRow ? source.rows : 1); ++i)
          append(allGlobal, rounded.tensor.globalScale());
      }
    }
    for (double &value : realBias.values)
      value *= biasSize;
    data = onDevice(allData);
    scales = onDevice(allScales);
    global = operand.globalScale ? onDevice(allGlobal) : Bytes();
  }

  ExpertWeights weights(std::optional<DataType> biasType) {
    bias = biasType ? realBias.upload(*biasType) : Bytes();
    return {
        {data.data()},
        {.data = scales.data(), .global = static_cast<float *>(global.data())},
        bias.data()};
  }

  std::vector<Dense> real;
  Dense realBias;
  Bytes data, scales, global, bias;
};

class ExpertsTest : public StreamTest {
protected:
  static constexpr int64_t tokens = 11;

  /// Makes the tensors that `layer` describes.
  void prepare() {
    // The biases are about as large as the products.
    gateUp.emplace(layer.gateUp, layer.experts, 2 * layer.intermediate,
                   layer.hidden, 4, 100);
    down.emplace(layer.down, layer.experts, layer.hidden, layer.intermediate,
                 128, 200);
    x = Dense::random(tokens, layer.hidden, layer.type, 1);
    route(1);
  }

  /// Token 1 repeats an expert, and tokens 2 and 4 have ids outside the range.
  /// The last expert is never chosen.
  void route(uint64_t seed) {
    ids.resize(tokens * layer.topK);
    routerWeights = Dense(tokens, layer.topK);
    for (size_t i = 0; i < ids.size(); ++i) {
      uint64_t random = reference::mix(1000 * seed + i);
      ids[i] = random % (layer.experts - 1);
      // With powers of two, it does not matter whether x is weighed before it
      // is rounded.
      routerWeights.values[i] = layer.weighsInput
                                    ? 1.0 / (1 << (random >> 8) % 3)
                                    : (1 + (random >> 8) % 32) / 32.0;
    }
    std::fill_n(&ids[layer.topK], layer.topK, 1);
    std::fill_n(&ids[2 * layer.topK], layer.topK, -1);
    ids[4 * layer.topK] = layer.wideIds ? int64_t{1} << 32 : layer.experts;
  }

  Bytes uploadIds() const {
    return layer.wideIds
               ? onDevice(ids)
               : onDevice(std::vector<int32_t>(ids.begin(), ids.end()));
  }

  ExpertArguments upload() {
    input = x.upload(layer.type);
    output = poisoned(input.size());
    idBytes = uploadIds();
    weightBytes = routerWeights.upload(layer.weightType);
    ExpertArguments arguments = {tokens,
                                 {input.data()},
                                 {output.data()},
                                 idBytes.data(),
                                 weightBytes.data(),
                                 gateUp->weights(layer.gateUpBias),
                                 down->weights(layer.downBias)};
    finish();
    return arguments;
  }

  Dense result() const {
    return Dense::read(output.copyTo(MemoryKind::Host, stream), tokens,
                       layer.hidden, layer.type);
  }
  Dense forward() {
    moe(layer, upload(), stream);
    return result();
  }

  double activate(double value) const {
    return layer.activation == Activation::Gelu
               ? value / 2 * std::erfc(-value / std::sqrt(2))
               : value / (1 + std::exp(-value));
  }

  /// The second product's input, before it is rounded.
  std::vector<double> gated(const Dense &source, int64_t token, int64_t expert,
                            double factor) const {
    auto project = [&](int64_t row) {
      double sum = 0;
      for (int64_t l = 0; l < layer.hidden; ++l)
        sum += source.at(token, l) * gateUp->real[expert].at(row, l);
      return factor * sum +
             (layer.gateUpBias ? gateUp->realBias.at(expert, row) : 0);
    };
    auto [layout, limit, slope, offset] = layer.gate;
    bool halves = layout == GateLayout::Halves;
    std::vector<double> values(layer.intermediate);
    for (int64_t i = 0; i < layer.intermediate; ++i) {
      double g = project(halves ? i : 2 * i);
      double u = project(halves ? i + layer.intermediate : 2 * i + 1);
      values[i] = activate(slope * std::min<double>(g, limit)) / slope *
                  (std::clamp<double>(u, -limit, limit) + offset);
    }
    return values;
  }

  double halfStep(double value) const {
    Format format = layer.type == F16 ? Format{5, 10} : Format{8, 7};
    return std::ldexp(0.5, format.exponentAt(std::fabs(value)) -
                               format.mantissaBits);
  }

  /// The most that rounding, or quantising, moves each of those.
  std::vector<double> roundingOf(const std::vector<double> &values) const {
    std::vector<double> errors;
    for (size_t i = 0; i < values.size(); ++i) {
      errors.push_back(halfStep(values[i]));
      if (!layer.inputs)
        continue;
      size_t block = scaleBlock(*layer.inputs).k ? scaleBlock(*layer.inputs).k
                                                 : values.size();
      double amax = 0;
      for (size_t j = i - i % block;
           j < std::min(i - i % block + block, values.size()); ++j)
        amax = std::max(amax, std::fabs(values[j]));
      // A scale is at most twice what the block needs.
      Format format = number::formatOf(layer.inputs->element);
      double leastNormal = std::ldexp(
          2 * amax / format.decode(format.largestCode()), 1 - format.bias());
      errors.back() += std::ldexp(std::max(std::fabs(values[i]), leastNormal),
                                  -format.mantissaBits - 1);
    }
    return errors;
  }

  /// Each token's error must have a smaller norm than if every rounding, with a
  /// random sign, were as large as it can be.
  testing::AssertionResult isRight(const Dense &found) const {
    Dense source = x;
    if (layer.inputs)
      source = applyCast(x, {.element = layer.inputs->element,
                             .scaling = layer.inputs->scaling,
                             .perRow = layer.inputs->globalPerRow})
                   .real;
    for (int64_t token = 0; token < tokens; ++token) {
      std::vector<double> y(layer.hidden);
      double allowed = 0, error = 0;
      for (int64_t j = 0; j < layer.topK; ++j) {
        int64_t expert = ids[token * layer.topK + j];
        if (expert < 0 || expert >= layer.experts)
          continue;
        double weight = routerWeights.at(token, j);
        double after = layer.weighsInput ? 1 : weight;
        std::vector<double> values =
            gated(source, token, expert, weight / after);
        std::vector<double> rounding = roundingOf(values);
        // An expert that is chosen again makes the same errors again.
        auto *chosen = &ids[token * layer.topK];
        double repeats = std::count(chosen, chosen + layer.topK, expert);
        for (int64_t h = 0; h < layer.hidden; ++h) {
          double sum = layer.downBias ? down->realBias.at(expert, h) : 0;
          double squares = 0;
          for (int64_t i = 0; i < layer.intermediate; ++i) {
            sum += values[i] * down->real[expert].at(h, i);
            squares += std::pow(rounding[i] * down->real[expert].at(h, i), 2);
          }
          y[h] += after * sum;
          allowed +=
              repeats * after * after * (squares + std::pow(halfStep(sum), 2));
        }
      }
      for (int64_t h = 0; h < layer.hidden; ++h) {
        allowed += y[h] ? std::pow(halfStep(y[h]), 2) : 0;
        error += std::pow(found.at(token, h) - y[h], 2);
      }
      if (!(error <= allowed))
        return testing::AssertionFailure()
               << "token " << token << " is off by " << std::sqrt(error)
               << ", but may be by " << std::sqrt(allowed);
    }
    return testing::AssertionSuccess();
  }

  ExpertLayer layer = {.gateUp = blocks,
                       .down = blocks,
                       .inputs = rowBlocks,
                       .experts = 4,
                       .topK = 2,
                       .hidden = 128,
                       .intermediate = 128};
  std::optional<Stack> gateUp, down;
  Dense x = {0, 0}, routerWeights = {0, 0};
  std::vector<int64_t> ids;
  Bytes input, output, idBytes, weightBytes;
};

TEST_F(ExpertsTest, TheJudgeCanSayNo) {
  prepare();
  Dense y = forward();
  EXPECT_TRUE(isRight(y));
  routerWeights.at(5, 0) *= 1.25;
  routerWeights.at(5, 1) *= 1.25;
  EXPECT_FALSE(isRight(y));
  route(1);
  ids[2 * layer.topK] = 0;
  EXPECT_FALSE(isRight(y));
}

TEST_F(ExpertsTest, TheGateMayEndInsideABlockOfScales) {
  layer.intermediate = 192;
  layer.wideIds = true;
  prepare();
  EXPECT_TRUE(isRight(forward()));
}

TEST_F(ExpertsTest, GptOssHasBiasesClampsAndSizesWithTails) {
  layer.gateUp = layer.down = mxfp4;
  // Like 2880, these are 64 more than a multiple of 128.
  layer.hidden = layer.intermediate = 192;
  layer.gate = {GateLayout::Interleaved, 7, 1.702F, 1};
  layer.gateUpBias = BF16;
  layer.downBias = F32;
  layer.topK = 3;
  layer.weightType = BF16;
  for (std::optional<Operand> inputs : {std::optional<Operand>(), {mxfp8}}) {
    layer.inputs = inputs;
    prepare();
    EXPECT_TRUE(isRight(forward()));
  }
}

TEST_F(ExpertsTest, GateAndUpHaveTheirOwnGlobalScales) {
  layer.gateUp = layer.down = nvfp4;
  layer.gateUp.globalPerRow = true;
  layer.activation = Activation::Gelu;
  layer.type = F16;
  layer.intermediate = 64;
  for (std::optional<Operand> inputs :
       {std::optional<Operand>(), {layer.gateUp}}) {
    layer.inputs = inputs;
    prepare();
    EXPECT_TRUE(isRight(forward()));
    layer.type = BF16;
  }
}

TEST_F(ExpertsTest, TheRouterMayWeighTheInput) {
  layer.weighsInput = true;
  layer.gateUp = layer.down = {Element::E4M3, Scaling::Row};
  layer.gateUpBias = layer.downBias = BF16;
  for (std::optional<Operand> inputs :
       {std::optional<Operand>(), {layer.down}}) {
    layer.inputs = inputs;
    prepare();
    EXPECT_TRUE(isRight(forward()));
  }
}

TEST_F(ExpertsTest, RunsGiveTheSameBitsAndANanStaysInItsToken) {
  prepare();
  Dense clean = forward();
  EXPECT_EQ(forward().values, clean.values);

  // Token 2 has no expert, so its NaN goes nowhere.
  constexpr int64_t spoiled = 6;
  std::vector<uint16_t> codes;
  codes.reserve(x.values.size());
  for (double value : x.values)
    codes.push_back(Format{8, 7}.encode(value));
  codes[spoiled * layer.hidden + 9] = codes[2 * layer.hidden] = 0x7FC0;
  ExpertArguments arguments = upload();
  input.copyFrom(onDevice(codes), stream);
  moe(layer, arguments, stream);
  Dense y = result();
  for (int64_t token = 0; token < tokens; ++token)
    for (int64_t h = 0; h < layer.hidden; ++h)
      ASSERT_TRUE(token == spoiled ? std::isnan(y.at(token, h))
                                   : y.at(token, h) == clean.at(token, h))
          << token << ", " << h;
}

TEST_F(ExpertsTest, OneGraphServesEveryRouting) {
  prepare();
  ExpertArguments arguments = upload();
  Bytes workspace = poisoned(workspaceBytes(layer, tokens));
  arguments.workspace = {workspace.data(), workspace.size()};
  finish();
  moe(layer, arguments, stream);
  auto replay = capture([&] { moe(layer, arguments, stream); });
  for (uint64_t seed : {2, 3}) {
    route(seed);
    if (seed == 3)
      std::ranges::fill(ids, layer.experts - 1);
    idBytes.copyFrom(uploadIds(), stream);
    weightBytes.copyFrom(routerWeights.upload(F32), stream);
    replay();
    EXPECT_TRUE(isRight(result()));
  }
}

TEST_F(ExpertsTest, TheOutputMayBeTheInput) {
  prepare();
  ExpertArguments arguments = upload();
  output = input;
  arguments.y = {output.data()};
  moe(layer, arguments, stream);
  EXPECT_TRUE(isRight(result()));
}

} // namespace
} // namespace scalemm::test
