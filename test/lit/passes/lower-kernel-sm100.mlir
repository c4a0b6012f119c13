// RUN: scalemm-opt %s --smm-lower='arch=sm_100a through=tile-lower-kernel' | FileCheck %s

#row = #smm.scaling<row, f32>
#mx = #smm.scaling<1x32, f8E8M0FNU>

// Tensor memory is allocated before the roles part, and freed after they meet.
// The next kernel starts only then, as it could take that memory and wait for us.
// CHECK-LABEL: llvm.func @alone
// CHECK-NOT: launch_dependents
// CHECK: nvvm.tcgen05.alloc %{{.*}}, %c64_i32
// CHECK-NEXT: nvvm.tcgen05.relinquish_alloc_permit
// CHECK: nvvm.tcgen05.fence <before>
// CHECK-NEXT: nvvm.barrier0
// CHECK-NEXT: nvvm.tcgen05.fence <after>
// CHECK: nvvm.tcgen05.mma
// CHECK: nvvm.tcgen05.fence <before>
// CHECK-NEXT: nvvm.barrier0
// CHECK: nvvm.tcgen05.fence <after>
// CHECK: nvvm.tcgen05.dealloc %{{.*}}, %c64_i32
smm.gemm @alone lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {schedule = "tile=128x32,stages=3,cluster=1x1,split=1,pair=0,swap=0"}

// A pair allocates and frees together, while both are known to be running.
// They hand over no memory at the end, so that barrier needs no fence.
// CHECK-LABEL: llvm.func @pair
// CHECK: nvvm.cluster.wait
// CHECK: nvvm.tcgen05.alloc {{.*}}<cta_2>
// CHECK: nvvm.tcgen05.mma
// CHECK: nvvm.tcgen05.fence <before>
// CHECK-NEXT: nvvm.cluster.arrive.relaxed
// CHECK-NEXT: nvvm.cluster.wait
// CHECK: nvvm.tcgen05.dealloc {{.*}}<cta_2>
smm.gemm @pair lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {schedule = "tile=128x32,stages=3,cluster=2x1,split=1,pair=1,swap=0"}

// The warps that gather plain scales are one more warpgroup.
// CHECK-LABEL: llvm.func @gathering
// CHECK-SAME: nvvm.reqntid = array<i32: 512>
smm.gemm @gathering lhs(f8E4M3FN, #mx) rhs(f8E4M3FN, #mx) n = 512 k = 512 -> bf16
    {schedule = "tile=128x64,stages=3,cluster=1x1,split=1,pair=0,swap=0"}
