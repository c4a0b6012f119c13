// The stored form of a kernel, described in docs/reference/files.md.

#ifndef SCALEMM_RUNTIME_CACHE_ENTRY_H
#define SCALEMM_RUNTIME_CACHE_ENTRY_H

#include "runtime/cache/KernelFile.h"
#include "runtime/launch/KernelBinary.h"

namespace scalemm {

/// Everything that changes a cubin.
struct CacheKey {
  std::string problem;
  std::string schedule;
  std::string arch;
  std::string compiler;
  std::string assembler;

  auto operator<=>(const CacheKey &) const = default;
};

struct CacheEntry {
  CacheKey key;
  /// Without its PTX.
  KernelBinary binary;
};

std::string encodeEntry(const CacheKey &key, const KernelBinary &binary);

/// Fails on anything but a whole entry.
llvm::Expected<CacheEntry> decodeEntry(llvm::StringRef bytes);

} // namespace scalemm

#endif // SCALEMM_RUNTIME_CACHE_ENTRY_H
