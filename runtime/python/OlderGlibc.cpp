// Stands in for the one function that would tie the module to glibc 2.36.

#include <cerrno>
#include <cstdint>
#include <cstdlib>
#include <sys/random.h>

/// LLVM calls it to name temporary files.
extern "C" uint32_t arc4random() noexcept {
  uint32_t value = 0;
  while (::getrandom(&value, sizeof(value), 0) < 0)
    if (errno != EINTR)
      std::abort(); // As glibc's does: it has no way to report a failure.
  return value;
}
