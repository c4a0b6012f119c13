#include "runtime/simulator/machine/TensorMap.h"

#include "runtime/support/Try.h"
#include "llvm/ADT/STLExtras.h"

#include <cstring>

using namespace llvm;

namespace scalemm::sim {
namespace {

constexpr uint64_t signature = 0x70616D726F736E74;

struct Encoded {
  uint64_t signature;
  /// CUTLASS edits a bit of this word, as it would in a driver's map.
  uint64_t unused;
  TensorMapSpec spec;
};
static_assert(sizeof(Encoded) == sizeof(TensorMap));

} // namespace

unsigned elementBits(const TensorMapSpec &spec) {
  switch (MapType(spec.dataType)) {
  case MapType::U4Packed:
  case MapType::U4Padded:
    return 4;
  case MapType::U6Padded:
    return 6;
  case MapType::U8:
    return 8;
  case MapType::U16:
  case MapType::F16:
  case MapType::BF16:
    return 16;
  case MapType::U32:
  case MapType::S32:
  case MapType::F32:
    return 32;
  case MapType::U64:
  case MapType::S64:
  case MapType::F64:
    return 64;
  }
  return 0;
}

uint32_t boxRowBytes(const TensorMapSpec &spec) {
  return spec.box[0] * (isPadded(spec) ? 8 : elementBits(spec)) / 8;
}

static Error checkDimensions(const TensorMapSpec &spec, unsigned alignment) {
  for (int dim = 0; dim < spec.rank; ++dim) {
    if (spec.extents[dim] < 1 || spec.extents[dim] > uint64_t(1) << 32)
      return makeError("extent {0} is {1}, not 1 to 2^32", dim,
                       spec.extents[dim]);
    if (spec.box[dim] < 1 || spec.box[dim] > 256)
      return makeError("box extent {0} is {1}, not 1 to 256", dim,
                       spec.box[dim]);
    uint64_t stride = dim ? spec.strides[dim - 1] : 0;
    if (stride % alignment || stride >> 40)
      return makeError("stride {0} is {1}, not a multiple of {2} below 2^40",
                       dim, stride, alignment);
  }
  return Error::success();
}

static Error check(const TensorMapSpec &spec) {
  if (!elementBits(spec))
    return makeError("data type {0} is not modelled", spec.dataType);
  if (spec.rank < 1 || spec.rank > 5)
    return makeError("the rank is {0}, not 1 to 5", spec.rank);
  if (!is_contained({0, 32, 64, 128}, spec.swizzleBytes))
    return makeError("there is no swizzle of {0} bytes", spec.swizzleBytes);
  bool padded = isPadded(spec);
  unsigned alignment = padded ? 32 : 16;
  if (spec.address % alignment)
    return makeError("the address {0:x} is not a multiple of {1}", spec.address,
                     alignment);
  SCALEMM_TRY(checkDimensions(spec, alignment));
  if (padded && (spec.box[0] != 128 || spec.extents[0] % 128))
    return makeError("padded data needs an inner box of 128 and an inner "
                     "extent that is a multiple of it, not {0} and {1}",
                     spec.box[0], spec.extents[0]);
  if (spec.extents[0] * elementBits(spec) % 8)
    return makeError("the inner extent {0} of 4-bit data is odd",
                     spec.extents[0]);
  if (spec.box[0] * elementBits(spec) % 128)
    return makeError("the inner box of {0} elements is not a multiple of 16 "
                     "bytes",
                     spec.box[0]);
  int rowBytes = boxRowBytes(spec);
  if (spec.swizzleBytes && rowBytes > spec.swizzleBytes)
    return makeError("the inner box of {0} bytes exceeds the swizzle of {1}",
                     rowBytes, spec.swizzleBytes);
  if (rowBytes < spec.swizzleBytes)
    return makeError("an inner box of {0} bytes under a swizzle of {1} is not "
                     "modelled",
                     rowBytes, spec.swizzleBytes);
  return Error::success();
}

Error encodeTensorMap(const TensorMapSpec &spec, TensorMap &map) {
  SCALEMM_TRY(withContext("illegal tensor map", check(spec)));
  Encoded encoded = {signature, 0, spec};
  std::memcpy(map.bytes.data(), &encoded, sizeof(encoded));
  return Error::success();
}

std::optional<TensorMapSpec> decodeTensorMap(const uint8_t *bytes) {
  Encoded encoded;
  std::memcpy(&encoded, bytes, sizeof(encoded));
  if (encoded.signature != signature || errorToBool(check(encoded.spec)))
    return std::nullopt;
  return encoded.spec;
}

} // namespace scalemm::sim
