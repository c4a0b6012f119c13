// RUN: sed s/ARCH/sm_120f/g %s | scalemm-opt --tile-zero-sums | FileCheck %s
// RUN: sed s/ARCH/sm_90a/g %s | scalemm-opt --tile-zero-sums | FileCheck %s --check-prefix=WGMMA

#row = #smm.scaling<row, f32>
!stage = !tile.buffer<2x64x128xf8E4M3FN, k_major>
!sum = !tile.fragment<64x16xf32 by 4x1>

smm.gemm @g lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {arch = "ARCH", lhs_site = "epilogue", rhs_site = "epilogue", schedule = "tile=64x16,stages=2"}

tile.kernel @g on "ARCH" after "tile-overlap-mmas" {
  %stage = tile.buffer "stage" : !stage
  tile.role "math" warps 4 {
    %0 = arith.constant 0 : i32
    %false = arith.constant false
    // CHECK: %[[SUM:.*]] = tile.fragment at 0, 0 zeroed
    // CHECK: %[[PARTIAL:.*]] = tile.fragment at 0, 0 :
    // WGMMA-NOT: zeroed
    %sum = tile.fragment at 0, 0 : !sum
    %partial = tile.fragment at 0, 0 : !sum
    tile.for_each_k %0 to %0 {
    ^bb0(%block: i32, %later: i1):
      // CHECK: into %[[SUM]] accumulate %true
      // WGMMA: accumulate %arg1
      tile.mma %stage[%0], %stage[%0] at 0, 0 into %sum accumulate %later : !stage, !stage -> !sum
      // CHECK: into %[[PARTIAL]] accumulate %false
      tile.mma %stage[%0], %stage[%0] at 0, 0 into %partial accumulate %false : !stage, !stage -> !sum
    }
  }
}
