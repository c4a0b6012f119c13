// RUN: scalemm-opt %s --smm-lower='arch=sm_90a through=tile-apply-scales' | FileCheck %s

#row = #smm.scaling<row, f32>
#b1x128 = #smm.scaling<1x128, f32>
#b128x128 = #smm.scaling<128x128, f32>

// Each K block starts a new partial sum, which its scales carry into the total.
// They travel in the operands' slots.
// CHECK-LABEL: tile.kernel @blockwise
// CHECK: %[[OPERANDS:.*]] = tile.channel "operands"
// CHECK: %[[A:.*]] = tile.buffer "a_scale" slots 3 size 512 align 16 along rows by 1
// CHECK: %[[B:.*]] = tile.buffer "b_scale" slots 3 size 4 align 16 along columns by 128
// CHECK: %[[TOTAL:.*]] = tile.fragment at 0, 0 zeroed
// CHECK-NEXT: %[[PARTIAL:.*]] = tile.fragment at 0, 0 :
// CHECK: %[[SLOT:.*]] = tile.wait %[[OPERANDS]]
// CHECK: %[[SA:.*]] = tile.load %[[A]][%[[SLOT]]]
// CHECK-NEXT: %[[SB:.*]] = tile.load %[[B]][%[[SLOT]]]
// CHECK-NEXT: tile.mma {{.*}} into %[[PARTIAL]] accumulate %false
// CHECK-NEXT: tile.await %[[PARTIAL]]
// CHECK: tile.release %[[OPERANDS]][%[[SLOT]]] after warp
// CHECK-NEXT: tile.promote %[[PARTIAL]] into %[[TOTAL]] by %[[SA]], %[[SB]]
// CHECK: tile.store %[[TOTAL]]
// CHECK: tile.role "scales"
// CHECK: tile.await_predecessor
// CHECK: tile.acquire %[[OPERANDS]]
// CHECK-NEXT: tile.gather "a_scale"[%arg0, %arg2] to %[[A]]{{.*}} {block_rows = 1 :
// CHECK-NEXT: tile.gather "b_scale"[%arg1, %arg2] to %[[B]]{{.*}} {block_rows = 128 :
// CHECK-NEXT: tile.commit %[[OPERANDS]]{{.*}} after gathers to self
smm.gemm @blockwise lhs(f8E4M3FN, #b1x128) rhs(f8E4M3FN, #b128x128) n = 512 k = 512 -> bf16
    {schedule = "tile=128x128,stages=3,cluster=1x1,split=1,pair=0,swap=0"}

// With no registers to hold a scale for every column, they are read after the MMA,
// and the stage is kept until the promotion is done.
// CHECK-LABEL: tile.kernel @per_column
// CHECK: tile.mma
// CHECK-NEXT: tile.await
// CHECK-COUNT-2: tile.load
// CHECK-NEXT: tile.promote
// CHECK-NEXT: tile.release
smm.gemm @per_column lhs(f8E4M3FN, #b1x128) rhs(f8E4M3FN, #b1x128) n = 512 k = 512 -> bf16
    {schedule = "tile=192x128,stages=3,cluster=1x1,split=1,pair=0,swap=0"}

// Both parts' scales are read first, and those of the rows only once.
// CHECK-LABEL: tile.kernel @two_parts
// CHECK-COUNT-3: tile.load
// CHECK-NOT: tile.load
// CHECK: tile.mma
// CHECK-NOT: tile.load
// CHECK: tile.store
smm.gemm @two_parts lhs(f8E4M3FN, #b1x128) rhs(f8E4M3FN, #b128x128) n = 512 k = 512 -> bf16
    {schedule = "tile=128x256,stages=3,cluster=1x1,split=1,pair=0,swap=0"}

// A tile of 96 can straddle blocks of 128, but no 32 columns of it can.
// CHECK-LABEL: tile.kernel @straddling
// CHECK: tile.buffer "b_scale" slots 3 size 12 align 16 along columns by 32
smm.gemm @straddling lhs(f8E4M3FN, #b1x128) rhs(f8E4M3FN, #b128x128) n = 512 k = 512 -> bf16
    {schedule = "tile=128x96,stages=3,cluster=1x1,split=1,pair=0,swap=0"}

// The tensor core's sum is short, so it is promoted even with no scale to apply.
// CHECK-LABEL: tile.kernel @precise
// CHECK: tile.promote %{{[0-9]+}} into %{{[0-9]+}} :
smm.gemm @precise lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {schedule = "tile=128x128,stages=3,cluster=1x1,split=1,pair=0,swap=0"}

// CHECK-LABEL: tile.kernel @fast
// CHECK: tile.mma {{.*}} accumulate %arg
// CHECK-NOT: tile.promote
smm.gemm @fast lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {fast_accum, schedule = "tile=128x128,stages=3,cluster=1x1,split=1,pair=0,swap=0"}

// fast_accum cannot lift a promotion that a scale needs.
// CHECK-LABEL: tile.kernel @fast_blockwise
// CHECK: tile.promote {{.*}} by
smm.gemm @fast_blockwise lhs(f8E4M3FN, #b1x128) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {fast_accum, schedule = "tile=128x128,stages=3,cluster=1x1,split=1,pair=0,swap=0"}
