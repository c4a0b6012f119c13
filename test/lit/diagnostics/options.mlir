// RUN: not scalemm-opt %s --smm-lower=through=vectorize 2>&1 | FileCheck %s --check-prefix=THROUGH
// THROUGH: through is 'vectorize', but must name a pass; see --help

// RUN: not scalemm-opt %s --smm-place-scales=arch=gfx942 2>&1 | FileCheck %s --check-prefix=ARCH
// ARCH: unknown architecture 'gfx942'; expected one of sm_90a, sm_100a, sm_103a

// RUN: not scalemm-opt %s --smm-select-schedule 2>&1 | FileCheck %s --check-prefix=UNPLACED
// UNPLACED: has no arch or sites; run smm-place-scales first

// The last pass refuses what the others should have lowered.
// RUN: not scalemm-opt %s --tile-convert-to-nvvm 2>&1 | FileCheck %s --check-prefix=EARLY
// EARLY: failed to legalize operation 'smm.gemm'

#row = #smm.scaling<row, f32>
smm.gemm @g lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
