// RUN: scalemm-opt %s --smm-lower='arch=sm_90a through=tile-alternate-teams' | FileCheck %s
// RUN: scalemm-opt %s --smm-lower='arch=sm_90a through=tile-lower-loops' | FileCheck %s --check-prefix=LOOPS

#row = #smm.scaling<row, f32>

// Each team passes over the other's slots: 7 of operands and 1 of vectors. It
// gives up the tensor core as soon as its last MMA is issued.
// CHECK: %[[OPERANDS:.*]] = tile.channel "operands"
// CHECK: %[[VECTORS:.*]] = tile.channel "vectors" slots 2
// CHECK: tile.role "math" warps 8 teams 2
// CHECK: tile.team
// CHECK: tile.skip %[[OPERANDS]] by 7
// CHECK-NEXT: tile.skip %[[VECTORS]] by 1
// CHECK: tile.for_each_tile
// CHECK: tile.take_turn
// CHECK-COUNT-4: tile.mma
// CHECK-NEXT: tile.pass_turn
// CHECK: tile.store {{.*}} !tile.fragment<64, 192 by 4, 1>
// CHECK: tile.skip %[[OPERANDS]] by 7
// CHECK-NEXT: tile.skip %[[VECTORS]] by 1
// LOOPS: bar.sync
// LOOPS: bar.arrive
smm.gemm @teams lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 896 -> bf16
    {fast_accum, schedule = "tile=128x192,stages=4,cluster=1x1,swap=0,pingpong=1"}
