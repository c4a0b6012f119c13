#include "tools/scalemm/common/Options.h"

#include "compiler/Compiler.h"
#include "compiler/problem/Formats.h"
#include "compiler/problem/Kinds.h"
#include "runtime/cuda/CudaDevice.h"
#include "runtime/jit/CudaFunction.h"
#include "tools/scalemm/common/Input.h"
#include "tools/scalemm/common/Shapes.h"
#include "tools/scalemm/common/Terminal.h"
#include "llvm/Support/Path.h"

using namespace llvm;

namespace scalemm::cli {

static Expected<SmallVector<Operand *, 2>>
chooseSides(const char *option, const Text &text, Problem &problem) {
  SmallVector<Operand *, 2> chosen;
  std::string side = StringRef(text.value_or("")).lower();
  if (side == "a" || side == "both")
    chosen.push_back(&problem.a);
  if (side == "b" || side == "both")
    chosen.push_back(&problem.b);
  if (text && chosen.empty())
    return makeError("{0} is '{1}', expected a, b or both", option, side);
  return chosen;
}

static Expected<const ElementFunction *> readFunction(StringRef path) {
  std::string extension = sys::path::extension(path).lower();
  bool cuda = is_contained({".cu", ".cuh", ".cpp", ".h"}, extension);
  if (!cuda && extension != ".mlir")
    return makeError("the name '{0}' must end in .cu or .mlir, which tells its "
                     "language",
                     path);
  SCALEMM_ASSIGN(std::string source, readText(path.str()));
  return cuda ? compileCudaFunction(source, path) : parseFunction(source, path);
}

Expected<std::optional<Operand>> parseOutputFormat(StringRef text) {
  if (text.equals_insensitive("none"))
    return std::nullopt;
  return parseOperand(text);
}

static Error parseFormOptions(const FormOptions &options, Problem &problem) {
  SCALEMM_TRY(parseOption("--grouping", options.grouping, parseGrouping,
                          problem.grouping));
  problem.groups = options.groups.value_or(0);
  Gate &gate = problem.gate;
  SCALEMM_TRY(
      parseOption("--gate", options.gate, parseGateLayout, gate.layout));
  gate.limit = options.gateLimit.value_or(gate.limit);
  gate.slope = options.gateSlope.value_or(gate.slope);
  gate.offset = options.gateOffset.value_or(gate.offset);
  return parseOption("--quantize-output", options.quantizeOutput,
                     parseOutputFormat, problem.quantizedOutput);
}

Expected<Problem> parseGemmOptions(const GemmOptions &options) {
  if (!options.a || !options.b)
    return makeError("{0} is missing; give an operand such as e4m3:1x128 or "
                     "nvfp4. `scalemm pairs` lists them",
                     options.a ? "--b" : "--a");
  Problem problem;
  ScaleLayout layout = ScaleLayout::Plain;
  SCALEMM_TRY(parseOption("--a", options.a, parseOperand, problem.a));
  SCALEMM_TRY(parseOption("--b", options.b, parseOperand, problem.b));
  SCALEMM_TRY(parseOption("--out", options.out, parseDataType, problem.output));
  SCALEMM_TRY(parseOption("--scale-layout", options.scaleLayout,
                          parseScaleLayout, layout));
  SCALEMM_TRY(parseFormOptions(options.form, problem));
  if (options.out && problem.quantizedOutput)
    return makeError("--out and --quantize-output both give D's type; leave "
                     "one out");
  // The layout is that of the tensors which can have one. If none can, the
  // problem is refused.
  SmallVector<Operand *> operands = {&problem.a, &problem.b};
  if (problem.quantizedOutput)
    operands.push_back(&*problem.quantizedOutput);
  auto isNarrow = [](const Operand *each) { return hasNarrowScales(*each); };
  for (Operand *operand : operands)
    if (isNarrow(operand) || none_of(operands, isNarrow))
      operand->scaleLayout = layout;
  SCALEMM_ASSIGN(auto transposed,
                 chooseSides("--mn-major", options.mnMajor, problem));
  for (Operand *operand : transposed)
    operand->order = Order::MNMajor;
  problem.fastAccum = options.fastAccum;
  problem.b.scaleType = usualScaleType(problem.a, problem.b);
  SCALEMM_TRY(parseOption("--activation", options.activation, parseActivation,
                          problem.activation));
  SCALEMM_TRY(parseOption("--function", options.function, readFunction,
                          problem.function));
  return problem;
}

Error parseEpilogueOptions(const EpilogueOptions &options, Problem &problem) {
  problem.deviceAlpha = options.deviceAlpha;
  problem.resultScale = options.resultScale;
  problem.b.zeroPoints = options.zeroPoints;
  SCALEMM_TRY(parseOption("--scale-type", options.scaleType, parseDataType,
                          problem.b.scaleType));
  SCALEMM_TRY(parseOption("--bias", options.bias, parseDataType, problem.bias));
  SCALEMM_TRY(parseOption("--c", options.c, parseDataType, problem.c));
  SCALEMM_ASSIGN(auto global,
                 chooseSides("--global-scale", options.globalScale, problem));
  for (Operand *operand : global)
    operand->globalScale = true;
  if (options.outputGlobalScale && !problem.quantizedOutput)
    return makeError("--out-global-scale needs --quantize-output nvfp4");
  if (options.outputGlobalScale)
    problem.quantizedOutput->globalScale = true;
  return Error::success();
}

Expected<DeviceRequest> parseDeviceOptions(const DeviceOptions &options) {
  std::string kind = StringRef(options.device).lower();
  if (kind != "auto" && kind != "gpu" && kind != "sim")
    return makeError("--device is '{0}', expected auto, gpu or sim",
                     options.device);
  if (kind != "sim" && (options.simulatedSms || options.simulatorSeed))
    return makeError("--sim-sms and --sim-seed need --device sim");
  std::optional<Arch> arch;
  SCALEMM_TRY(parseOption("--arch", options.arch, parseArch, arch));
  return DeviceRequest{kind, arch};
}

Expected<ChosenDevice> chooseDevice(const DeviceOptions &options) {
  SCALEMM_ASSIGN(DeviceRequest request, parseDeviceOptions(options));
  const auto &[kind, arch] = request;

  SimulatorOptions simulator;
  simulator.arch = arch.value_or(simulator.arch);
  simulator.multiprocessors =
      options.simulatedSms.value_or(simulator.multiprocessors);
  simulator.seed = options.simulatorSeed.value_or(simulator.seed);
  if (kind != "sim") {
    Expected<std::unique_ptr<Device>> gpu = openFirstGpu(arch);
    if (gpu) {
      if (kind == "auto")
        note("running on " + (*gpu)->info().name);
      return ChosenDevice{std::move(*gpu), std::nullopt};
    }
    if (kind == "gpu")
      return gpu.takeError();
    note(formatv("running on the simulator, as {0} ({1})",
                 toString(simulator.arch), llvm::toString(gpu.takeError())));
  }
  return ChosenDevice{createSimulator(simulator), simulator};
}

Expected<std::vector<Problem>> parseModelOptions(const ModelOptions &options,
                                                 Number m) {
  SCALEMM_ASSIGN(Problem problem, parseGemmOptions(options.gemm));
  SCALEMM_TRY(parseEpilogueOptions(options.epilogue, problem));
  std::vector<Shape> shapes;
  if (options.shapes) {
    SCALEMM_ASSIGN(shapes, readShapes(*options.shapes, /*needsM=*/false));
  } else if (options.n && options.k) {
    shapes = {{ungrouped, m.value_or(0), *options.n, *options.k}};
  } else {
    return makeError("give --n and --k, or a file of them with --shapes");
  }
  std::vector<Problem> problems;
  for (const Shape &shape : shapes) {
    problem.expectedM = shape.m;
    problem.n = shape.n;
    problem.k = shape.k;
    problem.groups = shape.g ? shape.g : options.gemm.form.groups.value_or(0);
    problems.push_back(problem);
  }
  return problems;
}

} // namespace scalemm::cli
