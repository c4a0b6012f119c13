#include "runtime/cuda/Nvrtc.h"

#include "compiler/problem/Formats.h"
#include "compiler/problem/Guard.h"
#include "compiler/problem/Targets.h"
#include "runtime/cuda/Toolkit.h"
#include "runtime/support/Try.h"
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
  X(nvrtcGetPTX)                                                               \
  X(nvrtcGetPTXSize)                                                           \
  X(nvrtcGetProgramLog)                                                        \
  X(nvrtcGetProgramLogSize)                                                    \
  X(nvrtcVersion)

using namespace llvm;

namespace scalemm {
namespace {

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
  // Never destroyed: the host's threads may outlive static destructors.
  static const auto *loaded = new Loaded<Nvrtc>(load());
  return loaded->get();
}

Expected<std::string> describeNvrtc() {
  SCALEMM_ASSIGN(const Nvrtc *nvrtc, loadNvrtc());
  return nvrtc->version + ", " + nvrtc->path;
}

static Expected<std::string> compile(const std::string &source,
                                     const std::string &name,
                                     std::vector<const char *> options,
                                     bool ptx) {
  SCALEMM_ASSIGN(const Nvrtc *nvrtc, loadNvrtc());
  nvrtcProgram program = nullptr;
  SCALEMM_TRY(nvrtc->check(nvrtc->nvrtcCreateProgram(
      &program, source.c_str(), name.c_str(), 0, nullptr, nullptr)));
  scope_exit destroy([&] { nvrtc->nvrtcDestroyProgram(&program); });
  auto fetch = [&](auto getSize, auto get) -> Expected<std::string> {
    size_t size = 0;
    SCALEMM_TRY(nvrtc->check(getSize(program, &size)));
    std::string bytes(size, '\0');
    SCALEMM_TRY(nvrtc->check(get(program, bytes.data())));
    return bytes;
  };

  // NVRTC would raise the stack limit of the whole process, which helps only
  // its main thread. Its parser has no limit on nesting.
  constexpr size_t stackBytes = 1 << 30;
  options.insert(options.end(),
                 {"--std=c++17", "--device-as-default-execution-space",
                  "--modify-stack-limit=false"});
  nvrtcResult result = NVRTC_SUCCESS;
  auto run = [&] {
    result =
        nvrtc->nvrtcCompileProgram(program, options.size(), options.data());
    return Error::success();
  };
  SCALEMM_TRY(runGuarded(run, stackBytes));
  SCALEMM_ASSIGN(std::string log, fetch(nvrtc->nvrtcGetProgramLogSize,
                                        nvrtc->nvrtcGetProgramLog));
  SCALEMM_TRY(nvrtc->check(result, StringRef(log).rtrim('\0').rtrim()));
  return ptx ? fetch(nvrtc->nvrtcGetPTXSize, nvrtc->nvrtcGetPTX)
             : fetch(nvrtc->nvrtcGetCUBINSize, nvrtc->nvrtcGetCUBIN);
}

Expected<std::string> compileToCubin(const std::string &source,
                                     const std::string &name, Arch arch) {
  std::string target = "--gpu-architecture=" + toString(siliconOf(arch)).str();
  return compile(source, name, {target.c_str()}, /*ptx=*/false);
}

Expected<std::string> compileToPtx(const std::string &source,
                                   const std::string &name) {
  // NVRTC's cache would initialise the driver, which the children of a later
  // fork could then not use.
  return compile(source, name,
                 {"--gpu-architecture=compute_90",
                  "--relocatable-device-code=true", "--no-cache"},
                 /*ptx=*/true);
}

} // namespace scalemm
