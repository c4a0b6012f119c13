// RUN: scalemm-opt %s --smm-lower='arch=sm_90a through=tile-lower-expansion' \
// RUN:   | FileCheck %s --implicit-check-not=tile.decode --implicit-check-not=tile.expand

#mx = #smm.scaling<1x32, f8E8M0FNU>

// CHECK-LABEL: tile.kernel @transposed
// CHECK: wgmma.mma_async.sync.aligned.m64n16k16.f32.bf16.bf16 {$0, {{.*}}}, {$8, $9, $10, $11}, $12, $13, 1, 1, 0;
// CHECK: wgmma.wait_group.sync.aligned 1;
// CHECK: tile.role "convert"
// CHECK: nvvm.ldmatrix {{.*}}layout = #nvvm.mma_layout<col>
// CHECK: cvt.rn.f16x2.e5m2x2
// CHECK: mul.rn.bf16x2
// CHECK: nvvm.stmatrix
smm.gemm @transposed lhs(f4E2M1FN, #mx) rhs(f8E5M2, #mx) mn_major n = 512 k = 512 -> bf16
    {schedule = "tile=64x16,cluster=1x1,swap=0,split=1"}

// The first launch waits for the stream, and leaves before any role starts.
// CHECK-LABEL: tile.kernel @expanded
// CHECK: tile.parameter phase
// CHECK: nvvm.griddepcontrol wait
// CHECK: tile.parameter pointer "workspace"
// CHECK: nvvm.exit
// CHECK: tile.role "load"
smm.gemm @expanded lhs(f4E2M1FN, #mx) rhs(f4E2M1FN, #mx) n = 512 k = 512 -> bf16
    {schedule = "tile=64x96,cluster=1x1,swap=0,split=1,expand=1"}
