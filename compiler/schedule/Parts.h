// The GPUs that the cost model stands for. Blackwell's constants are Hopper's,
// scaled by the data sheets. None of them is measured.

#ifndef SCALEMM_COMPILER_SCHEDULE_PARTS_H
#define SCALEMM_COMPILER_SCHEDULE_PARTS_H

#include "compiler/problem/Targets.h"
#include "compiler/schedule/Machine.h"

namespace scalemm {

/// Dense FP8 operations and memory traffic per second.
struct DataSheet {
  int multiprocessors;
  double teraflops, terabytes;
};

struct Part : DataSheet {
  Machine machine;
  /// Nanoseconds for each byte that one SM draws from device memory, or 0 where
  /// the machine's fit has that limit in it.
  double streamPerByte = 0;
  /// Where memory is the limit, a schedule that occupies less than this share
  /// of the SMs is a last resort.
  double leastShare = 0;
};

constexpr Part h100 = {{132, 1979, 3.35}, hopper};

constexpr Part scaledFromHopper(DataSheet sheet) {
  Machine machine = hopper;
  // A cell is 256 operations.
  machine.mmaPerCell = 0.256 * sheet.multiprocessors / sheet.teraflops;
  for (double *cost : {&machine.memoryPerByte, &machine.cachePerRow,
                       &machine.expandPerByte, &machine.foldPerElement})
    *cost *= h100.terabytes / sheet.terabytes;
  for (double *cost : {&machine.powerPerCell, &machine.powerPerRow,
                       &machine.powerPerRead, &machine.powerPerPromotion})
    *cost *= h100.teraflops / sheet.teraflops;
  // The fit lets Hopper's limits add up, as its MMAs' rate is fitted too.
  machine.blockOverlap = machine.unpromotedOverlap = 4;
  machine.unhidden = 0;
  machine.inOrder = hopperWeightOnly.inOrder;
  // An SM keeps about 64 KiB in flight, for a little over a microsecond. An
  // H100 can so leave half its SMs idle, but a B200 hardly any.
  return {sheet, machine, 1 / 56.0};
}

constexpr Part b200 = [] {
  Part part = scaledFromHopper({148, 4500, 8});
  part.leastShare = 0.85;
  // The MMAs have a thread and a memory of their own.
  part.machine.promotionDrag = part.machine.perRowPart = 0;
  // All decoding waits on one warp for each scheduler.
  part.machine.decodeLatency = 170;
  // Wide clusters leave SMs idle for certain, and gain an unknown amount.
  part.machine.perSharer = 0.05;
  return part;
}();

constexpr Part rtx5090 = scaledFromHopper({170, 838, 1.792});

constexpr const Part &partOf(Arch arch) {
  switch (capabilitiesOf(arch).core) {
  case TensorCore::Tcgen05:
    return b200;
  case TensorCore::MmaSync:
    return rtx5090;
  case TensorCore::Wgmma:
    break;
  }
  return h100;
}

} // namespace scalemm

#endif // SCALEMM_COMPILER_SCHEDULE_PARTS_H
