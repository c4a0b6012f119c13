// RUN: %each_case --tile-lower-mma | FileCheck %s

!fp8 = !tile.buffer<2x64x128xf8E4M3FN, k_major>
!half = !tile.buffer<2x64x64xf8E5M2, k_major>
!fp4 = !tile.buffer<2x64x256xf4E2M1FN, k_major>
!padded = !tile.buffer<2x64x128xf4E2M1FN, padded>
!bf16 = !tile.buffer<2x64x64xbf16, k_major>
!mx = !tile.buffer<2x64x4xf8E8M0FNU, plain>
!nv = !tile.buffer<2x128x16xf8E4M3FN, chunks>
!sum = !tile.fragment<64x16xf32 by 4x1>

tile.kernel @g on "sm_120f" {
  %ring = tile.channel "ring" slots 2
  %fp8 = tile.buffer "fp8" : !fp8
  %half = tile.buffer "half" : !half
  %fp4 = tile.buffer "fp4" : !fp4
  %padded = tile.buffer "padded" : !padded
  %bf16 = tile.buffer "bf16" : !bf16
  %mx = tile.buffer "mx" : !mx
  %nv = tile.buffer "nv" : !nv
  tile.role "math" warps 4 {
    %true = arith.constant true
    %sum = tile.fragment at 0, 0 zeroed : !sum
    %i = tile.wait %ring
    // CASE
    tile.release %ring[%i] after mma to self
    tile.await %sum : !sum
  }
}

// CASES

// Each step loads a strip and two units of columns. Plain FP8 gets scales of 1.
// CHECK-LABEL: tile.kernel
// CHECK-COUNT-2: nvvm.ldmatrix {{.*}}b16>{{.*}}num = 4
// CHECK: arith.constant 127
// CHECK-COUNT-8: mma.sync.aligned.m16n8k32.row.col.kind::mxf8f6f4.block_scale.scale_vec::1X.f32.e4m3.e4m3.f32.ue8m0
// CHECK-NOT: mma.sync
// The loads must not be overtaken by the release, and nothing is left to await.
// CHECK: nvvm.fence.proxy
// CHECK-NEXT: tile.release {{.*}} after warp
// CHECK-NOT: tile.await
tile.mma %fp8[%i], %fp8[%i] at 0, 0 into %sum accumulate %true : !fp8, !fp8 -> !sum

// Rows of 64 bytes take two steps.
// CHECK-LABEL: tile.kernel
// CHECK-COUNT-4: mma.sync{{.*}}.e5m2.e5m2
// CHECK-NOT: mma.sync
tile.mma %half[%i], %half[%i] at 0, 0 into %sum accumulate %true : !half, !half -> !sum

// CHECK-LABEL: tile.kernel
// CHECK-COUNT-8: mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {
tile.mma %bf16[%i], %bf16[%i] at 0, 0 into %sum accumulate %true : !bf16, !bf16 -> !sum

// FP4 beside FP8 is unpacked by its load, and moved up by two bits.
// CHECK-LABEL: tile.kernel
// CHECK-COUNT-12: llvm.load {{.*}} -> i8
// CHECK: nvvm.ldmatrix {{.*}}b4x16_p64
// CHECK-COUNT-4: arith.shli
// CHECK: mma.sync{{.*}}scale_vec::1X.f32.e4m3.e2m1.f32.ue8m0
// CHECK-NOT: tile.load
%a = tile.load %mx[%i] for %sum along rows : !mx, !sum
%b = tile.load %mx[%i] for %sum along columns : !mx, !sum
tile.mma %fp8[%i], %padded[%i] at 0, 0 into %sum accumulate %true
    scales(%a, %b : !tile.vector, !tile.vector) : !fp8, !padded -> !sum

// CHECK-LABEL: tile.kernel
// CHECK-COUNT-12: llvm.load {{.*}} -> i32
// CHECK-COUNT-8: mma.sync.aligned.m16n8k64.row.col.kind::mxf4nvf4.block_scale.scale_vec::4X.f32.e2m1.e2m1.f32.ue4m3
%a = tile.load %nv[%i] for %sum along rows : !nv, !sum
%b = tile.load %nv[%i] for %sum along columns : !nv, !sum
tile.mma %fp4[%i], %fp4[%i] at 0, 0 into %sum accumulate %true
    scales(%a, %b : !tile.vector, !tile.vector) : !fp4, !fp4 -> !sum
