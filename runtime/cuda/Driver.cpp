#include "runtime/cuda/Driver.h"

using namespace llvm;

namespace scalemm {

/// For the errors whose cause lies elsewhere than in the call that gives them.
static StringRef causeOf(CUresult result) {
  switch (result) {
  case CUDA_ERROR_ILLEGAL_ADDRESS:
  case CUDA_ERROR_ILLEGAL_INSTRUCTION:
  case CUDA_ERROR_MISALIGNED_ADDRESS:
  case CUDA_ERROR_LAUNCH_FAILED:
  case CUDA_ERROR_ASSERT:
    return " (from an earlier kernel, which has spoiled the context)";
  case CUDA_ERROR_INVALID_HANDLE:
    return " (a stream must be alive, and of the current context)";
  case CUDA_ERROR_NOT_INITIALIZED:
    return " (the child of a fork cannot use its parent's CUDA)";
  case CUDA_ERROR_INVALID_IMAGE:
  case CUDA_ERROR_NO_BINARY_FOR_GPU:
    return " (ptxas may be too new for the driver; `scalemm info` shows both)";
  default:
    return "";
  }
}

Error Driver::failure(CUresult result, const char *call) const {
  const char *name = nullptr;
  const char *text = nullptr;
  if (cuGetErrorName(result, &name) != CUDA_SUCCESS ||
      cuGetErrorString(result, &text) != CUDA_SUCCESS)
    return makeError("{0} failed with CUDA error {1}", call,
                     static_cast<int>(result));
  return makeError("{0} failed with {1}: {2}{3}", call, name, text,
                   causeOf(result));
}

static Expected<Driver> load() {
  SCALEMM_ASSIGN(Library library,
                 Library::open("libcuda.so.1", "a GPU needs NVIDIA's driver"));
  Driver table;
  // An old driver lacks some functions; its version is the clearer complaint.
  decltype(&::cuDriverGetVersion) getVersion = nullptr;
  SCALEMM_TRY(library.bind(getVersion, "cuDriverGetVersion"));
  if (getVersion(&table.version) == CUDA_SUCCESS &&
      table.version < 1000 * cudaMajorVersion)
    return makeError("the NVIDIA driver supports CUDA {0}.{1}, but CUDA {2} is "
                     "needed; install driver 580 or later",
                     table.version / 1000, table.version % 1000 / 10,
                     cudaMajorVersion);
  SCALEMM_DRIVER_FUNCTIONS(SCALEMM_BIND_FUNCTION)
  SCALEMM_CUDA(table, cuInit, 0);
  return table;
}

Expected<const Driver *> loadDriver() {
  static const auto *loaded = new Loaded<Driver>(load());
  return loaded->get();
}

} // namespace scalemm
