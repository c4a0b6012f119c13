#include "tools/harness/Nvrtc.h"

#include "compiler/problem/Formats.h"
#include "runtime/Try.h"
#include "runtime/cuda/Toolkit.h"
#include "llvm/ADT/ScopeExit.h"

#include <nvrtc.h>

#define SCALEMM_NVRTC_FUNCTIONS(X)                                             \
  X(nvrtcCompileProgram)                                                       \
  X(nvrtcCreateProgram)                                                        \
  X(nvrtcDestroyProgram)                                                       \
  X(nvrtcGetCUBIN)                                                             \
  X(nvrtcGetCUBINSize)                                                         \
  X(nvrtcGetErrorString)                                                       \
  X(nvrtcGetProgramLog)                                                        \
  X(nvrtcGetProgramLogSize)                                                    \
  X(nvrtcVersion)

using namespace llvm;

namespace scalemm {
namespace {

constexpr const char *source =
#include "HarnessKernels.inc"
    ;

struct Nvrtc {
  SCALEMM_NVRTC_FUNCTIONS(SCALEMM_DECLARE_FUNCTION)
  std::string path;

  Error check(nvrtcResult result, StringRef log = {}) const {
    if (result == NVRTC_SUCCESS)
      return Error::success();
    return makeError("NVRTC failed with {0}\n{1}", nvrtcGetErrorString(result),
                     log);
  }
};

} // namespace

static Expected<Nvrtc> load() {
  SCALEMM_ASSIGN(Library library,
                 Library::open("libnvrtc.so.13",
                               "set CUDA_HOME to a CUDA 13 toolkit, or run "
                               "`pip install nvidia-cuda-nvrtc`"));
  Nvrtc table;
  SCALEMM_NVRTC_FUNCTIONS(SCALEMM_BIND_FUNCTION)
  table.path = library.path();
  return table;
}

static Expected<const Nvrtc *> loadNvrtc() {
  static const Loaded<Nvrtc> loaded(load());
  return loaded.get();
}

Expected<std::string> describeNvrtc() {
  SCALEMM_ASSIGN(const Nvrtc *nvrtc, loadNvrtc());
  int major = 0;
  int minor = 0;
  SCALEMM_TRY(nvrtc->check(nvrtc->nvrtcVersion(&major, &minor)));
  return formatv("{0}.{1}, {2}", major, minor, nvrtc->path).str();
}

Expected<std::string> compileHarnessKernels(Arch arch) {
  SCALEMM_ASSIGN(const Nvrtc *nvrtc, loadNvrtc());
  nvrtcProgram program = nullptr;
  SCALEMM_TRY(nvrtc->check(nvrtc->nvrtcCreateProgram(
      &program, source, "Kernels.cu", 0, nullptr, nullptr)));
  scope_exit destroy([&] { nvrtc->nvrtcDestroyProgram(&program); });

  std::string target = "--gpu-architecture=" + toString(arch).str();
  const char *options[] = {target.c_str(), "--std=c++17",
                           "--device-as-default-execution-space"};
  nvrtcResult result =
      nvrtc->nvrtcCompileProgram(program, std::size(options), options);
  size_t size = 0;
  SCALEMM_TRY(nvrtc->check(nvrtc->nvrtcGetProgramLogSize(program, &size)));
  std::string log(size, '\0');
  SCALEMM_TRY(nvrtc->check(nvrtc->nvrtcGetProgramLog(program, log.data())));
  SCALEMM_TRY(nvrtc->check(result, StringRef(log).rtrim('\0')));

  SCALEMM_TRY(nvrtc->check(nvrtc->nvrtcGetCUBINSize(program, &size)));
  std::string cubin(size, '\0');
  SCALEMM_TRY(nvrtc->check(nvrtc->nvrtcGetCUBIN(program, cubin.data())));
  return cubin;
}

} // namespace scalemm
