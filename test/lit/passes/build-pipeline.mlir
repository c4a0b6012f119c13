// RUN: scalemm-opt %s --smm-lower='arch=sm_90a through=smm-build-pipeline' | FileCheck %s
// RUN: scalemm-opt %s --smm-lower='arch=sm_100a through=smm-build-pipeline' | FileCheck %s

#row = #smm.scaling<row, f32>
#b1x128 = #smm.scaling<1x128, f32>

// Every target starts from the same two roles, which know of no scale.
// CHECK-LABEL: tile.kernel @skeleton after "smm-build-pipeline"
// CHECK: %[[OPERANDS:.*]] = tile.channel "operands" slots 3
// CHECK: %[[A_MAP:.*]] = tile.tensor_map "a" bits 8 extents [384, -1] strides [0] box [128, 128] swizzle 128
// CHECK: %[[A:.*]] = tile.buffer "a" slots 3 size 16384 align 1024
// CHECK: %[[B_MAP:.*]] = tile.tensor_map "b" bits 8 extents [384, 512] strides [0] box [128, 64] swizzle 128
// CHECK: %[[B:.*]] = tile.buffer "b" slots 3 size 8192 align 1024
// CHECK-NOT: _scale
// CHECK: tile.role "load" warps 1 elected
// CHECK: tile.await_predecessor
// CHECK: %[[FREE:.*]] = tile.acquire %[[OPERANDS]]
// CHECK: tile.copy %[[A_MAP]][{{.*}}] to %[[A]][%[[FREE]]]{{$}}
// CHECK: tile.copy %[[B_MAP]][{{.*}}] to %[[B]][%[[FREE]]]{{$}}
// CHECK-NEXT: tile.commit %[[OPERANDS]][%[[FREE]]] after copies to self
// CHECK: tile.role "math" warps 8
// CHECK: tile.await_predecessor
// CHECK: %[[SUM:.*]] = tile.fragment at 0, 0 :
// CHECK: %[[FULL:.*]] = tile.wait %[[OPERANDS]]
// CHECK-NEXT: tile.mma %[[A]], %[[B]][%[[FULL]]] at 0, 0 into %[[SUM]]
// CHECK-NEXT: tile.release %[[OPERANDS]][%[[FULL]]] after mma to sharers
// CHECK: tile.await %[[SUM]]
// CHECK-NEXT: tile.store %[[SUM]]
// CHECK-NOT: tile.role
smm.gemm @skeleton lhs(f8E4M3FN, #b1x128) rhs(f8E4M3FN, #row) n = 512 k = 384 -> bf16
    {schedule = "tile=128x64,stages=3,cluster=1x1,split=1,pair=0,swap=0"}

// Each CTA that shares an operand copies one slice of it, to all.
// CHECK-LABEL: tile.kernel @multicast
// CHECK: tile.tensor_map "a" {{.*}} box [128, 64]
// CHECK: tile.tensor_map "b" {{.*}} box [128, 32]
// CHECK: tile.copy {{.*}} multicast rows
// CHECK: tile.copy {{.*}} multicast columns
smm.gemm @multicast lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {schedule = "tile=128x128,stages=3,cluster=4x2,split=1,pair=0,swap=0"}

// Under swap, B fills the rows, and the pieces of D are transposed.
// CHECK-LABEL: tile.kernel @swapped
// CHECK: tile.tensor_map "b" {{.*}} box [128, 128]
// CHECK: tile.tensor_map "a" {{.*}} box [128, 32]
// CHECK: tile.tensor_map "d" bits 16 extents [512, -1] strides [0] box [16, 32]
smm.gemm @swapped lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {schedule = "tile=128x32,stages=3,cluster=1x1,split=1,pair=0,swap=1"}

// The copy engine cannot write rows whose pitch is no multiple of 16 bytes.
// CHECK-LABEL: tile.kernel @odd_n
// CHECK-NOT: tile.tensor_map "d"
// CHECK: tile.store %{{.*}} at[%{{.*}}, %{{.*}}] :
smm.gemm @odd_n lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 100 k = 512 -> bf16
    {schedule = "tile=128x128,stages=3,cluster=1x1,split=1,pair=0,swap=0"}

// Prefetches run ahead of the copies, and stop at the last of the 16 blocks.
// CHECK-LABEL: tile.kernel @prefetch
// CHECK: tile.commit
// CHECK: %[[AHEAD:.*]] = arith.addi %{{.*}}, %c5_i32
// CHECK: arith.cmpi ult, %[[AHEAD]], %c16_i32
// CHECK-NEXT: scf.if
// CHECK-COUNT-2: tile.prefetch
smm.gemm @prefetch lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 2048 -> bf16
    {schedule = "tile=128x128,stages=3,cluster=1x1,split=1,pair=0,swap=0,prefetch=5"}
