// RUN: scalemm-opt %s --tile-lower-mma | FileCheck %s

!stage = !tile.buffer<1x128x256xf4E2M1FN, k_major>
!scales = !tile.buffer<1x256x16xf8E4M3FN, tensor>
!sums = !tile.buffer<1x128x256xf32, tensor>

// A pair's MMA has 256 rows, and each CTA holds half of its columns.
// CHECK-COUNT-4: nvvm.tcgen05.mma.block_scale {{.*}} %c[[#%u,0x10400480]]_i32{{.*}}<cta_2>
tile.kernel @pair on "sm_100a" cluster [2, 1, 1] pair {
  %stage = tile.buffer "stage" : !stage
  %scales = tile.buffer "scales" : !scales
  %sums = tile.buffer "sums" : !sums
  tile.role "mma" warps 1 elected only pair_leader {
    %0 = arith.constant 0 : i32
    %true = arith.constant true
    tile.mma %stage[%0], %stage[%0] at 0, 0 into %sums[%0] accumulate %true
        scales(%scales, %scales : !scales, !scales) : !stage, !stage -> !sums
  }
}

// SM103 takes the same 256 elements as 96, 96 and 64. The second MMA's scales start in the middle of a word.
// CHECK-LABEL: tile.kernel @long
// CHECK: nvvm.tcgen05.mma.block_scale {{.*}} %c[[#%d,0x90400480 - 0x100000000]]_i32
// CHECK: nvvm.tcgen05.mma.block_scale {{.*}} %c[[#%d,0xd04004a0 - 0x100000000]]_i32
// CHECK: nvvm.tcgen05.mma.block_scale {{.*}} %c[[#%u,0x10400480]]_i32
// CHECK-NOT: nvvm.tcgen05.mma
tile.kernel @long on "sm_103a" cluster [2, 1, 1] pair {
  %stage = tile.buffer "stage" : !stage
  %scales = tile.buffer "scales" : !scales
  %sums = tile.buffer "sums" : !sums
  tile.role "mma" warps 1 elected only pair_leader {
    %0 = arith.constant 0 : i32
    %true = arith.constant true
    tile.mma %stage[%0], %stage[%0] at 0, 0 into %sums[%0] accumulate %true
        scales(%scales, %scales : !scales, !scales) : !stage, !stage -> !sums
  }
}
