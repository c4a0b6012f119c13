// RUN: scalemm-opt %s --smm-lower='arch=sm_90a through=tile-lower-transfers' | FileCheck %s
// RUN: scalemm-opt %s --smm-lower='arch=sm_100a through=tile-lower-transfers' | FileCheck %s

#tensor = #smm.scaling<tensor, f32>
#row = #smm.scaling<row, f32>
#b1x128 = #smm.scaling<1x128, f32>

// A goes to ranks r and r + 2, and B to two neighbours.
// CHECK-LABEL: tile.kernel @multicast
// CHECK: %[[ACROSS:.*]] = arith.shli %c5_i32
// CHECK-NEXT: %[[A_MASK:.*]] = arith.trunci %[[ACROSS]] : i32 to i16
// CHECK: nvvm.cp.async.bulk.tensor.shared.cluster.global {{.*}} multicast_mask = %[[A_MASK]]
// CHECK: %[[DOWN:.*]] = arith.shli %c3_i32
// CHECK-NEXT: %[[B_MASK:.*]] = arith.trunci %[[DOWN]] : i32 to i16
// CHECK: nvvm.cp.async.bulk.tensor.shared.cluster.global {{.*}} multicast_mask = %[[B_MASK]]
smm.gemm @multicast lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {schedule = "tile=128x16,stages=3,cluster=2x2,split=1,pair=0,swap=0"}

// CHECK-LABEL: tile.kernel @prefetch
// CHECK-COUNT-2: nvvm.cp.async.bulk.tensor.shared.cluster.global
// CHECK-COUNT-2: nvvm.cp.async.bulk.tensor.prefetch
smm.gemm @prefetch lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {schedule = "tile=128x16,stages=3,cluster=1x1,split=1,pair=0,swap=0,prefetch=2"}

// Scales along K are copied asynchronously, from any strides. Rows past the end
// are clamped, so nothing is read outside the caller's buffer.
// CHECK-LABEL: tile.kernel @block_scales
// CHECK: tile.role "scales"
// CHECK: tile.parameter column_stride "b_scale"
// CHECK: arith.minui %{{.*}}, %c499_i32
// CHECK: tile.parameter row_stride "b_scale"
// CHECK: nvvm.cp.async.shared.global %{{.*}}, 4,
smm.gemm @block_scales lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #b1x128) n = 500 k = 512 -> bf16
    {schedule = "tile=128x16,stages=3,cluster=1x1,split=1,pair=0,swap=0"}

// A bias is dense, and is widened on its way to shared memory.
// CHECK-LABEL: tile.kernel @bias
// CHECK: tile.role "vectors"
// CHECK: tile.parameter pointer "bias"
// CHECK-NOT: _stride
// CHECK: llvm.load {{.*}} !llvm.ptr<1> -> i16
// CHECK: llvm.fpext {{.*}} bf16 to f32
// CHECK: llvm.store {{.*}} f32, !llvm.ptr<3>
smm.gemm @bias lhs(f8E4M3FN, #b1x128) rhs(f8E4M3FN, #b1x128) n = 512 k = 512 bias(bf16) -> bf16
    {schedule = "tile=128x16,stages=3,cluster=1x1,split=1,pair=0,swap=0"}

// A thread's 32 sums travel four at a time. The leader adds one follower's at a
// time, so that the loads fit in its registers.
// CHECK-LABEL: tile.kernel @split
// CHECK: tile.role "math"
// CHECK: scf.if
// CHECK: scf.for %{{.*}} = %c0_i32{{.*}} to %c2_i32
// CHECK-COUNT-8: llvm.load {{.*}} !llvm.ptr<3> -> vector<4xf32>
// CHECK-NOT: -> vector<4xf32>
// CHECK: } else {
// CHECK-COUNT-8: st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32
// CHECK-NOT: st.async
smm.gemm @split lhs(f8E4M3FN, #tensor) rhs(f8E4M3FN, #tensor) n = 512 k = 512 -> bf16
    {schedule = "tile=128x64,stages=3,cluster=1x1,split=3,pair=0,swap=0"}
