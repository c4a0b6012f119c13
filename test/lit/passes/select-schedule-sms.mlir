// RUN: scalemm-opt %s --smm-place-scales=arch=sm_90a --smm-select-schedule=multiprocessors=132 \
// RUN:   | FileCheck %s --check-prefix=IDLE
// RUN: scalemm-opt %s --smm-place-scales=arch=sm_90a --smm-select-schedule=multiprocessors=32 \
// RUN:   | FileCheck %s --check-prefix=BUSY

#row = #smm.scaling<row, f32>

// K is split only where there are SMs that the 32 tiles leave idle.
// IDLE: split={{[2-8]}},
// BUSY: split=1,
smm.gemm @few_tiles lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 2048 k = 16384 -> bf16
    {expected_m = 16, schedule = "tile=64x16,cluster=1x1,pair=0,swap=1"}
