#include "runtime/python/Calls.h"

#include "runtime/jit/Build.h"
#include "runtime/support/Throw.h"
#include <utility>

namespace scalemm::python {

template <typename T = void>
static T *pointer(uint64_t address) {
  return reinterpret_cast<T *>(address);
}

/// `at` holds an operand's three addresses.
template <typename Pointer>
static Matrix<Pointer> elementsOf(const Layout &layout, const uint64_t *at) {
  return {pointer(at[0]), layout.rowStride, layout.groupStride};
}

static ScaleBuffer scalesOf(const Layout &layout, const uint64_t *at) {
  return {pointer(at[1]), layout.scaleRowStride, layout.scaleKStride,
          pointer<float>(at[2])};
}

static Scales readScales(const Layout &layout, const uint64_t *at) {
  Scales scales = scalesOf(layout, at);
  scales.groupStride = layout.scaleGroupStride;
  if (layout.operand.zeroPoints)
    scales.zeroPoints = {std::exchange(scales.global, nullptr)};
  return scales;
}

size_t GemmCall::workspaceBytes() const {
  return orThrow(workspaceFor(problem, backend->info().arch, m));
}

void GemmCall::launch(uint64_t stream, const Addresses &at, size_t workspace,
                      float alpha, float beta) const {
  Arguments arguments = {.m = m,
                         .a = elementsOf<const void *>(a, &at[0]),
                         .aScales = readScales(a, &at[0]),
                         .b = elementsOf<const void *>(b, &at[3]),
                         .bScales = readScales(b, &at[3]),
                         .d = elementsOf<void *>(d, &at[10]),
                         .bias = pointer(at[6]),
                         .alpha = alpha,
                         .beta = beta,
                         .resultScale = pointer<float>(at[7]),
                         .workspace = {pointer(at[12]), workspace},
                         .offsets = pointer<int32_t>(at[8]),
                         .dScales = {pointer(at[11]), d.scaleRowStride,
                                     d.scaleKStride, pointer<float>(at[9])}};
  if (problem.c)
    arguments.c = elementsOf<const void *>(d, &at[10]);
  // Kernels are persistent, so any count of clusters does all the work.
  auto enqueue = [&](DeviceFunction &kernel, LaunchShape shape,
                     llvm::ArrayRef<void *> parameters) {
    if (carveout > 0) {
      int64_t sms = backend->info().multiprocessors - carveout;
      int64_t size = shape.cluster[0];
      shape.grid[0] =
          std::clamp<int64_t>(sms / size * size, size, shape.grid[0]);
    }
    return kernel.launch(shape, parameters, pointer(stream));
  };
  orThrow(backend->enter([&]() -> llvm::Error {
    SCALEMM_ASSIGN(const Launcher *launcher, backend->find(problem));
    return launcher->prepare(arguments, pointer(stream), enqueue);
  }));
}

size_t ExpertsCall::workspaceBytes() const {
  return orThrow(expertWorkspace(layer, backend->info().arch, tokens));
}

void ExpertsCall::launch(uint64_t stream, const Addresses &at,
                         size_t workspace) const {
  auto weightsOf = [](const Layout &layout, const uint64_t *from) {
    return ExpertWeights{elementsOf<const void *>(layout, from),
                         readScales(layout, from), pointer(from[3]),
                         pointer<float>(from[4])};
  };
  ExpertArguments arguments = {.tokens = tokens,
                               .x = {pointer(at[0]), xStride},
                               .y = {pointer(at[13])},
                               .ids = pointer(at[1]),
                               .weights = pointer(at[2]),
                               .gateUp = weightsOf(gateUp, &at[3]),
                               .down = weightsOf(down, &at[8]),
                               .workspace = {pointer(at[14]), workspace},
                               .expectedRows = expectedRows};
  orThrow(backend->enter([&] {
    return launchExperts(layer, arguments, backend->info().arch, *backend,
                         pointer(stream));
  }));
}

template <typename Kind, typename Arguments>
static void run(Backend &backend, const Kind &job, const Arguments &arguments,
                uint64_t stream) {
  orThrow(backend.enter([&]() -> llvm::Error {
    SCALEMM_ASSIGN(const quant::Kernels *kernels, backend.find(job));
    return kernels->launch<Kind>(arguments, pointer(stream));
  }));
}

void QuantizeCall::launch(uint64_t stream, const Addresses &at) const {
  QuantizeArguments arguments = {.rows = rows,
                                 .columns = columns,
                                 .source = {pointer(at[0]), sourceStride},
                                 .paddedRows = paddedRows,
                                 .staticScale = pointer<float>(at[1]),
                                 .weight = pointer(at[3]),
                                 .epsilon = epsilon,
                                 .sum = {pointer(at[10])}};
  if (quant::readsSecond(quantization.prologue))
    arguments.second = {pointer(at[2]), secondStride};
  if (straight) {
    arguments.data = elementsOf<void *>(*straight, &at[4]);
    arguments.scales = scalesOf(*straight, &at[4]);
  }
  if (transposed) {
    arguments.transposedData = elementsOf<void *>(*transposed, &at[7]);
    arguments.transposedScales = scalesOf(*transposed, &at[7]);
  }
  run(*backend, quantization, arguments, stream);
}

void DequantizeCall::launch(uint64_t stream, const Addresses &at) const {
  run(*backend, quant::Dequantization{layout.operand, output},
      DequantizeArguments{rows,
                          k,
                          elementsOf<const void *>(layout, &at[0]),
                          scalesOf(layout, &at[0]),
                          {pointer(at[3])}},
      stream);
}

} // namespace scalemm::python
