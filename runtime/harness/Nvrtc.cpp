#include "runtime/harness/Nvrtc.h"

#include "compiler/problem/Formats.h"
#include "runtime/Try.h"
#include "runtime/cuda/Toolkit.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/Path.h"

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
  std::string version;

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
  int major = 0;
  int minor = 0;
  SCALEMM_TRY(table.check(table.nvrtcVersion(&major, &minor)));
  table.version = formatv("{0}.{1}", major, minor);
  // NVRTC looks for its other half only on the loader's path, where a wheel's
  // is not. It finds one that is already loaded, and complains if there is
  // none.
  std::string builtins =
      formatv("{0}/libnvrtc-builtins.so.{1}",
              sys::path::parent_path(table.path), table.version);
  consumeError(Library::open(builtins, "").takeError());
  return table;
}

static Expected<const Nvrtc *> loadNvrtc() {
  static const Loaded<Nvrtc> loaded(load());
  return loaded.get();
}

Expected<std::string> describeNvrtc() {
  SCALEMM_ASSIGN(const Nvrtc *nvrtc, loadNvrtc());
  return nvrtc->version + ", " + nvrtc->path;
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
