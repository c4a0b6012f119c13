#ifndef SCALEMM_RUNTIME_BUCKET_H
#define SCALEMM_RUNTIME_BUCKET_H

#include <algorithm>
#include <bit>
#include <cstdint>

namespace scalemm {

/// The M that a kernel for `m` rows is optimised for. There are few, so that a
/// caller whose M varies compiles few kernels. No MMA is narrower than 8.
inline int64_t bucketOf(int64_t m) {
  return static_cast<int64_t>(
      std::bit_ceil(static_cast<uint64_t>(std::clamp<int64_t>(m, 8, 8192))));
}

} // namespace scalemm

#endif // SCALEMM_RUNTIME_BUCKET_H
