// The simulator's own content for the opaque bytes of a tensor map.

#ifndef SCALEMM_RUNTIME_SIMULATOR_MACHINE_TENSORMAP_H
#define SCALEMM_RUNTIME_SIMULATOR_MACHINE_TENSORMAP_H

#include "runtime/device/Device.h"

#include <optional>

namespace scalemm::sim {

/// The values of CUtensorMapDataType.
enum class MapType {
  U8,
  U16,
  U32,
  S32,
  U64,
  S64,
  F16,
  F32,
  F64,
  BF16,
  U4Packed = 13,
  U4Padded = 14,
  U6Padded = 15,
};

/// Checks `spec` against the rules of cuTensorMapEncodeTiled.
llvm::Error encodeTensorMap(const TensorMapSpec &spec, TensorMap &map);
/// Null unless `encodeTensorMap` wrote these 128 bytes.
std::optional<TensorMapSpec> decodeTensorMap(const uint8_t *bytes);

/// Whether an element of 4 or 6 bits takes up a byte of shared memory.
inline bool isPadded(const TensorMapSpec &spec) {
  return MapType(spec.dataType) >= MapType::U4Padded;
}
/// The size of an element in global memory, or 0 for an unknown type.
unsigned elementBits(const TensorMapSpec &spec);
/// The size of one row of the box in shared memory.
uint32_t boxRowBytes(const TensorMapSpec &spec);

/// Where a swizzle of `width` bytes, or 0 for none, puts a shared address.
inline uint32_t swizzle(uint32_t address, unsigned width) {
  return width ? address ^ (address >> 3 & (width - 16)) : address;
}

} // namespace scalemm::sim

#endif // SCALEMM_RUNTIME_SIMULATOR_MACHINE_TENSORMAP_H
