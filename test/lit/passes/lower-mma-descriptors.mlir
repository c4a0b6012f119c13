// RUN: scalemm-opt %s --smm-lower='arch=sm_100a through=tile-lower-mma' | FileCheck %s

#row = #smm.scaling<row, f32>
#mx_swizzled = #smm.scaling<1x32, f8E8M0FNU, swizzled>
#nv_swizzled = #smm.scaling<1x16, f8E4M3FN, swizzled>

// The instruction descriptors of the first three kernels are those that CUTLASS
// and Triton emit. The rest follow from them by the PTX ISA's table.

// CHECK-LABEL: tile.kernel @fp8
// CHECK: arith.ori %{{.*}}, %c[[#%u,0x4000404000000000]]_i64
// CHECK-COUNT-4: nvvm.tcgen05.mma {{.*}} %c[[#%u,0x08200010]]_i32{{.*}}<cta_1>{{.*}}<f8f6f4>
smm.gemm @fp8 lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {schedule = "tile=128x128,stages=3,cluster=1x1,split=1,pair=0,swap=0"}

// Four MMAs take the four scales of a word in turn.
// CHECK-LABEL: tile.kernel @mxfp8
// CHECK: nvvm.tcgen05.mma.block_scale {{.*}} %c[[#%u,0x08c00000]]_i32{{.*}}<block32>{{.*}}<mxf8f6f4>
// CHECK: nvvm.tcgen05.mma.block_scale {{.*}} %c[[#%u,0x28c00010]]_i32
// CHECK: nvvm.tcgen05.mma.block_scale {{.*}} %c[[#%u,0x48c00020]]_i32
// CHECK: nvvm.tcgen05.mma.block_scale {{.*}} %c[[#%u,0x68c00030]]_i32
smm.gemm @mxfp8 lhs(f8E4M3FN, #mx_swizzled) rhs(f8E4M3FN, #mx_swizzled) n = 512 k = 512 -> bf16
    {schedule = "tile=128x256,stages=3,cluster=1x1,split=1,pair=0,swap=0"}

// CHECK-LABEL: tile.kernel @nvfp4
// CHECK-COUNT-4: nvvm.tcgen05.mma.block_scale {{.*}} %c[[#%u,0x08400480]]_i32{{.*}}<block16>{{.*}}<mxf4nvf4>
smm.gemm @nvfp4 lhs(f4E2M1FN, #nv_swizzled) rhs(f4E2M1FN, #nv_swizzled) n = 512 k = 512 -> bf16
    {schedule = "tile=128x256,stages=3,cluster=1x1,split=1,pair=0,swap=0"}

// An MXFP4 MMA takes two scales of a word.
// CHECK-LABEL: tile.kernel @mxfp4
// CHECK: nvvm.tcgen05.mma.block_scale {{.*}} %c[[#%u,0x08c00480]]_i32{{.*}}<block32>{{.*}}<mxf4>
// CHECK: nvvm.tcgen05.mma.block_scale {{.*}} %c[[#%u,0x48c004a0]]_i32
// CHECK: nvvm.tcgen05.mma.block_scale {{.*}} %c[[#%u,0x08c00480]]_i32
smm.gemm @mxfp4 lhs(f4E2M1FN, #mx_swizzled) rhs(f4E2M1FN, #mx_swizzled) n = 512 k = 512 -> bf16
    {schedule = "tile=128x256,stages=3,cluster=1x1,split=1,pair=0,swap=0"}

// Beside FP8, e2m1 is type 5 and not 1, which is e5m2.
// CHECK-LABEL: tile.kernel @mixed
// CHECK: nvvm.tcgen05.mma.block_scale {{.*}} %c[[#%u,0x08c01480]]_i32{{.*}}<mxf8f6f4>
smm.gemm @mixed lhs(f8E5M2, #mx_swizzled) rhs(f4E2M1FN, #mx_swizzled) n = 512 k = 512 -> bf16
    {schedule = "tile=128x256,stages=3,cluster=1x1,split=1,pair=0,swap=0"}

// A pair's MMA has 256 rows.
// CHECK-LABEL: tile.kernel @pair
// CHECK: nvvm.tcgen05.mma.block_scale {{.*}} %c[[#%u,0x10400480]]_i32{{.*}}<cta_2>
smm.gemm @pair lhs(f4E2M1FN, #nv_swizzled) rhs(f4E2M1FN, #nv_swizzled) n = 512 k = 512 -> bf16
    {schedule = "tile=128x256,stages=3,cluster=2x1,split=1,pair=1,swap=0"}
