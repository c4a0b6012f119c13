// RUN: scalemm-opt %s --smm-lower='arch=sm_90a through=tile-lower-stores' | FileCheck %s
// RUN: scalemm-opt %s --smm-lower='arch=sm_100a through=tile-lower-stores' | FileCheck %s

#row = #smm.scaling<row, f32>

// A warp waits for its box, fills it and fences before one lane starts the copy.
// It outlives its last copy.
// CHECK-LABEL: tile.kernel @staged
// CHECK: nvvm.cp.async.bulk.wait_group 0 {read}
// CHECK: nvvm.bar.warp.sync
// CHECK: llvm.fptrunc {{.*}} to vector<2xbf16>
// CHECK: nvvm.stmatrix {{.*}}mma_layout<row>
// CHECK-NEXT: nvvm.fence.proxy {{.*}}async.shared
// CHECK: nvvm.bar.warp.sync
// CHECK: nvvm.elect.sync
// CHECK: nvvm.cp.async.bulk.tensor.global.shared.cta
// CHECK-NEXT: nvvm.cp.async.bulk.commit.group
// CHECK: nvvm.cp.async.bulk.wait_group 0 {read}
// CHECK-NEXT: }
// CHECK-NEXT: tile.role
smm.gemm @staged lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {schedule = "tile=128x16,stages=3,cluster=1x1,split=1,pair=0,swap=0,offload=0"}

// Under swap, stmatrix transposes on the way.
// CHECK-LABEL: tile.kernel @swapped
// CHECK: llvm.fptrunc {{.*}} to vector<2xf16>
// CHECK: nvvm.stmatrix {{.*}}mma_layout<col>
smm.gemm @swapped lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> f16
    {schedule = "tile=128x16,stages=3,cluster=1x1,split=1,pair=0,swap=1,offload=0"}

// stmatrix moves 16-bit values only.
// CHECK-LABEL: tile.kernel @f32
// CHECK-NOT: nvvm.stmatrix
// CHECK-COUNT-4: llvm.store {{.*}} vector<2xf32>, !llvm.ptr<3>
// CHECK: nvvm.cp.async.bulk.tensor.global.shared.cta
smm.gemm @f32 lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> f32
    {schedule = "tile=128x16,stages=3,cluster=1x1,split=1,pair=0,swap=0,offload=0"}

// With no tensor map, each element is stored if it lies inside D. A piece's reads
// of C are all in flight before the first store, and one outside D is skipped.
// CHECK-LABEL: tile.kernel @direct
// CHECK-NOT: st.global
// CHECK: %[[INSIDE:.*]] = arith.andi %{{[0-9]+}}, %{{[0-9]+}} : i1
// CHECK-NEXT: scf.if %[[INSIDE]]
// CHECK-NOT: st.global
// CHECK-COUNT-8: @$1 ld.global.b32
// CHECK-COUNT-8: @$0 st.global.b16
// CHECK-NOT: cp.async.bulk
smm.gemm @direct lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 101 k = 512 c(f32) -> bf16
    {schedule = "tile=128x16,stages=3,cluster=1x1,split=1,pair=0,swap=0,offload=0"}
