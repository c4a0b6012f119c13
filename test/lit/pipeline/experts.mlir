// The kernels of an expert layer, from their ops to instructions.
// RUN: scalemm-opt %s --smm-lower=arch=sm_90a | FileCheck %s
// RUN: scalemm-opt %s --smm-lower=arch=sm_100a | FileCheck %s
// RUN: scalemm-opt %s --smm-lower='arch=sm_90a through=tile-convert-operands' | FileCheck %s --check-prefix=RING

#blocks = #smm.scaling<1x128, f32>

// CHECK: llvm.func @tokens_sort(
// CHECK: llvm.func @tokens(
smm.dispatch @tokens bf16 -> f8E4M3FN, #blocks experts = 8 top_k = 2 {wide_ids}

// The activations are permuted on their way round the one ring. The weights become e5m2, a run at a time if need be.
// RING-LABEL: tile.kernel @gate_up
// RING: tile.role "math"
// RING: %[[SLOT:.*]] = tile.wait %converted
// RING-COUNT-2: tile.decode {{.*}}xf8E5M2
// RING: %[[FITS:.*]] = tile.fits
// RING: scf.if %[[FITS]]
// RING: tile.release %operands[%[[SLOT]]]
// RING: } else {
// RING-COUNT-2: tile.decode {{.*}} only
// RING: tile.rescale
// RING: tile.release %operands[%[[SLOT]]]
// RING: tile.pair {{.*}} along rows every 8
// RING: tile.role "convert"
// RING: %[[FULL:.*]] = tile.wait %operands
// RING-NEXT: tile.convert %a_tile[%[[FULL]]] to %a_tile[%[[FULL]]]
// RING-NEXT: tile.commit %converted[%[[FULL]]]
// CHECK: llvm.func @gate_up(
smm.gemm @gate_up lhs(f8E4M3FN, #blocks) rhs(f4E2M1FN, #smm.scaling<1x32, f8E8M0FNU>) n = 512 k = 256
    groups("routed", 8) gate("interleaved") -> bf16 {expected_m = 16, schedule = "tile=128x16"}

// CHECK: llvm.func @sum(
smm.combine @sum bf16 top_k = 2 weights(f32)
