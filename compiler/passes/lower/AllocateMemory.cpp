// Expects all buffers and channels to be declared. Leaves each with an offset,
// and the kernel with its totals.

#include "compiler/emit/KernelBuilder.h"
#include "compiler/passes/lower/Lowering.h"
#include "compiler/problem/Hardware.h"
#include "compiler/problem/Targets.h"

using namespace mlir;
using namespace scalemm::tile;

namespace scalemm {
namespace {

class Arena {
public:
  void add(Allocation allocation, Operation *owner, StringAttr attribute) {
    allocations.push_back(allocation);
    owners.emplace_back(owner, attribute);
  }

  /// Writes each offset to its owner's attribute, and returns the total.
  int assign() const {
    MemoryLayout layout = layOut(allocations);
    for (auto [owner, offset] : llvm::zip(owners, layout.offsets))
      owner.first->setAttr(owner.second,
                           Builder(owner.first).getI32IntegerAttr(offset));
    return layout.total;
  }

private:
  SmallVector<Allocation> allocations;
  SmallVector<std::pair<Operation *, StringAttr>> owners;
};

} // namespace

LogicalResult allocateMemory(KernelOp kernel) {
  Arena shared, tensor;
  for (BufferOp op : kernel.getOps<BufferOp>())
    (op.getType().getLayout() == Layout::Tensor ? tensor : shared)
        .add(allocationOf(op.getType()), op, op.getOffsetAttrName());
  for (ChannelOp op : kernel.getOps<ChannelOp>())
    shared.add(barrierAllocation(op.getSlots()), op, op.getOffsetAttrName());
  if (int columns = tensor.assign()) {
    int room =
        targetOf(kernel).tensorMemory ? hardware::tensorMemoryColumns : 0;
    if (columns > room)
      return kernel.emitOpError()
             << "needs " << columns << " columns of tensor memory, but "
             << kernel.getArch() << " has " << room;
    kernel.setTensorColumns(roundTensorColumns(columns));
    shared.add(tensorMemoryAddress, kernel,
               kernel.getTensorAddressOffsetAttrName());
  }
  int bytes = shared.assign();
  if (bytes > targetOf(kernel).sharedBytes)
    return kernel.emitOpError()
           << "needs " << bytes << " bytes of shared memory, but a CTA has "
           << targetOf(kernel).sharedBytes;
  kernel.setSharedBytes(bytes);
  return success();
}

} // namespace scalemm
