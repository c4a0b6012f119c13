// RUN: scalemm-opt %s --smm-lower='arch=sm_100a through=tile-stage-accumulators' | FileCheck %s
// RUN: scalemm-opt %S/split-k.mlir --smm-lower='arch=sm_90a through=tile-stage-accumulators' \
// RUN:   | FileCheck %s --check-prefix=SM90 --implicit-check-not='"accumulators"'

// SM90 has no tensor memory, so its math warps keep their MMAs.
// SM90: tile.role "math"
// SM90-NOT: tile.role
// SM90: tile.mma

#row = #smm.scaling<row, f32>
#b1x128 = #smm.scaling<1x128, f32>
#b128x128 = #smm.scaling<128x128, f32>
#mx = #smm.scaling<1x32, f8E8M0FNU>

// One thread fills an accumulator for each tile. The math warps free it before
// they start on the epilogue.
// CHECK-LABEL: tile.kernel @per_tile
// CHECK: %[[CHANNEL:.*]] = tile.channel "accumulators" slots 2
// CHECK: %[[BUFFER:.*]] = tile.buffer "accumulators" tensor slots 2 size 256
// CHECK-NOT: tile.mma
// CHECK: %[[FULL:.*]] = tile.wait %[[CHANNEL]]
// CHECK-NEXT: tile.fetch %[[BUFFER]][%[[FULL]]]
// CHECK-NEXT: tile.release %[[CHANNEL]][%[[FULL]]] after fetches to self
// CHECK: tile.store
// CHECK: tile.role "mma" warps 1 elected {
// CHECK: %[[FREE:.*]] = tile.acquire %[[CHANNEL]]
// CHECK-NEXT: tile.for_each_k
// CHECK: tile.mma {{.*}} into %[[BUFFER]][%[[FREE]]] accumulate %arg
// CHECK-NEXT: tile.release {{.*}} after mma to sharers
// CHECK-NEXT: }
// CHECK-NEXT: tile.commit %[[CHANNEL]][%[[FREE]]] after mma to self
smm.gemm @per_tile lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {schedule = "tile=128x256,stages=3,cluster=1x1,split=1,pair=0,swap=0"}

// With promotion, one changes hands for each K block, so there are more.
// CHECK-LABEL: tile.kernel @per_block
// CHECK: %[[CHANNEL:.*]] = tile.channel "accumulators" slots 4
// CHECK: tile.role "mma"
// CHECK: tile.for_each_k
// CHECK: tile.acquire %[[CHANNEL]]
// CHECK: tile.release
// CHECK-NEXT: tile.commit %[[CHANNEL]]
smm.gemm @per_block lhs(f8E4M3FN, #b1x128) rhs(f8E4M3FN, #b128x128) n = 512 k = 512 -> bf16
    {schedule = "tile=128x128,stages=3,cluster=1x1,split=1,pair=0,swap=0"}

// The leader of a pair issues for both, and waits for both.
// CHECK-LABEL: tile.kernel @pair
// CHECK: %[[CHANNEL:.*]] = tile.channel "accumulators"
// CHECK: tile.release %[[CHANNEL]]{{.*}} after fetches to pair_leader
// CHECK: tile.role "mma" warps 1 elected only pair_leader
// CHECK: tile.commit %[[CHANNEL]]{{.*}} after mma to pair{{$}}
smm.gemm @pair lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {schedule = "tile=128x128,stages=3,cluster=2x1,split=1,pair=1,swap=0"}

// Native scales leave no room for two whole accumulators of 256 columns, so two
// overlap and take turns, and the next MMAs wait only for the shared columns.
// CHECK-LABEL: tile.kernel @native
// CHECK: %[[CHANNEL:.*]] = tile.channel "accumulators" slots 1
// CHECK: %[[BUFFER:.*]] = tile.buffer "accumulators" tensor slots 2 size 256 {{.*}} overlap 32
// CHECK: tile.turn
// CHECK: tile.fetch overlap of %[[BUFFER]][%[[WHICH:.*]]] into
// CHECK-NEXT: tile.release %[[CHANNEL]]
// CHECK-NEXT: tile.fetch rest of %[[BUFFER]][%[[WHICH]]]
// CHECK: tile.role "mma"
// CHECK: %[[TURN:.*]] = tile.turn
// CHECK: %[[PARITY:.*]] = arith.remui %[[TURN]], %c2
// CHECK: tile.mma {{.*}} into %[[BUFFER]][%[[PARITY]]]
smm.gemm @native lhs(f8E4M3FN, #mx) rhs(f8E4M3FN, #mx) n = 512 k = 512 -> bf16
    {schedule = "tile=128x256,stages=3,cluster=1x1,split=1,pair=0,swap=0"}
