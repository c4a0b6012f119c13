#ifndef SCALEMM_RUNTIME_CUDA_TENSORMAPERRATUM_H
#define SCALEMM_RUNTIME_CUDA_TENSORMAPERRATUM_H

#include "compiler/problem/Launch.h"
#include "runtime/device/Device.h"

namespace scalemm {

/// On Blackwell, drivers set a bit in the map of a small, padded tensor that
/// lets TMA fault past its end. CUTLASS clears it too. No driver version is
/// known to be safe, so none is tested for.
inline void mendSmallTensorMap(const TensorMapSpec &spec, TensorMap &map) {
  constexpr uint64_t smallBytes = 128 << 10;
  constexpr int bit = 64 + 21;
  uint64_t span = spec.extents[0] * mapBits(MapType(spec.dataType)) / 8;
  for (int i = 1; i < spec.rank; ++i)
    if (spec.extents[i] != TensorMapRule::unbounded.factor)
      span += (spec.extents[i] - 1) * spec.strides[i - 1];
  if (span < smallBytes)
    map.bytes[bit / 8] &= ~(1 << bit % 8);
}

} // namespace scalemm

#endif // SCALEMM_RUNTIME_CUDA_TENSORMAPERRATUM_H
