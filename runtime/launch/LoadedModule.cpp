#include "runtime/launch/LoadedModule.h"

#include "compiler/problem/Hardware.h"
#include "runtime/support/Try.h"

#include <bit>

using llvm::Expected;

namespace scalemm {

using Kind = KernelParameter::Kind;

// A launch keeps its parameters on the stack.
constexpr size_t parameterLimit = 48;
constexpr size_t mapLimit = 8;

/// Descriptions also come from disk, so their sizes are checked once here.
static llvm::Error checkDescription(const KernelLaunch &description) {
  size_t maps = 0;
  for (const KernelParameter &parameter : description.parameters) {
    if (parameter.kind != Kind::TensorMap)
      continue;
    ++maps;
    const TensorMapRule &rule = parameter.map;
    size_t rank = rule.extents.size();
    if (rank > TensorMapSpec().extents.size() || rule.box.size() != rank ||
        rule.strides.size() + 1 != rank ||
        (rule.clipped && *rule.clipped + size_t{1} > rank) ||
        rule.clipped.value_or(0) < 0)
      return makeError("the tensor map of {0} has {1} extents, {2} strides and "
                       "a box of rank {3}, which do not fit together",
                       toString(parameter.argument), rank, rule.strides.size(),
                       rule.box.size());
  }
  if (description.parameters.size() > parameterLimit || maps > mapLimit)
    return makeError("the kernel has {0} parameters and {1} tensor maps, but a "
                     "launch holds {2} and {3}",
                     description.parameters.size(), maps, parameterLimit,
                     mapLimit);
  return llvm::Error::success();
}

llvm::Error LoadedModule::during(const char *action, llvm::Error error) const {
  if (!error)
    return error;
  return makeError("{0} {1} on {2}: {3}", action, subject, device->info().name,
                   llvm::toString(std::move(error)));
}

LaunchShape LoadedModule::Kernel::shape(int64_t clusters,
                                        int64_t threads) const {
  LaunchShape shape = {.sharedBytes = launch.sharedBytes, .dependent = true};
  shape.grid[0] = clusters * launch.clusterSize;
  shape.block[0] = threads;
  shape.cluster[0] = launch.clusterSize;
  return shape;
}

int64_t LoadedModule::Kernel::clusters(const Sizes &sizes) const {
  int64_t work = launch.rows.at(sizes) * launch.columns.at(sizes);
  return std::clamp<int64_t>(work, launch.leastClusters, mostClusters);
}

llvm::Error LoadedModule::add(const KernelLaunch &launch,
                              const KernelBinary &binary) {
  SCALEMM_TRY(checkDescription(launch));
  Kernel &kernel = kernels.emplace_back(Kernel{launch});
  KernelImage image = {launch.entry, binary.ptx, binary.assembly.cubin,
                       launch.sharedBytes};
  SCALEMM_TRY(during("loading", device->load(image).moveInto(kernel.function)));
  if (!launch.persistent)
    return llvm::Error::success();
  SCALEMM_TRY(
      during("loading",
             kernel.function->residentClusters(kernel.shape(1, launch.threads))
                 .moveInto(kernel.mostClusters)));
  if (kernel.mostClusters < 1)
    return makeError("{0} has no room for a cluster of {1} CTAs with {2} bytes "
                     "of shared memory each; choose a smaller cluster",
                     device->info().name, launch.clusterSize,
                     launch.sharedBytes);
  return llvm::Error::success();
}

Expected<LoadedModule> LoadedModule::load(Device &device,
                                          const KernelBinary &binary,
                                          std::string subject) {
  LoadedModule loaded;
  loaded.device = &device;
  loaded.workspace = binary.launch.workspace;
  loaded.subject = std::move(subject);
  for (const KernelLaunch &launch : binary.launch.kernels)
    SCALEMM_TRY(loaded.add(launch, binary));
  return loaded;
}

llvm::Error LoadedModule::checkPointers(const Bindings &bindings,
                                        void *stream) const {
  SCALEMM_TRY(device->enter());
  for (const Span &span : bindings.spans)
    if (span.bytes)
      SCALEMM_TRY(device->checkPointer(span, stream));
  return llvm::Error::success();
}

static TensorMapSpec instantiate(const KernelParameter &parameter,
                                 const Span &span, Sizes sizes) {
  const TensorMapRule &rule = parameter.map;
  sizes[Size::RowStride] = span.rowStride;
  sizes[Size::GroupStride] = span.groupStride;
  TensorMapSpec spec;
  spec.dataType = static_cast<int>(rule.type);
  spec.rank = static_cast<int>(rule.extents.size());
  spec.address = span.address + parameter.offset;
  spec.swizzleBytes = rule.swizzleBytes;
  for (int i = 0; i < spec.rank; ++i) {
    spec.extents[i] = rule.extents[i].at(sizes);
    spec.box[i] = rule.box[i];
  }
  for (int i = 0; i + 1 < spec.rank; ++i)
    spec.strides[i] =
        rule.strides[i].factor ? rule.strides[i].at(sizes) : span.rowStride;
  if (std::optional<int> dimension = rule.clipped)
    spec.address -=
        spec.extents[*dimension] *
        (*dimension ? spec.strides[*dimension - 1] : 1 << spec.dataType);
  return spec;
}

llvm::Error LoadedModule::launch(const Kernel &kernel, Bindings &bindings,
                                 Enqueue enqueue) const {
  // A narrower parameter takes the low bytes of its word.
  static_assert(std::endian::native == std::endian::little);
  std::array<int64_t, parameterLimit> words;
  std::array<TensorMap, mapLimit> maps;
  std::array<void *, parameterLimit> values;
  size_t count = 0, mapCount = 0;
  for (const KernelParameter &parameter : kernel.launch.parameters) {
    const Span &span = bindings[parameter.argument];
    int64_t &word = words[count];
    void *&value = values[count++] = &word;
    switch (parameter.kind) {
    case Kind::Size:
      word = parameter.size.at(bindings.sizes);
      break;
    case Kind::Scalar:
      value = parameter.argument == Argument::Alpha  ? &bindings.alpha
              : parameter.argument == Argument::Beta ? &bindings.beta
                                                     : &bindings.epsilon;
      break;
    case Kind::Pointer:
      word = span.address + parameter.offset;
      break;
    case Kind::RowStride:
      word = span.rowStride;
      break;
    case Kind::ColumnStride:
      word = span.columnStride;
      break;
    case Kind::GroupStride:
      word = span.groupStride;
      break;
    case Kind::TensorMap:
      if (mapBits(parameter.map.type) < 8)
        SCALEMM_TRY(checkAlignment(span, paddedMapAlignment));
      if (llvm::Error error = device->encode(
              instantiate(parameter, span, bindings.sizes), maps[mapCount]))
        return withContext("the tensor map of " + toString(parameter.argument),
                           std::move(error));
      value = &maps[mapCount++];
      break;
    }
  }
  int64_t warps =
      std::clamp<int64_t>(kernel.launch.warps.at(bindings.sizes), 1, INT32_MAX);
  LaunchShape shape = kernel.shape(
      kernel.clusters(bindings.sizes),
      std::min<int64_t>(warps * hardware::warpThreads, kernel.launch.threads));
  return during("launching",
                enqueue(*kernel.function, shape, {values.data(), count}));
}

llvm::Error LoadedModule::launch(Bindings &bindings, Enqueue enqueue) const {
  for (const Kernel &kernel : kernels)
    if (int64_t clusters = kernel.clusters(bindings.sizes);
        clusters > INT32_MAX)
      return makeError("{0} x {1} values need {2} CTAs, but a launch has at "
                       "most {3}; convert the matrix in parts",
                       bindings.sizes[Size::M], bindings.sizes[Size::K],
                       clusters, INT32_MAX);
  for (const Kernel &kernel : kernels)
    if (kernel.clusters(bindings.sizes))
      SCALEMM_TRY(launch(kernel, bindings, enqueue));
  return llvm::Error::success();
}

} // namespace scalemm
