// scalemm check --experts

#include "runtime/device/Buffer.h"
#include "runtime/experts/Layer.h"
#include "runtime/formats/Layout.h"
#include "runtime/formats/Recipes.h"
#include "runtime/harness/Timer.h"
#include "runtime/jit/Build.h"
#include "runtime/quantize/Host.h"
#include "tools/scalemm/check/Repeat.h"
#include "tools/scalemm/common/Samples.h"
#include "tools/scalemm/common/Terminal.h"

#include <cmath>
#include <deque>
#include <numeric>

using llvm::Expected;
using llvm::formatv;
using llvm::StringRef;

namespace scalemm::cli {
namespace {

using Values = std::vector<float>;

/// Weights and inputs, which the cases take in turn.
constexpr std::pair<const char *, const char *> formats[] = {
    {"e4m3:128x128", "e4m3:1x128"},
    {"nvfp4", "nvfp4"},
    {"mxfp4", "bf16"},
    {"mxfp4", "mxfp8"},
    {"mxfp8", "mxfp8"},
    {"nvfp4", "bf16"},
    {"e4m3:row", "e4m3:row"}};

class ExpertCase final : KernelSource {
public:
  ExpertCase(Device &device, uint64_t seed, int64_t index, bool small);

  std::string describe() const;
  llvm::Error launch();
  llvm::Error verify() const;

private:
  Expected<const Launcher *> find(const Problem &problem) override {
    SCALEMM_ASSIGN(Launcher launcher, buildLauncher(device, problem));
    return &launchers.emplace_back(std::move(launcher));
  }
  Expected<const quant::Kernels *> find(const quant::Job &job) override {
    SCALEMM_ASSIGN(quant::Kernels loaded, quant::Kernels::load(device, job));
    return &quantizers.emplace_back(std::move(loaded));
  }

  Expected<void *> upload(StringRef bytes);
  Expected<ExpertWeights> drawStack(int64_t rows, int64_t k, Values &real);
  Values asInput(Values row) const;

  Device &device;
  Samples random;
  ExpertLayer layer;
  int64_t tokens;
  Values x, weights, gateUp, down;
  std::vector<int32_t> ids;
  std::deque<Launcher> launchers;
  std::deque<quant::Kernels> quantizers;
  /// The last is the result.
  std::deque<Buffer> buffers;
};

} // namespace

template <typename T>
static StringRef bytesOf(const std::vector<T> &values) {
  return {reinterpret_cast<const char *>(values.data()),
          values.size() * sizeof(T)};
}

static Values widened(StringRef bf16) {
  Values values(bf16.size() / 2);
  quant::widen(DataType::BF16, bf16.begin(), std::ssize(values), values.data(),
               1);
  return values;
}

/// Leaves in `values` what the result stands for.
static quant::Quantized quantize(const Operand &operand, int64_t rows,
                                 Values &values) {
  int64_t k = std::ssize(values) / rows;
  quant::Quantized result = quant::quantizeOnHost(
      {bytesOf(values), DataType::F32, rows, k},
      {.operand = operand, .rounding = ScaleRounding::Rceil});
  float global = 1;
  llvm::copy(result.globalScale, reinterpret_cast<char *>(&global));
  quant::dequantizeOnHost(operand, rows, k, result.data.data(),
                          result.scales.data(), global, values.data());
  return result;
}

/// The product of one matrix of a stack and a vector, summed in float64.
static Values multiply(const Values &stack, int64_t index, int64_t rows,
                       const Values &vector) {
  Values product(rows);
  for (int64_t row = 0; row < rows; ++row)
    product[row] = static_cast<float>(std::inner_product(
        vector.begin(), vector.end(),
        stack.begin() + (index * rows + row) * std::ssize(vector), 0.0));
  return product;
}

ExpertCase::ExpertCase(Device &device, uint64_t seed, int64_t index, bool small)
    : device(device), random((seed << 32) + index) {
  auto operandOf = [](StringRef name) {
    Operand operand = llvm::cantFail(parseOperand(name));
    operand.globalScale = operand.scaling == Scaling::NV;
    return operand;
  };
  auto [weight, input] = formats[index % std::size(formats)];
  layer.gateUp = layer.down =
      quant::suitedTo(device.info().arch, operandOf(weight));
  if (Operand operand = operandOf(input); !isWide(operand)) {
    operand.globalPerRow = operand.globalScale;
    layer.inputs = operand;
  }
  layer.experts = random.between(2, small ? 4 : 16);
  layer.topK = random.between(1, small ? 2 : 4);
  layer.hidden = 128 * random.between(1, small ? 1 : 4);
  layer.intermediate = 128 * random.between(1, small ? 1 : 3);
  // Few tokens and many take different kernels.
  tokens = random.between(1, random.oneIn(2) ? 4 : small ? 24 : 300);
}

std::string ExpertCase::describe() const {
  return formatv("{0} tokens as {1}, to {2} of {3} {4} experts of {5} x {6}",
                 tokens, layer.inputs ? toString(*layer.inputs) : "bf16",
                 layer.topK, layer.experts, toString(layer.down), layer.hidden,
                 layer.intermediate);
}

Expected<void *> ExpertCase::upload(StringRef bytes) {
  SCALEMM_ASSIGN(Buffer buffer, Buffer::allocate(device, bytes.size()));
  SCALEMM_TRY(buffer.upload(bytes.data()));
  return buffers.emplace_back(std::move(buffer)).pointer();
}

Expected<ExpertWeights> ExpertCase::drawStack(int64_t rows, int64_t k,
                                              Values &real) {
  std::string data, scales, globalScales;
  for (int64_t expert = 0; expert < layer.experts; ++expert) {
    Values matrix = widened(random.ordinary(DataType::BF16, rows * k));
    // Scales that were alike could be mixed up unseen.
    constexpr int64_t run = 32;
    for (auto at = matrix.begin(); at != matrix.end(); at += run)
      std::for_each(at, at + run,
                    [by = 1 << random.between(expert % 2, 3)](float &value) {
                      value /= static_cast<float>(by);
                    });
    quant::Quantized one = quantize(layer.down, rows, matrix);
    llvm::append_range(real, matrix);
    data += one.data;
    scales += one.scales;
    globalScales += one.globalScale;
  }
  ExpertWeights stack;
  SCALEMM_ASSIGN(stack.data.data, upload(data));
  SCALEMM_ASSIGN(stack.scales.data, upload(scales));
  SCALEMM_ASSIGN(void *global, upload(globalScales));
  stack.scales.global = static_cast<float *>(global);
  return stack;
}

llvm::Error ExpertCase::launch() {
  ExpertArguments arguments = {.tokens = tokens};
  SCALEMM_ASSIGN(arguments.gateUp,
                 drawStack(2 * layer.intermediate, layer.hidden, gateUp));
  SCALEMM_ASSIGN(arguments.down,
                 drawStack(layer.hidden, layer.intermediate, down));
  std::string input = random.ordinary(DataType::BF16, tokens * layer.hidden);
  x = widened(input);
  for (int64_t slot = 0; slot < tokens * layer.topK; ++slot) {
    // An id of -1 adds nothing.
    ids.push_back(
        static_cast<int32_t>(random.between(slot ? -1 : 0, layer.experts - 1)));
    weights.push_back(static_cast<float>(random.between(1, 32)) / 32);
  }
  SCALEMM_ASSIGN(arguments.x.data, upload(input));
  SCALEMM_ASSIGN(arguments.ids, upload(bytesOf(ids)));
  SCALEMM_ASSIGN(arguments.weights, upload(bytesOf(weights)));
  Arch arch = device.info().arch;
  SCALEMM_ASSIGN(size_t bytes, expertWorkspace(layer, arch, tokens));
  // These bytes are NaN in every type.
  SCALEMM_ASSIGN(void *workspace, upload(std::string(bytes, '\xff')));
  arguments.workspace = {workspace, bytes};
  SCALEMM_ASSIGN(arguments.y.data, upload(std::string(input.size(), '\xff')));
  return launchExperts(layer, arguments, arch, *this, nullptr);
}

Values ExpertCase::asInput(Values row) const {
  if (layer.inputs)
    quantize(*layer.inputs, 1, row);
  return row;
}

/// The kernels quantise the gated values after other roundings than these, and
/// so a token may be twice as far off as quantising them here puts it.
llvm::Error ExpertCase::verify() const {
  std::string bytes(buffers.back().size(), '\0');
  SCALEMM_TRY(buffers.back().download(bytes.data()));
  Values found = widened(bytes);
  int64_t hidden = layer.hidden, inner = layer.intermediate;
  for (int64_t token = 0; token < tokens; ++token) {
    auto first = x.begin() + token * hidden;
    Values input = asInput({first, first + hidden});
    std::vector<double> exact(hidden), rounded(hidden);
    for (int64_t slot = token * layer.topK; slot < (token + 1) * layer.topK;
         ++slot) {
      if (ids[slot] < 0)
        continue;
      Values gated = multiply(gateUp, ids[slot], 2 * inner, input);
      for (int64_t i = 0; i < inner; ++i)
        gated[i] *= gated[inner + i] / (1 + std::exp(-gated[i]));
      gated.resize(inner);
      for (const auto &[sum, row] :
           {std::pair{&exact, gated}, {&rounded, asInput(gated)}})
        for (auto [total, part] :
             llvm::zip(*sum, multiply(down, ids[slot], hidden, row)))
          total += weights[slot] * part;
    }
    double size = 0, rounding = 0, error = 0;
    for (int64_t i = 0; i < hidden; ++i) {
      size += std::pow(exact[i], 2);
      rounding += std::pow(rounded[i] - exact[i], 2);
      error += std::pow(found[token * hidden + i] - exact[i], 2);
    }
    for (double *norm : {&size, &rounding, &error})
      *norm = std::sqrt(*norm);
    // The second term is four of bf16's roundings at their largest.
    if (double allowed = 2 * rounding + size / 64; !(error <= allowed))
      return makeError("token {0} is off by {1:e2}, but may be by {2:e2}",
                       token, error, allowed);
  }
  return llvm::Error::success();
}

llvm::Error checkExpertsCommand(const CheckOptions &options) {
  SCALEMM_ASSIGN(ChosenDevice chosen, chooseDevice(options.device));
  bool simulated = chosen.simulator.has_value();
  int64_t cases = options.cases.value_or(simulated ? 20 : 200), failed = 0;
  for (int64_t done = 0; done < cases; ++done) {
    progress(formatv("{0} of {1} cases, {2} failed", done, cases, failed));
    int64_t index = options.first + done;
    ExpertCase test(*chosen.device, options.seed, index, simulated);
    std::string fault = llvm::toString(test.launch());
    std::string loss =
        simulated ? "" : llvm::toString(awaitStream(nullptr, options.timeout));
    if (fault.empty())
      fault = loss.empty() ? llvm::toString(test.verify()) : loss;
    std::string line = formatv("{0}: {1}\n", index, test.describe());
    if (fault.empty()) {
      SCALEMM_TRY(print(options.verbose ? "ok   " + line : ""));
      continue;
    }
    ++failed;
    SCALEMM_TRY(print(formatv("FAIL {0}  {1}\n  again: {2} --experts\n", line,
                              fault, commandToRepeat(options, chosen, index))
                          .str()));
    if (!loss.empty()) {
      // Releasing the case's memory could block.
      note("error: a kernel faulted or hung, so no later case can run");
      std::_Exit(1);
    }
  }
  SCALEMM_TRY(
      print(formatv("{0} passed, {1} failed\n", cases - failed, failed).str()));
  if (failed)
    return makeError("{0} of {1} cases failed on {2}", failed, cases,
                     chosen.device->info().name);
  return llvm::Error::success();
}

} // namespace scalemm::cli
