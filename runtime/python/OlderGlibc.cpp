// Stands in for the one function that would tie the module to glibc 2.36.

#include <chrono>
#include <cstdint>
#include <random>
#include <unistd.h>

/// LLVM calls it to name temporary files. It opens them exclusively and tries
/// again, so the names need not be secret, and this need never fail.
extern "C" uint32_t arc4random() noexcept {
  auto now = std::chrono::steady_clock::now().time_since_epoch().count();
  return std::mt19937_64(uint64_t(now) ^ uint64_t(::gettid()) << 40)();
}
