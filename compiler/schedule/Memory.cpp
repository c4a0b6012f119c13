#include "compiler/schedule/Memory.h"

#include "compiler/schedule/Hardware.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

namespace scalemm {

int Allocation::slotStride() const {
  return llvm::alignTo(size, alignment) - overlap;
}

Allocation barrierAllocation(int slots) {
  return {2 * slots, hardware::barrierBytes, hardware::barrierBytes};
}

MemoryLayout layOut(llvm::ArrayRef<Allocation> allocations) {
  MemoryLayout layout;
  layout.offsets.resize(allocations.size());
  // Falling alignment leaves no gaps, so the total is the same in any order.
  for (int alignment = 1024; alignment; alignment /= 2)
    for (auto [allocation, offset] : llvm::zip(allocations, layout.offsets))
      if (allocation.alignment == alignment) {
        offset = layout.total;
        layout.total +=
            allocation.slots * allocation.slotStride() + allocation.overlap;
      }
  return layout;
}

int roundTensorColumns(int columns) {
  return std::max<int>(32, llvm::PowerOf2Ceil(columns));
}

} // namespace scalemm
