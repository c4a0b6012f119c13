// RUN: %each_case --tile-lower-conversions \
// RUN:   | FileCheck %s --implicit-check-not='tile.{{decode|read_rows|convert}}'

!fp4 = !tile.buffer<3x64x128xf4E2M1FN, k_major>
!row_scales = !tile.buffer<3x64x4xf8E8M0FNU, plain>
!transposed = !tile.buffer<3x16x128xf8E5M2, mn_major>
!scales = !tile.buffer<3x16x4xf8E8M0FNU, plain>
!bf16 = !tile.buffer<2x16x128xbf16, k_major>
!int4 = !tile.buffer<3x64x128xi4, k_major>
!groups = !tile.buffer<3x64x4xf16, plain>
!zeros = !tile.buffer<3x64x4xi8, plain>
!terms = !tile.buffer<2x64x256xbf16, k_major>
!fp8 = !tile.buffer<2x16x128xf8E5M2, k_major>

tile.kernel @g on "sm_90a" {
  %fp4 = tile.buffer "fp4" : !fp4
  %row_scales = tile.buffer "row_scales" : !row_scales
  %transposed = tile.buffer "transposed" : !transposed
  %scales = tile.buffer "scales" : !scales
  %bf16 = tile.buffer "bf16" : !bf16
  %fp8 = tile.buffer "fp8" : !fp8
  %int4 = tile.buffer "int4" : !int4
  %groups = tile.buffer "groups" : !groups
  %zeros = tile.buffer "zeros" : !zeros
  %terms = tile.buffer "terms" : !terms
  tile.role "convert" warps 4 {
    %slot = tile.size "m" : i32
    // CASE
  }
}

// CASES

// ldmatrix transposes, and the scales are applied in bf16.
// CHECK-LABEL: tile.kernel
// CHECK: nvvm.ldmatrix {{.*}}layout = #nvvm.mma_layout<col>
// CHECK: cvt.rn.f16x2.e5m2x2
// CHECK: mul.rn.bf16x2
// CHECK: nvvm.stmatrix
tile.convert %transposed[%slot] by(%scales : !scales) to %bf16[%slot] : !transposed, !bf16

// FP8 that stays FP8 is only moved.
// CHECK-LABEL: tile.kernel
// CHECK: nvvm.ldmatrix
// CHECK-NOT: {{cvt|mul}}.rn
// CHECK: nvvm.stmatrix
tile.convert %transposed[%slot] to %fp8[%slot] : !transposed, !fp8

// INT4 loses its zero point and gains its scale two at a time.
// CHECK-LABEL: tile.kernel
// CHECK: sub.rn.f16x2
// CHECK: mul.rn.f16x2
%rows = tile.read_rows %int4[%slot] by(%groups : !groups) zeros(%zeros : !zeros) group 32 in_order at 0 : !int4
%half = tile.decode %rows half 0 : !tile.fragment<64x64xf16 by 4x1>

// The second term is what the first has left of the f32 product.
// CHECK-LABEL: tile.kernel
// CHECK-NOT: mul.rn.bf16x2
// CHECK: sub.rn.f32
// CHECK: nvvm.stmatrix
tile.convert %int4[%slot] by(%groups : !groups) group 32 to %terms[%slot] : !int4, !terms

// Both of a thread's rows are read at once, but a half is decoded only where it is asked for.
// CHECK-LABEL: tile.kernel
// CHECK-COUNT-2: llvm.load {{.*}} -> vector<4xi32>
// CHECK-NOT: mul.rn.bf16x2
// CHECK: tile.await_earlier
// CHECK-NOT: !llvm.ptr<3>
// CHECK: mul.rn.bf16x2
// CHECK-NOT: !llvm.ptr<3>
%rows = tile.read_rows %fp4[%slot] by(%row_scales : !row_scales) at 0 : !fp4
tile.await_earlier
%half = tile.decode %rows half 1 : !tile.fragment<64x64xbf16 by 4x1>

// MXFP4 becomes e5m2 by permutes alone.
// CHECK-LABEL: tile.kernel
// CHECK-NOT: {{mul|cvt}}.rn
// CHECK: prmt.b32 $0, $1, $2, $3
// CHECK-NOT: {{mul|cvt}}.rn
// CHECK: vote.sync.ballot
%rows = tile.read_rows %fp4[%slot] by(%row_scales : !row_scales) at 0 : !fp4
%half = tile.decode %rows half 0 : !tile.fragment<64x64xf8E5M2 by 4x1>
%fits = tile.fits %fp4[%slot] by %row_scales at 0 : !fp4, !row_scales

// A warp reads all of its rows before it writes them back.
// CHECK-LABEL: tile.kernel
// CHECK-COUNT-2: llvm.load {{.*}} -> vector<4xi32>
// CHECK: bar.warp.sync
// CHECK-COUNT-2: nvvm.stmatrix
tile.convert %fp8[%slot] to %fp8[%slot] : !fp8, !fp8
