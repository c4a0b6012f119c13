// RUN: scalemm-opt %s --smm-lower='arch=sm_90a through=tile-lower-kernel' \
// RUN:   | FileCheck %s --implicit-check-not=tile. --implicit-check-not=smm. --implicit-check-not=tcgen05

#row = #smm.scaling<row, f32>

// The three tensor maps come first, and stay in parameter space.
// CHECK-LABEL: llvm.func @signature
// CHECK-SAME: %arg0: !llvm.ptr {llvm.align = 64 : i64, llvm.byval = !llvm.array<128 x i8>, nvvm.grid_constant}
// CHECK-SAME: %arg2: !llvm.ptr {{{[^}]*}}nvvm.grid_constant}, %arg3: i32,
// CHECK-SAME: nvvm.kernel, nvvm.minctasm = 1 : i32, nvvm.reqntid = array<i32: 384>
// CHECK-COUNT-3: nvvm.prefetch tensormap
smm.gemm @signature lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {schedule = "tile=128x16,stages=3,cluster=1x1,split=1,pair=0,swap=0"}

// The two math warpgroups come first, and take registers from the third.
// CHECK-LABEL: llvm.func @trade
// CHECK: %[[MATH:.*]] = arith.cmpi ult, %{{.*}}, %c8_i32
// CHECK-NEXT: scf.if %[[MATH]]
// CHECK-NEXT: nvvm.setmaxregister increase
// CHECK: wgmma.mma_async
// CHECK: nvvm.setmaxregister decrease
// CHECK: nvvm.cp.async.bulk.tensor.shared.cluster.global
smm.gemm @trade lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {schedule = "tile=128x128,stages=3,cluster=1x1,split=1,pair=0,swap=0"}

// The shares add up to no more than the 3 * 168 at entry. Helpers are cut to 40
// only where the accumulators need it.
// CHECK-LABEL: llvm.func @generous
// CHECK: nvvm.setmaxregister increase 224
// CHECK: nvvm.setmaxregister decrease 56
smm.gemm @generous lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {schedule = "tile=128x64,stages=3,cluster=1x1,split=1,pair=0,swap=0"}

// CHECK-LABEL: llvm.func @tight
// CHECK: nvvm.setmaxregister increase 232
// CHECK: nvvm.setmaxregister decrease 40
smm.gemm @tight lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {schedule = "tile=128x256,stages=3,cluster=1x1,split=1,pair=0,swap=0"}

// Two warpgroups both have all the registers that a thread can. Neither a copy nor
// the next kernel starts until the last one has ended.
// CHECK-LABEL: llvm.func @small
// CHECK-SAME: nvvm.reqntid = array<i32: 256>
// CHECK-NOT: {{nvvm.setmaxregister|launch_dependents}}
// CHECK: nvvm.griddepcontrol wait
// CHECK-NOT: {{nvvm.setmaxregister|launch_dependents}}
// CHECK: nvvm.griddepcontrol wait
// CHECK-NEXT: nvvm.griddepcontrol launch_dependents
// CHECK-NOT: nvvm.setmaxregister
// CHECK: nvvm.cp.async.bulk.tensor.shared.cluster.global
smm.gemm @small lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {schedule = "tile=64x16,stages=3,cluster=1x1,split=1,pair=0,swap=0"}
