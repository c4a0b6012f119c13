#include "compiler/problem/Groups.h"
#include "compiler/problem/Legality.h"
#include "runtime/cuda/CudaDevice.h"
#include "runtime/device/Buffer.h"
#include "runtime/formats/Layout.h"
#include "runtime/formats/Scheme.h"
#include "runtime/jit/Build.h"
#include "runtime/jit/Export.h"
#include "tools/scalemm/common/Input.h"
#include "tools/scalemm/common/Options.h"
#include "tools/scalemm/common/Terminal.h"
#include "tools/scalemm/run/Inputs.h"
#include "tools/scalemm/run/Records.h"
#include "tools/scalemm/run/Sources.h"

using llvm::Expected;
using llvm::StringRef;

namespace scalemm::cli {

/// D, and its scales if it has any.
static std::vector<HeaderEntry> outputsOf(const Inputs &inputs) {
  const Problem &problem = inputs.problem;
  std::vector<HeaderEntry> entries;
  auto add = [&](Argument argument, std::string dtype, int unit,
                 std::vector<int64_t> shape) {
    if (isStacked(problem, argument))
      shape.insert(shape.begin(), problem.groups);
    // A size that saturates cannot be allocated, which is then the complaint.
    uint64_t size = llvm::SaturatingMultiply<uint64_t>(
        StoredTensor{dtype, shape, {}}.count(), unit);
    entries.push_back(
        {toString(argument).str(), std::move(dtype), std::move(shape),
         static_cast<int64_t>(std::min<uint64_t>(size, INT64_MAX))});
  };
  int64_t m = inputs.m, columns = outputColumns(problem);
  if (!problem.quantizedOutput) {
    add(Argument::D, dtypeOf(problem.output), byteSize(problem.output),
        {m, columns});
    return entries;
  }
  const Operand &output = *problem.quantizedOutput;
  add(Argument::D, dtypeOf(output.element), 1,
      {m, quant::dataBytes(output, 1, columns)});
  ScaleShape shape = scaleShape(output.scaling, m, columns);
  ScaleType type = scaleBlock(output).type;
  add(Argument::DScale, dtypeOf(type), byteSize(type),
      output.scaleLayout == ScaleLayout::Swizzled
          ? std::vector{swizzledBytes(shape)}
          : std::vector{shape.rows, shape.columns});
  return entries;
}

/// Unless told otherwise, the simulator is what an exported kernel was made
/// for.
static DeviceOptions suitKernel(DeviceOptions options, StringRef exported) {
  StringRef kind = options.device;
  if (options.arch || kind.equals_insensitive("gpu") ||
      (kind.equals_insensitive("auto") &&
       llvm::expectedToOptional(openFirstGpu())))
    return options;
  // Loading it says what is wrong with a file that cannot be decoded.
  if (auto kernel = llvm::expectedToOptional(decodeExport(exported)))
    options.arch = toString(kernel->arch).str();
  return options;
}

/// Lays out a layer's scales as the target reads them. `kept` holds the bytes.
static void suitScales(Inputs &inputs, Arch arch,
                       std::map<Argument, std::string> &kept) {
  Problem &problem = inputs.problem;
  for (auto [argument, operand, rows] :
       {std::tuple{Argument::AScale, &problem.a, inputs.m},
        {Argument::BScale, &problem.b, problem.n}}) {
    Operand suited = quant::suitedTo(arch, *operand);
    if (suited != *operand)
      inputs.bytes[argument] = kept[argument] =
          quant::inOtherLayout(std::exchange(*operand, suited), rows, problem.k,
                               inputs.bytes[argument]);
  }
}

/// The bytes of `outputs`, one after the other.
static Expected<std::string> multiply(Inputs &inputs,
                                      llvm::ArrayRef<HeaderEntry> outputs,
                                      const RunOptions &options) {
  const Problem &problem = inputs.problem;
  DeviceOptions wanted = options.device;
  std::string exported;
  if (options.kernel) {
    SCALEMM_ASSIGN(exported, readExport(*options.kernel));
    wanted = suitKernel(wanted, exported);
  }
  SCALEMM_ASSIGN(ChosenDevice chosen, chooseDevice(wanted));
  Device &device = *chosen.device;
  std::map<Argument, std::string> swizzled;
  // An exported kernel has its layouts, and groups may cut a chunk of scales.
  if (options.checkpoint && !options.kernel &&
      problem.grouping == Grouping::None)
    suitScales(inputs, device.info().arch, swizzled);
  SCALEMM_ASSIGN(
      Launcher launcher,
      options.kernel
          ? loadExport(device, problem, exported, *options.kernel)
          : buildLauncher(device, problem, options.gemm.schedule.value_or("")));
  std::map<Argument, Buffer> buffers;
  for (auto [argument, bytes] : inputs.bytes) {
    SCALEMM_ASSIGN(buffers[argument], Buffer::allocate(device, bytes.size()));
    SCALEMM_TRY(buffers[argument].upload(bytes.data()));
  }
  constexpr Argument written[] = {Argument::D, Argument::DScale};
  for (auto [entry, argument] : llvm::zip_first(outputs, written)) {
    SCALEMM_ASSIGN(buffers[argument], Buffer::allocate(device, entry.size));
    // Some groupings leave rows alone.
    SCALEMM_TRY(buffers[argument].fill(0));
  }
  auto at = [&](Argument argument) { return buffers[argument].pointer(); };
  auto scales = [&](Argument blocks, Argument global,
                    const void *zeros = nullptr) {
    return Scales{.data = at(blocks),
                  .global = static_cast<const float *>(at(global)),
                  .zeroPoints = {zeros}};
  };
  SCALEMM_TRY(launcher.launch(
      {.m = inputs.m,
       .a = {at(Argument::A)},
       .aScales = scales(Argument::AScale, Argument::AGlobalScale),
       .b = {at(Argument::B)},
       .bScales = scales(Argument::BScale, Argument::BGlobalScale,
                         at(Argument::BZero)),
       .d = {at(Argument::D)},
       .c = {at(Argument::C)},
       .bias = at(Argument::Bias),
       .alpha = options.alpha,
       .beta = options.beta.value_or(0),
       .resultScale = static_cast<const float *>(at(Argument::ResultScale)),
       .offsets = static_cast<const int32_t *>(at(Argument::Offsets)),
       .dScales = {.data = at(Argument::DScale),
                   .global =
                       static_cast<float *>(at(Argument::DGlobalScale))}}));
  SCALEMM_TRY(device.synchronize());
  std::string result;
  for (Argument argument : written) {
    size_t start = result.size();
    result.resize(start + buffers[argument].size());
    SCALEMM_TRY(buffers[argument].download(result.data() + start));
  }
  return result;
}

llvm::Error runCommand(const RunOptions &options) {
  RunSources sources;
  SCALEMM_TRY(sources.open(options));
  SCALEMM_ASSIGN(Problem stated, sources.parse(options.gemm));
  // A pair that no target takes is a better complaint than its tensors' shapes.
  Arch arch = Arch::Sm100a;
  SCALEMM_TRY(parseOption("--arch", options.device.arch, parseArch, arch));
  Problem nominal = stated;
  nominal.n = nominal.k = 256;
  nominal.grouping = Grouping::None;
  nominal.groups = 0;
  SCALEMM_TRY(checkProblem(nominal, arch).takeError());

  SCALEMM_ASSIGN(TensorFile input, readTensors(options.input));
  StoredTensors &tensors = input.tensors;
  SCALEMM_ASSIGN(stated, sources.parse(options.gemm, tensors));
  SCALEMM_TRY(
      withContext(options.input, checkRecords(input, stated, options.alpha)));
  auto a = tensors.find("a");
  if ((stated.a.order == Order::MNMajor && a != tensors.end() &&
       a->second.floatType()) ||
      (stated.b.order == Order::MNMajor && options.checkpoint))
    return makeError("--mn-major names an operand that is loaded or quantised "
                     "here, which makes it K-major; leave that side out");
  SCALEMM_TRY(withContext(options.input, sources.complete(tensors, stated.a)));
  Inputs inputs(tensors, stated, options.gemm.form.grouping.has_value());
  SCALEMM_TRY(
      withContext(options.input, inputs.read(options.beta.has_value())));

  std::vector<HeaderEntry> outputs = outputsOf(inputs);
  SCALEMM_ASSIGN(std::string result, multiply(inputs, outputs, options));
  return writeOutput(options.output, {safetensorsHeader(outputs), result});
}

} // namespace scalemm::cli
