// RUN: scalemm-opt %s --smm-lower='arch=sm_90a through=tile-convert-operands' | FileCheck %s

#nv = #smm.scaling<1x16, f8E4M3FN>
#mx = #smm.scaling<1x32, f8E8M0FNU>
#row = #smm.scaling<row, f32>

// The rows are decoded in registers, half a block at a time. The stage is freed
// only after the last MMA has taken them, and the columns a block late.
// CHECK-LABEL: tile.kernel @registers
// CHECK: %[[STAGES:.*]] = tile.channel "operands"
// CHECK: %[[CONVERTED:.*]] = tile.channel "converted"
// CHECK: tile.role "math"
// CHECK: %[[ROWS:.*]] = tile.read_rows
// CHECK: tile.decode %[[ROWS]] half 0
// CHECK: tile.wait %[[CONVERTED]]
// CHECK: tile.mma {{.*}} registers(
// CHECK-NEXT: tile.await_earlier
// CHECK: tile.release %[[CONVERTED]][%{{.*}}] previous
// CHECK: tile.decode %[[ROWS]] half 1
// CHECK: tile.mma {{.*}} registers(
// CHECK-NEXT: tile.await_earlier
// CHECK-NEXT: tile.release %[[STAGES]]
// The epilogue makes up for the 2^7 by which each NV side falls short.
// CHECK: arith.constant 1.638400e+04
// CHECK: tile.role "scales"
// CHECK-COUNT-2: tile.gather_bytes async
// CHECK: tile.role "convert" warps 4
// CHECK: tile.convert {{.*}} by
// CHECK-NEXT: tile.commit %[[CONVERTED]][%{{.*}}] after writes
smm.gemm @registers lhs(f4E2M1FN, #nv) rhs(f4E2M1FN, #nv) n = 512 k = 512 -> bf16
    {schedule = "tile=128x16,swap=1,split=1"}

// Rows of 3 scales hold no whole word.
// CHECK-LABEL: tile.kernel @ragged
// CHECK: tile.gather_bytes[
// CHECK: tile.commit {{.*}} after warp
smm.gemm @ragged lhs(f8E4M3FN, #mx) rhs(f8E4M3FN, #mx) n = 512 k = 96 -> bf16
    {schedule = "tile=128x16,swap=1"}

// CHECK-LABEL: tile.kernel @expanded
// CHECK-NOT: tile.tensor_map "a"
// CHECK: %[[MAP:.*]] = tile.tensor_map "workspace" bits 16 extents [512, -1] strides [1024] box [64, 256]
// CHECK-NEXT: tile.expand via
// CHECK-COUNT-2: tile.copy %[[MAP]]
// CHECK-NOT: tile.role "convert"
smm.gemm @expanded lhs(f8E4M3FN, #mx) rhs(f4E2M1FN, #mx) n = 512 k = 480 -> bf16
    {schedule = "tile=128x256,cluster=1x1,swap=1,split=1,expand=1"}

// An FP8 MMA stays one; only the side that needs it is transposed.
// CHECK-LABEL: tile.kernel @transposed
// CHECK: tile.tensor_map "b" bits 8 extents [512, 256] strides [0] box [64, 128] swizzle 64
// CHECK-NOT: "converted_a"
// CHECK: tile.buffer "converted_b" slots 3 size 8192
// CHECK-NOT: tile.decode
// CHECK: tile.convert %{{[0-9]+}}[%{{[0-9]+}}] to
smm.gemm @transposed lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) mn_major n = 512 k = 256 -> bf16
    {schedule = "tile=128x64,cluster=1x1,swap=0,split=1"}
