// RUN: scalemm-opt %s --smm-lower='arch=sm_90a through=smm-select-schedule' --verify-diagnostics

#row = #smm.scaling<row, f32>

// A request that nothing meets is answered with the reason.
// expected-error @+1 {{no legal schedule has the fields asked for: the tile has 96 rows, but sm_90a takes 64, 128, 192 or 256}}
smm.gemm @rows lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {schedule = "tile=96x128,stages=2,cluster=1x1,split=1,pair=0,swap=0"}

// expected-error @+1 {{the tile has 20 columns, but needs a multiple of 8 up to 256}}
smm.gemm @columns lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {schedule = "tile=128x20,stages=2,cluster=1x1,split=1,pair=0,swap=0"}

// expected-error @+1 {{cluster=2x2 with split=3 makes 12 CTAs, but sm_90a takes 1 to 8}}
smm.gemm @cluster lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {schedule = "tile=128x128,stages=2,cluster=2x2,split=3,pair=0,swap=0"}

// expected-error @+1 {{pair=1 needs sm_100a or sm_103a and an even number of cluster rows, but has sm_90a and 2}}
smm.gemm @pair lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {schedule = "tile=128x128,stages=2,cluster=2x1,split=1,pair=1,swap=0"}

// expected-error @+1 {{stages is 1, but must be from 2 to 32}}
smm.gemm @stages lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {schedule = "tile=128x128,stages=1,cluster=1x1,split=1,pair=0,swap=0"}

// expected-error @+1 {{group is 0, but must be from 1 to 64}}
smm.gemm @group lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {schedule = "tile=128x128,stages=2,cluster=1x1,split=1,pair=0,swap=0,group=0"}

// expected-error @+1 {{prefetch is 65, but must be from 0 to 64}}
smm.gemm @prefetch lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {schedule = "tile=128x128,stages=2,cluster=1x1,split=1,pair=0,swap=0,prefetch=65"}

// expected-error @+1 {{2 CTAs cannot share 24 rows of b: each must copy a multiple of 8}}
smm.gemm @sharing lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {schedule = "tile=128x24,stages=2,cluster=2x1,split=1,pair=0,swap=0"}

// expected-error @+1 {{split=5 is more than the 4 blocks of K}}
smm.gemm @split lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {schedule = "tile=64x16,stages=2,cluster=1x1,split=5,pair=0,swap=0"}

// expected-error @+1 {{the accumulators of a 256x256 tile do not fit in registers; use a smaller tile}}
smm.gemm @registers lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {schedule = "tile=256x256,stages=2,cluster=1x1,split=1,pair=0,swap=0"}

// expected-error @+1 {{bytes of shared memory, but a CTA has 232448; use fewer stages or a smaller tile}}
smm.gemm @shared lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {schedule = "tile=128x128,stages=8,cluster=1x1,split=1,pair=0,swap=0"}

// One wgmma must fit in the registers that a thread has before any are traded.
// expected-error @+1 {{the accumulators of a 192x256 tile do not fit in registers}}
smm.gemm @at_entry lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {fast_accum, schedule = "tile=192x256,stages=2,cluster=1x1,split=1,pair=0,swap=0"}

// This tile fits alone, but not beside the sums that a split's leader receives.
// expected-error @+1 {{the accumulators of a 128x192 tile do not fit in registers}}
smm.gemm @leader lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {schedule = "tile=128x192,stages=2,cluster=1x1,split=2,pair=0,swap=0"}

// expected-error @+1 {{lead is 65, but must be from 0 to 64}}
smm.gemm @lead lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {schedule = "tile=64x64,lead=65"}

// expected-error @+1 {{pingpong=1 needs sm_90a, fast accumulation and K-major FP8 operands}}
smm.gemm @precise lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {schedule = "tile=64x64,pingpong=1"}

// expected-error @+1 {{pingpong is 0, offload 1 and split 2, but at most one of them can be in use}}
smm.gemm @both lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {schedule = "tile=64x64,offload=1,split=2"}

// expected-error @+1 {{offload=1 needs rows of D and of the tile that are multiples of 16 bytes}}
smm.gemm @odd_rows lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 515 k = 512 -> bf16
    {schedule = "tile=64x64,offload=1"}

// expected-error @+1 {{fold=1 needs sm_90a, two K-major mxfp4 operands, a fixed K, no groups and expand=0}}
smm.gemm @fold_fp8 lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {schedule = "tile=64x64,fold=1"}

// expected-error @+1 {{B is 8192x28672, which as FP8 leaves a workspace no room for a tile of A}}
smm.gemm @fold_huge lhs(f4E2M1FN, #smm.scaling<1x32, f8E8M0FNU>)
    rhs(f4E2M1FN, #smm.scaling<1x32, f8E8M0FNU>) n = 8192 k = 28672 -> bf16
    {schedule = "tile=64x64,fold=1"}

// A split must suit the shortest K that the kernel serves.
// expected-error @+1 {{split=2 is more than the 1 blocks of K}}
smm.gemm @short lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {varying_k, schedule = "tile=128x16,split=2"}
