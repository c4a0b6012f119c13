#include "runtime/cache/KernelCache.h"

#include "llvm/ADT/ScopeExit.h"

using namespace llvm;

namespace scalemm {

constexpr const char *notKept = "kernels are not kept on disk: ";

KernelCache::KernelCache(Expected<CacheSettings> settings, Warn warn)
    : warn(std::move(warn)) {
  report(settings ? DiskCache::open(*settings).moveInto(disk)
                  : settings.takeError());
}

void KernelCache::report(Error error) {
  if (!error)
    return;
  std::string message = notKept + toString(std::move(error));
  std::lock_guard lock(mutex);
  if (warning.empty())
    warn(warning = message);
}

Error KernelCache::trouble() {
  std::lock_guard lock(mutex);
  return warning.empty() ? Error::success() : createStringError(warning);
}

Error KernelCache::keep(const CacheKey &key, Build build) {
  if (!disk)
    return trouble();
  SCALEMM_ASSIGN(const KernelBinary *binary, get(key, build));
  // Memory may have had it since before the disk was cleared, or was full.
  if (disk->find(key))
    return Error::success();
  if (Error error = disk->store(key, *binary))
    return createStringError(notKept + toString(std::move(error)));
  return Error::success();
}

Expected<KernelBinary> KernelCache::fetch(const CacheKey &key, Build build) {
  if (!disk)
    return build();
  if (std::optional<KernelBinary> found = disk->find(key))
    return std::move(*found);
  std::optional<FileLock> lock = disk->lock(key);
  scope_exit retire([&] { disk->retireLock(key); });
  if (std::optional<KernelBinary> found = disk->find(key))
    return std::move(*found);
  SCALEMM_ASSIGN(KernelBinary binary, build());
  report(disk->store(key, binary));
  return binary;
}

Expected<const KernelBinary *> KernelCache::get(const CacheKey &key,
                                                Build build) {
  return memory.get(key, [&] { return fetch(key, build); });
}

} // namespace scalemm
