#include "runtime/Launcher.h"

#include "runtime/Bindings.h"
#include "runtime/Try.h"

using llvm::Expected;

namespace scalemm {

using Kind = KernelParameter::Kind;

// A launch keeps its parameters on the stack.
constexpr size_t parameterLimit = 48;
constexpr size_t mapLimit = 8;

/// Descriptions also come from disk, so their sizes are checked once here.
static llvm::Error checkDescription(const LaunchDescription &description) {
  size_t maps = 0;
  for (const KernelParameter &parameter : description.parameters) {
    if (parameter.kind != Kind::TensorMap)
      continue;
    ++maps;
    const TensorMapRule &rule = parameter.map;
    size_t rank = rule.extents.size();
    if (rank > TensorMapSpec().extents.size() || rule.box.size() != rank ||
        rule.strides.size() + 1 != rank)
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

Expected<Launcher> Launcher::load(Device &device, const Problem &problem,
                                  const KernelBinary &binary) {
  const LaunchDescription &description = binary.launch;
  SCALEMM_TRY(checkDescription(description));
  Launcher launcher(problem);
  launcher.device = &device;
  launcher.description = description;
  SCALEMM_ASSIGN(launcher.function,
                 device.load({description.entry, binary.ptx,
                              binary.assembly.cubin, description.sharedBytes}));
  LaunchShape &shape = launcher.shape;
  shape.grid[0] = shape.cluster[0] = description.clusterSize;
  shape.block[0] = description.threads;
  shape.sharedBytes = description.sharedBytes;
  shape.dependent = true;
  SCALEMM_ASSIGN(launcher.residentClusters,
                 launcher.function->residentClusters(shape));
  if (launcher.residentClusters < 1)
    return makeError("{0} has no room for a cluster of {1} CTAs with {2} bytes "
                     "of shared memory each; choose a smaller cluster",
                     device.info().name, description.clusterSize,
                     description.sharedBytes);
  return launcher;
}

static TensorMapSpec instantiate(const TensorMapRule &rule,
                                 const Binding &binding, int64_t m) {
  TensorMapSpec spec;
  spec.dataType = static_cast<int>(rule.type);
  spec.rank = static_cast<int>(rule.extents.size());
  spec.address = binding.address;
  spec.swizzleBytes = rule.swizzleBytes;
  for (int i = 0; i < spec.rank; ++i) {
    spec.extents[i] = rule.extents[i].at(m);
    spec.box[i] = rule.box[i];
  }
  for (int i = 0; i + 1 < spec.rank; ++i)
    spec.strides[i] = rule.strides[i] ? rule.strides[i] : binding.rowStride;
  return spec;
}

llvm::Error Launcher::launch(const Arguments &arguments, void *stream) const {
  return prepare(arguments, stream,
                 [&](DeviceFunction &kernel, const LaunchShape &launched,
                     llvm::ArrayRef<void *> parameters) {
                   return kernel.launch(launched, parameters, stream);
                 });
}

llvm::Error Launcher::prepare(const Arguments &arguments, void *stream,
                              Enqueue enqueue) const {
  Bindings bindings;
  SCALEMM_TRY(bindArguments(problem, arguments, bindings));
  if (arguments.m == 0 || problem.n == 0)
    return llvm::Error::success();

  Workspace workspace = arguments.workspace;
  int64_t needed = description.workspaceBytes(arguments.m);
  std::shared_ptr<void> borrowed;
  if (needed && !workspace.data && !workspace.bytes) {
    SCALEMM_ASSIGN(borrowed, device->borrow(needed, stream));
    workspace = {borrowed.get(), static_cast<size_t>(needed)};
  }
  SCALEMM_TRY(bindWorkspace(workspace, needed, bindings));
  int64_t left = arguments.m;
  for (int64_t piece = description.largestM; piece && left > piece;
       left -= piece) {
    SCALEMM_TRY(enqueueRows(bindings, static_cast<int32_t>(piece), enqueue));
    skipRows(problem, piece, bindings);
  }
  return enqueueRows(bindings, static_cast<int32_t>(left), enqueue);
}

llvm::Error Launcher::enqueueRows(Bindings &bindings, int32_t m,
                                  Enqueue enqueue) const {
  int32_t phase = 0;
  std::array<TensorMap, mapLimit> maps;
  std::array<void *, parameterLimit> values;
  size_t mapCount = 0;
  size_t count = 0;
  for (const KernelParameter &parameter : description.parameters) {
    Binding &binding = bindings[parameter.argument];
    void *&value = values[count++];
    switch (parameter.kind) {
    case Kind::M:
      value = &m;
      break;
    case Kind::Phase:
      value = &phase;
      break;
    case Kind::Scalar:
      value = &binding.scalar;
      break;
    case Kind::Pointer:
      value = &binding.address;
      break;
    case Kind::RowStride:
      value = &binding.rowStride;
      break;
    case Kind::ColumnStride:
      value = &binding.columnStride;
      break;
    case Kind::TensorMap:
      if (parameter.map.type == MapType::U4Padded)
        SCALEMM_TRY(
            checkAlignment(parameter.argument, binding, paddedFp4Alignment));
      if (llvm::Error error = device->encode(
              instantiate(parameter.map, binding, m), maps[mapCount]))
        return makeError("{0}: {1}", toString(parameter.argument),
                         llvm::toString(std::move(error)));
      value = &maps[mapCount++];
      break;
    }
  }

  auto enqueueClusters = [&](int64_t clusters) {
    LaunchShape launched = shape;
    launched.grid[0] *= std::min<int64_t>(clusters, residentClusters);
    return enqueue(*function, launched, {values.data(), count});
  };
  if (description.workspaceRowBytes)
    SCALEMM_TRY(enqueueClusters(residentClusters));
  phase = 1;
  return enqueueClusters(description.mTiles.at(m) * description.nTiles);
}

} // namespace scalemm
