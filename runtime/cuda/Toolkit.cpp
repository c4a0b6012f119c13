#include "runtime/cuda/Toolkit.h"

#include "runtime/Files.h"
#include "runtime/Try.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

#include <dlfcn.h>
#include <link.h>

using namespace llvm;

namespace scalemm {

/// The prefixes under which Python packages may be installed.
static std::vector<std::string> pythonPrefixes() {
  std::vector<std::string> prefixes = {environment("VIRTUAL_ENV"),
                                       environment("CONDA_PREFIX")};
  if (std::string home = environment("HOME"); !home.empty())
    prefixes.push_back(home + "/.local");
  std::string path = environment("PATH");
  for (StringRef folder : split(path, ':'))
    prefixes.push_back(sys::path::parent_path(folder).str());
  erase_if(prefixes, [](StringRef p) { return !sys::path::is_absolute(p); });
  return prefixes;
}

std::vector<std::string> toolkitRoots() {
  std::vector<std::string> roots;
  auto add = [&](const std::string &root) {
    if (!root.empty() && !is_contained(roots, root) &&
        sys::fs::is_directory(root))
      roots.push_back(root);
  };
  add(environment("CUDA_HOME"));
  add(environment("CUDA_PATH"));
  add(SCALEMM_CUDA_ROOT);
  add("/usr/local/cuda");
  for (const std::string &prefix : pythonPrefixes()) {
    if (!sys::fs::exists(prefix + "/bin/python3") &&
        !StringRef(prefix).ends_with("/.local"))
      continue;
    std::error_code failed;
    for (sys::fs::directory_iterator entry(prefix + "/lib", failed), end;
         !failed && entry != end; entry.increment(failed))
      if (sys::path::filename(entry->path()).starts_with("python3"))
        for (StringRef packages : {"site-packages", "dist-packages"})
          add(formatv("{0}/{1}/nvidia/cu{2}", entry->path(), packages,
                      cudaMajorVersion));
  }
  return roots;
}

Expected<Library> Library::open(StringRef name, StringRef remedy) {
  constexpr int flags = RTLD_LAZY | RTLD_LOCAL;
  if (void *handle = ::dlopen(name.str().c_str(), flags))
    return Library(handle);
  std::string reason = ::dlerror();
  for (const std::string &root : toolkitRoots()) {
    for (const char *folder : {"/lib64/", "/lib/"}) {
      std::string path = root + folder + name.str();
      if (!sys::fs::exists(path))
        continue;
      if (void *handle = ::dlopen(path.c_str(), flags))
        return Library(handle);
      reason = ::dlerror();
    }
  }
  return makeError("{0}; {1}", reason, remedy);
}

std::string Library::path() const {
  link_map *map = nullptr;
  return ::dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void *>(&map)) == 0
             ? map->l_name
             : "a library";
}

Expected<void *> Library::find(const char *symbol) const {
  if (void *address = ::dlsym(handle, symbol))
    return address;
  return makeError("{0} has no {1}; one from CUDA {2} is needed", path(),
                   symbol, cudaMajorVersion);
}

} // namespace scalemm
