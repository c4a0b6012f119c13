#include "runtime/cuda/CudaDevice.h"

#include "compiler/problem/Formats.h"
#include "compiler/problem/Targets.h"
#include "runtime/cuda/Context.h"
#include "runtime/cuda/Memory.h"
#include "runtime/cuda/PointerChecker.h"
#include "runtime/cuda/TensorMapErratum.h"
#include "llvm/ADT/ScopeExit.h"

using namespace llvm;

namespace scalemm {
namespace {

/// Fetching 256 bytes at a time suits a long stream from memory, but delays the
/// first blocks, which matters more in a small matrix, and in the short rows of
/// a 4-bit stage that warps decode.
CUtensorMapL2promotion promotionOf(const TensorMapSpec &spec) {
  constexpr uint64_t longStream = 32 << 20;
  if (spec.swizzleBytes == 64)
    return CU_TENSOR_MAP_L2_PROMOTION_L2_128B;
  double elements = 1;
  for (uint64_t extent : ArrayRef(spec.extents).take_front(spec.rank))
    elements *= extent == TensorMapRule::unbounded.factor ? 1 : extent;
  return elements > longStream ? CU_TENSOR_MAP_L2_PROMOTION_L2_256B
                               : CU_TENSOR_MAP_L2_PROMOTION_L2_128B;
}

/// A launch's configuration. It points into itself, so it is never copied.
struct Configuration {
  Configuration(const LaunchShape &shape, void *stream) {
    attributes[0].id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
    attributes[0].value.clusterDim.x = shape.cluster[0];
    attributes[0].value.clusterDim.y = shape.cluster[1];
    attributes[0].value.clusterDim.z = shape.cluster[2];
    attributes[1].id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    attributes[1].value.programmaticStreamSerializationAllowed = 1;
    config.gridDimX = shape.grid[0];
    config.gridDimY = shape.grid[1];
    config.gridDimZ = shape.grid[2];
    config.blockDimX = shape.block[0];
    config.blockDimY = shape.block[1];
    config.blockDimZ = shape.block[2];
    config.sharedMemBytes = shape.sharedBytes;
    config.hStream = static_cast<CUstream>(stream);
    config.attrs = attributes;
    bool clustered = shape.cluster != LaunchShape().cluster;
    config.numAttrs = shape.dependent ? 2 : clustered ? 1 : 0;
  }
  Configuration(const Configuration &) = delete;

  CUlaunchAttribute attributes[2] = {};
  CUlaunchConfig config = {};
};

class CudaFunction final : public DeviceFunction {
public:
  CudaFunction(const Driver &cuda, int multiprocessors)
      : cuda(cuda), multiprocessors(multiprocessors) {}
  ~CudaFunction() override {
    if (module)
      cuda.cuModuleUnload(module);
  }

  Error load(const KernelImage &image) {
    OutsideCapture outside(cuda);
    SCALEMM_CUDA(cuda, cuModuleLoadData, &module, image.cubin.data());
    SCALEMM_CUDA(cuda, cuModuleGetFunction, &function, module,
                 image.entry.str().c_str());
    SCALEMM_CUDA(cuda, cuFuncSetAttribute, function,
                 CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                 image.sharedBytes);
    SCALEMM_CUDA(cuda, cuFuncSetAttribute, function,
                 CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1);
    return Error::success();
  }

  Expected<int> residentClusters(const LaunchShape &shape) override {
    int count = 0;
    if (shape.cluster == LaunchShape().cluster) {
      SCALEMM_CUDA(cuda, cuOccupancyMaxActiveBlocksPerMultiprocessor, &count,
                   function, shape.block[0] * shape.block[1] * shape.block[2],
                   shape.sharedBytes);
      return count * multiprocessors;
    }
    Configuration launch(shape, nullptr);
    launch.config.numAttrs = 1;
    SCALEMM_CUDA(cuda, cuOccupancyMaxActiveClusters, &count, function,
                 &launch.config);
    return count;
  }

  Error launch(const LaunchShape &shape, ArrayRef<void *> parameters,
               void *stream) override {
    return repeat(shape, parameters, stream, 1);
  }

  Error repeat(const LaunchShape &shape, ArrayRef<void *> parameters,
               void *stream, int count) {
    Configuration launch(shape, stream);
    for (int i = 0; i < count; ++i)
      SCALEMM_CUDA(cuda, cuLaunchKernelEx, &launch.config, function,
                   const_cast<void **>(parameters.data()), nullptr);
    return Error::success();
  }

private:
  const Driver &cuda;
  int multiprocessors;
  CUmodule module = nullptr;
  CUfunction function = nullptr;
};

class CudaDevice final : public Device {
public:
  CudaDevice(CudaContext context, DeviceInfo description)
      : cuda(context.cuda), context(context),
        description(std::move(description)), pointers(cuda) {}

  const DeviceInfo &info() const override { return description; }

  Error enter() override { return context.enter(); }
  Error checkPointer(const Span &span, void *stream) override {
    return pointers.check(span, stream);
  }

  Expected<DeviceAddress> allocate(uint64_t bytes) override {
    CUdeviceptr address = 0;
    SCALEMM_CUDA(cuda, cuMemAlloc, &address, bytes);
    return address;
  }
  void release(DeviceAddress address) override { cuda.cuMemFree(address); }
  Expected<std::shared_ptr<void>> borrow(uint64_t bytes,
                                         void *stream) override {
    return allocateOnStream(bytes, stream);
  }
  Expected<std::shared_ptr<void>> allocateZeros(uint64_t bytes) override {
    SCALEMM_ASSIGN(std::shared_ptr<void> memory, allocateOnDevice(bytes));
    // The default stream would depend on any blocking one that is captured.
    OutsideCapture outside(cuda);
    CUstream stream = nullptr;
    SCALEMM_CUDA(cuda, cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    scope_exit destroy([&] { cuda.cuStreamDestroy(stream); });
    SCALEMM_CUDA(cuda, cuMemsetD8Async,
                 reinterpret_cast<CUdeviceptr>(memory.get()), 0, bytes, stream);
    SCALEMM_CUDA(cuda, cuStreamSynchronize, stream);
    return memory;
  }

  Error upload(DeviceAddress to, const void *from, uint64_t bytes) override {
    return cuda.check(cuda.cuMemcpyHtoD(to, from, bytes), "cuMemcpyHtoD");
  }
  Error download(void *to, DeviceAddress from, uint64_t bytes) override {
    return cuda.check(cuda.cuMemcpyDtoH(to, from, bytes), "cuMemcpyDtoH");
  }
  Error fill(DeviceAddress to, uint8_t value, uint64_t bytes) override {
    return cuda.check(cuda.cuMemsetD8(to, value, bytes), "cuMemsetD8");
  }

  Error encode(const TensorMapSpec &spec, TensorMap &map) override {
    static_assert(sizeof(TensorMap) == sizeof(CUtensorMap) &&
                  alignof(TensorMap) >= alignof(CUtensorMap));
    constexpr cuuint32_t elementStrides[] = {1, 1, 1, 1, 1};
    CUtensorMapSwizzle swizzle =
        spec.swizzleBytes == 128  ? CU_TENSOR_MAP_SWIZZLE_128B
        : spec.swizzleBytes == 64 ? CU_TENSOR_MAP_SWIZZLE_64B
        : spec.swizzleBytes == 32 ? CU_TENSOR_MAP_SWIZZLE_32B
                                  : CU_TENSOR_MAP_SWIZZLE_NONE;
    SCALEMM_CUDA(cuda, cuTensorMapEncodeTiled,
                 reinterpret_cast<CUtensorMap *>(&map),
                 static_cast<CUtensorMapDataType>(spec.dataType), spec.rank,
                 reinterpret_cast<void *>(spec.address), spec.extents.data(),
                 spec.strides.data(), spec.box.data(), elementStrides,
                 CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle, promotionOf(spec),
                 CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    if (siliconOf(description.arch) != Arch::Sm90a)
      mendSmallTensorMap(spec, map);
    return Error::success();
  }

  Expected<std::unique_ptr<DeviceFunction>>
  load(const KernelImage &image) override {
    if (image.cubin.empty())
      return makeError("a GPU needs a cubin, but {0} was not assembled",
                       image.entry);
    auto function =
        std::make_unique<CudaFunction>(cuda, description.multiprocessors);
    SCALEMM_TRY(function->load(image));
    return function;
  }

  Error synchronize() override {
    return cuda.check(cuda.cuCtxSynchronize(), "cuCtxSynchronize");
  }

private:
  const Driver &cuda;
  CudaContext context;
  DeviceInfo description;
  PointerChecker pointers;
};

} // namespace

Error launchBare(DeviceFunction &function, const LaunchShape &shape,
                 ArrayRef<void *> parameters, void *stream, int count) {
  return static_cast<CudaFunction &>(function).repeat(shape, parameters, stream,
                                                      count);
}

static Expected<DeviceInfo> describe(const Driver &cuda, CUdevice device) {
  char name[256] = {};
  int major = 0;
  int minor = 0;
  DeviceInfo info;
  SCALEMM_CUDA(cuda, cuDeviceGetName, name, sizeof(name) - 1, device);
  SCALEMM_CUDA(cuda, cuDeviceGetAttribute, &major,
               CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
  SCALEMM_CUDA(cuda, cuDeviceGetAttribute, &minor,
               CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
  SCALEMM_CUDA(cuda, cuDeviceGetAttribute, &info.multiprocessors,
               CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device);
  info.name = name;
  std::optional<Arch> arch =
      expectedToOptional(parseArch(formatv("{0}.{1}", major, minor).str()));
  if (!arch)
    return makeError(
        "{0} has compute capability {1}.{2}, but scalemm needs "
        "9.0 (H100, H200), 10.0 (B200), 10.3 (B300), 12.0 (RTX 50, "
        "RTX PRO) or 12.1 (DGX Spark)",
        info.name, major, minor);
  info.arch = *arch;
  return info;
}

Expected<uint64_t> currentContextId() {
  SCALEMM_ASSIGN(CudaContext context, CudaContext::current());
  return context.id;
}

static Expected<std::unique_ptr<Device>>
openCurrentAs(std::optional<Arch> target) {
  SCALEMM_ASSIGN(CudaContext context, CudaContext::current());
  CUdevice device = 0;
  SCALEMM_CUDA(context.cuda, cuCtxGetDevice, &device);
  SCALEMM_ASSIGN(DeviceInfo info, describe(context.cuda, device));
  if (target && siliconOf(*target) != info.arch)
    return makeError("{0} is {1}, but --arch is {2}", info.name,
                     toString(info.arch), toString(*target));
  info.arch = target.value_or(info.arch);
  return std::make_unique<CudaDevice>(context, std::move(info));
}

Expected<std::unique_ptr<Device>> openCurrentGpu() {
  return openCurrentAs(std::nullopt);
}

Expected<DeviceInfo> describeGpu(int ordinal) {
  SCALEMM_ASSIGN(const Driver *cuda, loadDriver());
  CUdevice device = 0;
  SCALEMM_CUDA(*cuda, cuDeviceGet, &device, ordinal);
  return describe(*cuda, device);
}

Expected<std::unique_ptr<Device>> openFirstGpu(std::optional<Arch> target) {
  SCALEMM_ASSIGN(const Driver *cuda, loadDriver());
  int count = 0;
  SCALEMM_CUDA(*cuda, cuDeviceGetCount, &count);
  std::string refusal = "the driver sees no GPU";
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    if (Error error = describeGpu(ordinal).takeError()) {
      refusal = toString(std::move(error));
      continue;
    }
    SCALEMM_TRY(CudaContext::enterPrimary(*cuda, ordinal));
    return openCurrentAs(target);
  }
  return createStringError(refusal);
}

} // namespace scalemm
