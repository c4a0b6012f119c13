#include "runtime/simulator/Simulator.h"

#include "runtime/simulator/instructions/Decode.h"
#include "runtime/simulator/machine/Cluster.h"
#include "runtime/simulator/machine/TensorMap.h"
#include "runtime/support/Try.h"

#include <cstring>
#include <mutex>

using namespace llvm;

namespace scalemm {
namespace sim {
namespace {

constexpr uint64_t mostLocalBytes = 16384;
constexpr uint64_t mostThreads = 1024;

std::string show(Dim3 dims) {
  return formatv("{0}x{1}x{2}", dims[0], dims[1], dims[2]);
}

/// Any thread may call it. Calls take turns, as if on one stream.
class Simulator final : public Device {
public:
  explicit Simulator(const SimulatorOptions &options)
      : chip(chipOf(options.arch)), options(options),
        description{(chip.name + " simulator").str(), options.arch,
                    options.multiprocessors, true} {}

  const DeviceInfo &info() const override { return description; }

  Expected<DeviceAddress> allocate(uint64_t bytes) override {
    std::lock_guard lock(mutex);
    return memory.allocate(bytes);
  }
  void release(DeviceAddress address) override {
    std::lock_guard lock(mutex);
    memory.release(address);
  }
  Error upload(DeviceAddress to, const void *from, uint64_t bytes) override {
    return withBytes(to, bytes,
                     [&](uint8_t *data) { std::memcpy(data, from, bytes); });
  }
  Error download(void *to, DeviceAddress from, uint64_t bytes) override {
    return withBytes(from, bytes,
                     [&](uint8_t *data) { std::memcpy(to, data, bytes); });
  }
  Error fill(DeviceAddress to, uint8_t value, uint64_t bytes) override {
    std::lock_guard lock(mutex);
    if (bytes && !memory.fill(to, value, bytes))
      return createStringError(memory.describeMiss(to, bytes));
    return Error::success();
  }
  Error encode(const TensorMapSpec &spec, TensorMap &map) override {
    if (MapType(spec.dataType) >= MapType::U4Packed && !chip.narrowTypes)
      return makeError("illegal tensor map: {0} has no data type {1}",
                       chip.name, spec.dataType);
    return encodeTensorMap(spec, map);
  }
  Expected<std::unique_ptr<DeviceFunction>>
  load(const KernelImage &image) override;
  Error synchronize() override { return Error::success(); }

  /// One CTA fits on a multiprocessor. A cluster that needs more of them than
  /// there are still runs, so that every schedule can be tried.
  uint64_t residentClusters(const LaunchShape &shape) const {
    return std::max<int64_t>(
        options.multiprocessors / int64_t(volume(shape.cluster)), 1);
  }
  Error run(const Program &program, const LaunchShape &shape,
            std::vector<uint8_t> parameters);

  const Chip &chip;

private:
  Error withBytes(DeviceAddress address, uint64_t bytes,
                  function_ref<void(uint8_t *)> use) {
    std::lock_guard lock(mutex);
    if (!bytes)
      return Error::success();
    uint8_t *data = memory.find(address, bytes);
    if (!data)
      return createStringError(memory.describeMiss(address, bytes));
    use(data);
    return Error::success();
  }

  SimulatorOptions options;
  DeviceInfo description;
  GlobalMemory memory;
  std::mutex mutex;
};

class Function final : public DeviceFunction {
public:
  Function(Simulator &device, Program program, int sharedLimit)
      : device(device), program(std::move(program)), sharedLimit(sharedLimit) {}

  Expected<int> residentClusters(const LaunchShape &requested) override {
    SCALEMM_ASSIGN(LaunchShape shape, checkCluster(requested));
    return device.residentClusters(shape);
  }
  Error launch(const LaunchShape &requested, ArrayRef<void *> parameters,
               void *stream) override;

private:
  /// Checks all but the grid, and fills in a cluster that the kernel requires.
  Expected<LaunchShape> checkCluster(LaunchShape shape) const;

  Simulator &device;
  Program program;
  int sharedLimit;
};

} // namespace

Expected<LaunchShape> Function::checkCluster(LaunchShape shape) const {
  const Kernel &kernel = program.kernel;
  auto fits = [](Dim3 dims, uint64_t limit) {
    return *max_element(dims) <= limit && volume(dims) - 1 < limit;
  };
  if (kernel.requiredCluster) {
    if (volume(shape.cluster) != 1 && shape.cluster != *kernel.requiredCluster)
      return makeError("the cluster is {0}, but the kernel requires {1}",
                       show(shape.cluster), show(*kernel.requiredCluster));
    shape.cluster = *kernel.requiredCluster;
  }
  if (!fits(shape.cluster, device.chip.largestCluster))
    return makeError("the cluster is {0}, but must have 1 to {1} CTAs",
                     show(shape.cluster), device.chip.largestCluster);
  uint64_t threadLimit = mostThreads;
  if (kernel.largestBlock)
    threadLimit = std::min(threadLimit, volume(*kernel.largestBlock));
  if (!fits(shape.block, threadLimit))
    return makeError("the block is {0}, but must have 1 to {1} threads",
                     show(shape.block), threadLimit);
  if (kernel.requiredBlock && shape.block != *kernel.requiredBlock)
    return makeError("the block is {0}, but the kernel requires {1}",
                     show(shape.block), show(*kernel.requiredBlock));
  if (shape.sharedBytes < 0 || shape.sharedBytes > sharedLimit)
    return makeError("the launch asks for {0} bytes of shared memory, but the "
                     "kernel was loaded for {1}",
                     shape.sharedBytes, sharedLimit);
  return shape;
}

Error Function::launch(const LaunchShape &requested,
                       ArrayRef<void *> parameters, void * /*stream*/) {
  SCALEMM_ASSIGN(LaunchShape shape, checkCluster(requested));
  for (unsigned axis = 0; axis < 3; ++axis) {
    unsigned extent = shape.grid[axis];
    if (!extent || extent % shape.cluster[axis] || extent >> (axis ? 16 : 31))
      return makeError("a grid of {0} in clusters of {1} cannot be launched",
                       show(shape.grid), show(shape.cluster));
  }
  const Kernel &kernel = program.kernel;
  if (parameters.size() != kernel.parameters.size())
    return makeError("the launch has {0} parameters, but the kernel takes {1}",
                     parameters.size(), kernel.parameters.size());
  std::vector<uint8_t> bytes(kernel.parameterBytes, poison);
  for (auto [parameter, value] : zip(kernel.parameters, parameters))
    std::copy_n(static_cast<const uint8_t *>(value), parameter.bytes,
                bytes.begin() + parameter.offset);
  return device.run(program, shape, std::move(bytes));
}

Error Simulator::run(const Program &program, const LaunchShape &shape,
                     std::vector<uint8_t> parameters) {
  std::lock_guard lock(mutex);
  Grid grid = {program,
               options,
               chip,
               memory,
               shape,
               std::move(parameters),
               std::mt19937_64(options.seed)};
  // Clusters run one after another, but those of the first wave count as
  // started, so that no other can cancel them.
  uint64_t clusters = volume(grid.clusters());
  uint64_t firstWave = std::min(clusters, residentClusters(shape));
  grid.nextCluster = firstWave;
  for (uint64_t index = 0; index < firstWave; ++index)
    SCALEMM_TRY(Cluster(grid, index).run());
  while (grid.nextCluster < clusters)
    SCALEMM_TRY(Cluster(grid, grid.nextCluster++).run());
  return Error::success();
}

Expected<std::unique_ptr<DeviceFunction>>
Simulator::load(const KernelImage &image) {
  SCALEMM_ASSIGN(Kernel kernel, parseKernel(image.ptx, image.entry));
  if (kernel.target != chip.name &&
      (chip.otherName.empty() || kernel.target != chip.otherName))
    return makeError("the PTX targets '{0}', but the simulator is {1}",
                     kernel.target, chip.name);
  uint64_t sharedBytes = kernel.dynamicSharedStart - firstSharedByte +
                         std::max(image.sharedBytes, 0);
  if (sharedBytes > chip.sharedBytes)
    return makeError("the kernel needs {0} bytes of shared memory, but a CTA "
                     "has at most {1}",
                     sharedBytes, chip.sharedBytes);
  if (kernel.localBytes > mostLocalBytes)
    return makeError("the kernel needs {0} bytes of local memory, but at most "
                     "{1} are modelled",
                     kernel.localBytes, mostLocalBytes);
  SCALEMM_ASSIGN(Program program,
                 decodeKernel(std::move(kernel), chip, options.strict));
  return std::make_unique<Function>(*this, std::move(program),
                                    image.sharedBytes);
}

} // namespace sim

std::unique_ptr<Device> createSimulator(const SimulatorOptions &options) {
  return std::make_unique<sim::Simulator>(options);
}

} // namespace scalemm
