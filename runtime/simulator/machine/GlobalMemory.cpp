#include "runtime/simulator/machine/GlobalMemory.h"

#include "compiler/problem/Error.h"
#include "llvm/Support/MathExtras.h"

#include <cstring>

using namespace llvm;

namespace scalemm::sim {

constexpr uint64_t pageBytes = 1 << 16;
constexpr uint64_t largestAllocation = uint64_t(1) << 38;
/// Wide enough that an overflowed 32-bit offset lands in no other allocation.
constexpr uint64_t gapBytes = uint64_t(1) << 33;

Expected<uint64_t> GlobalMemory::allocate(uint64_t bytes) {
  Allocation allocation;
  if (bytes <= largestAllocation)
    allocation.data.reset(static_cast<uint8_t *>(std::malloc(bytes + 1)));
  if (!allocation.data)
    return makeError("the simulator cannot allocate {0} bytes", bytes);
  uint64_t address = allocation.address = nextAddress;
  allocation.bytes = bytes;
  allocation.pendingFill.assign(divideCeil(bytes, pageBytes), poison);
  allocations.emplace(address, std::move(allocation));
  nextAddress = alignTo(address + bytes + gapBytes, pageBytes);
  return address;
}

GlobalMemory::Allocation *GlobalMemory::holder(uint64_t address,
                                               uint64_t bytes) {
  auto after = allocations.upper_bound(address);
  if (after == allocations.begin())
    return nullptr;
  Allocation &allocation = std::prev(after)->second;
  uint64_t offset = address - allocation.address;
  bool inside =
      offset <= allocation.bytes && bytes <= allocation.bytes - offset;
  return inside ? &allocation : nullptr;
}

uint8_t *GlobalMemory::find(uint64_t address, uint64_t bytes) {
  Allocation *allocation = holder(address, bytes);
  if (!allocation)
    return nullptr;
  uint64_t offset = address - allocation->address;
  for (uint64_t start = alignDown(offset, pageBytes); start < offset + bytes;
       start += pageBytes) {
    std::optional<uint8_t> &fill = allocation->pendingFill[start / pageBytes];
    if (fill)
      std::memset(allocation->data.get() + start, *fill,
                  std::min(pageBytes, allocation->bytes - start));
    fill.reset();
  }
  return allocation->data.get() + offset;
}

bool GlobalMemory::fill(uint64_t address, uint8_t value, uint64_t bytes) {
  Allocation *allocation = holder(address, bytes);
  if (!allocation)
    return false;
  for (uint64_t end = address + bytes; address < end;) {
    uint64_t length = std::min(end - address, pageBytes - address % pageBytes);
    if (length == pageBytes)
      allocation->pendingFill[(address - allocation->address) / pageBytes] =
          value;
    else
      std::memset(find(address, length), value, length);
    address += length;
  }
  return true;
}

std::string GlobalMemory::describeMiss(uint64_t address, uint64_t bytes) const {
  std::string text = formatv("out of bounds: {0} bytes at global address {1:x}",
                             bytes, address);
  auto after = allocations.upper_bound(address + gapBytes / 2);
  if (after != allocations.begin()) {
    const Allocation &nearest = std::prev(after)->second;
    if (address < nearest.address + nearest.bytes + gapBytes / 2)
      return formatv("{0}, which is offset {1} of an allocation of {2} bytes",
                     text, int64_t(address - nearest.address), nearest.bytes);
  }
  return text + ", which is near no allocation";
}

} // namespace scalemm::sim
