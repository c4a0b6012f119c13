// What the mock driver says of itself and of its GPU. MOCK_CUDA_VERSION and
// MOCK_CUDA_CAPABILITY, as in 12080 and 89, make them others.
// MOCK_CUDA_FORBID_INIT ends a process that initialises it.

#include "compiler/problem/Formats.h"
#include "test/unit/mock_cuda/Api.h"
#include "test/unit/mock_cuda/Machine.h"

#include <cstdio>

static int setting(const char *name, int usual) {
  int value = 0;
  return llvm::StringRef(std::getenv(name)).getAsInteger(10, value) ? usual
                                                                    : value;
}

scalemm::Arch scalemm::mock::Machine::arch() {
  std::string name = std::to_string(setting("MOCK_CUDA_CAPABILITY", 90));
  return llvm::expectedToOptional(parseArch(name)).value_or(Arch::Sm90a);
}

CUresult cuInit(unsigned) {
  if (std::getenv("MOCK_CUDA_FORBID_INIT"))
    std::abort();
  return CUDA_SUCCESS;
}
CUresult cuDriverGetVersion(int *version) {
  return give(version, setting("MOCK_CUDA_VERSION", 13000));
}
/// NVRTC asks any driver that it finds for its cache.
CUresult cuGetExportTable(const void **, const CUuuid *) {
  return CUDA_ERROR_NOT_SUPPORTED;
}
CUresult cuGetErrorName(CUresult error, const char **name) {
  switch (error) {
  case CUDA_ERROR_ILLEGAL_ADDRESS:
    return give(name, "CUDA_ERROR_ILLEGAL_ADDRESS");
  case CUDA_ERROR_INVALID_HANDLE:
    return give(name, "CUDA_ERROR_INVALID_HANDLE");
  case CUDA_ERROR_INVALID_IMAGE:
    return give(name, "CUDA_ERROR_INVALID_IMAGE");
  case CUDA_ERROR_OUT_OF_MEMORY:
    return give(name, "CUDA_ERROR_OUT_OF_MEMORY");
  default:
    return CUDA_ERROR_INVALID_VALUE;
  }
}
CUresult cuGetErrorString(CUresult, const char **text) {
  return give(text, "from the mock driver");
}

CUresult cuDeviceGetCount(int *count) { return give(count, 1); }
CUresult cuDeviceGet(CUdevice *device, int) { return give(device, 0); }
CUresult cuDeviceGetName(char *name, int size, CUdevice) {
  std::snprintf(name, size, "Mock GPU");
  return CUDA_SUCCESS;
}
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute,
                              CUdevice) {
  int capability = setting("MOCK_CUDA_CAPABILITY", 90);
  switch (attribute) {
  case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
    return give(value, scalemm::mock::Machine::multiprocessors);
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
    return give(value, capability / 10);
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
    return give(value, capability % 10);
  default:
    return give(value, 0);
  }
}
