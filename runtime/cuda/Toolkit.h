// Finds NVIDIA's libraries and programs when they are first needed.

#ifndef SCALEMM_RUNTIME_CUDA_TOOLKIT_H
#define SCALEMM_RUNTIME_CUDA_TOOLKIT_H

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <string>
#include <vector>

namespace scalemm {

/// The first CUDA release that takes the PTX we emit.
constexpr int cudaMajorVersion = 13;

/// Folders that may hold a toolkit, in order of preference: $CUDA_HOME,
/// $CUDA_PATH, the build's own, NVIDIA's wheels where pip installed us,
/// /usr/local/cuda, and those wheels in other Python environments.
std::vector<std::string> toolkitRoots();

/// Names a wheel's folder that only the host knows, as Python does its own.
void addToolkitRoot(std::string root);

/// A shared library that stays loaded.
class Library {
public:
  /// Tries the loader's path, then `toolkitRoots`. `remedy` ends the error.
  static llvm::Expected<Library> open(llvm::StringRef name,
                                      llvm::StringRef remedy);

  template <typename Function>
  llvm::Error bind(Function *&function, const char *symbol) const {
    llvm::Expected<void *> address = find(symbol);
    if (!address)
      return address.takeError();
    function = reinterpret_cast<Function *>(*address);
    return llvm::Error::success();
  }

  std::string path() const;

private:
  explicit Library(void *handle) : handle(handle) {}
  llvm::Expected<void *> find(const char *symbol) const;

  void *handle;
};

/// Keeps the outcome of a one-time load, so that each caller gets its error.
template <typename T>
class Loaded {
public:
  explicit Loaded(llvm::Expected<T> outcome) {
    if (outcome)
      value = std::move(*outcome);
    else
      failure = llvm::toString(outcome.takeError());
  }

  llvm::Expected<const T *> get() const {
    if (!failure.empty())
      return llvm::createStringError(failure);
    return &value;
  }

private:
  T value = {};
  std::string failure;
};

} // namespace scalemm

// For tables of functions. NVIDIA's headers rename functions to their current
// version with macros, which must expand before the name becomes a string.
#define SCALEMM_SYMBOL_NAME(name) #name
// NOLINTNEXTLINE(bugprone-macro-parentheses): `name` is declared.
#define SCALEMM_DECLARE_FUNCTION(name) decltype(&::name) name = nullptr;
#define SCALEMM_BIND_FUNCTION(name)                                            \
  SCALEMM_TRY(library.bind(table.name, SCALEMM_SYMBOL_NAME(name)));

#endif // SCALEMM_RUNTIME_CUDA_TOOLKIT_H
