// GEMMs that CUTLASS's builders assemble. nvcc turns this file into PTX, and
// Clang into a library that fills in each kernel's parameters.

#include <cutlass/cutlass.h>

#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/kernel/gemm_universal.hpp>
#include <cutlass/kernel_hardware_info.hpp>

using cute::Int;
using cute::Shape;
namespace gemm = cutlass::gemm;
namespace epilogue = cutlass::epilogue;
using cutlass::layout::ColumnMajor;
using cutlass::layout::RowMajor;

/// One or two CTAs compute M x N x K. A column-major result makes the epilogue
/// load tensor memory as 16x256b.
template <typename A, int AlignA, typename B, int AlignB, typename Class,
          typename Schedule, int M, int N, int K, int ClusterM, int ClusterN>
struct Gemm {
  using Tile = Shape<Int<M>, Int<N>, Int<K>>;
  using Cluster = Shape<Int<ClusterM>, Int<ClusterN>, Int<1>>;
  using Epilogue = typename epilogue::collective::CollectiveBuilder<
      cutlass::arch::Sm100, Class, Tile, Cluster,
      epilogue::collective::EpilogueTileAuto, float, float, void, ColumnMajor,
      8, cutlass::half_t, ColumnMajor, 8,
      std::conditional_t<M == 256, epilogue::TmaWarpSpecialized2Sm,
                         epilogue::TmaWarpSpecialized1Sm>>::CollectiveOp;
  using Mainloop = typename gemm::collective::CollectiveBuilder<
      cutlass::arch::Sm100, Class, A, RowMajor, AlignA, B, ColumnMajor, AlignB,
      float, Tile, Cluster, gemm::collective::StageCount<3>,
      Schedule>::CollectiveOp;
  using Kernel = gemm::kernel::GemmUniversal<Shape<int, int, int, int>,
                                             Mainloop, Epilogue>;
};

using Plain = cutlass::arch::OpClassTensorOp;
using Scaled = cutlass::arch::OpClassBlockScaledTensorOp;
using E4m3 = cutlass::float_e4m3_t;
using E5m2 = cutlass::float_e5m2_t;
using MxE4m3 = cutlass::mx_float8_t<E4m3>;
using MxE2m1 = cutlass::mx_float4_t<cutlass::float_e2m1_t>;
using NvE2m1 = cutlass::nv_float4_t<cutlass::float_e2m1_t>;

using Fp8 = Gemm<E4m3, 16, E5m2, 16, Plain,
                 gemm::KernelTmaWarpSpecialized1SmSm100, 128, 128, 128, 2, 2>;
using Fp8Pair =
    Gemm<E4m3, 16, E5m2, 16, Plain, gemm::KernelTmaWarpSpecialized2SmSm100, 256,
         128, 128, 4, 2>;
using MixedPair =
    Gemm<MxE4m3, 16, MxE2m1, 128, Scaled,
         gemm::KernelTmaWarpSpecialized2SmMxf8f6f4Sm100, 256, 192, 128, 2, 1>;
using Mxfp4Pair =
    Gemm<MxE2m1, 32, MxE2m1, 32, Scaled,
         gemm::KernelTmaWarpSpecialized2SmMxf4Sm100, 256, 64, 256, 2, 1>;
using Nvfp4Pair =
    Gemm<NvE2m1, 32, NvE2m1, 32, Scaled,
         gemm::KernelTmaWarpSpecialized2SmNvf4Sm100, 256, 256, 256, 2, 2>;

#ifdef DEVICE_GEMM

// One kernel at a time, because each takes nvcc gigabytes.
using Kernel = DEVICE_GEMM::Kernel;

extern "C" __global__ __launch_bounds__(
    Kernel::MaxThreadsPerBlock,
    1) void entry(const __grid_constant__ Kernel::Params parameters) {
  extern __shared__ __align__(1024) char shared[];
  Kernel()(parameters, shared);
}

#else

using Encode = void(CUtensorMap *, int type, int rank, void *address,
                    const cuuint64_t *extents, const cuuint64_t *strides,
                    const cuuint32_t *box, int swizzle);

struct Request {
  int m, n, k;
  void *a, *b, *aScales, *bScales, *d;
  Encode *encode;
};

struct Launch {
  /// The grid, the block and the cluster.
  unsigned dims[9];
  int sharedBytes;
  char parameters[4096];
};

static Encode *encode;

// These stand in for the driver.
CUresult cuTensorMapEncodeTiled(
    CUtensorMap *map, CUtensorMapDataType type, cuuint32_t rank, void *address,
    const cuuint64_t *extents, const cuuint64_t *strides, const cuuint32_t *box,
    const cuuint32_t *, CUtensorMapInterleave, CUtensorMapSwizzle swizzle,
    CUtensorMapL2promotion, CUtensorMapFloatOOBfill) {
  encode(map, type, rank, address, extents, strides, box, swizzle);
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version) {
  *version = CUDA_VERSION;
  return CUDA_SUCCESS;
}

template <typename Pointer>
static void point(Pointer &pointer, void *address) {
  pointer = static_cast<Pointer>(address);
}

template <typename Stride>
static void setPitch(Stride &stride, int pitch) {
  if constexpr (cute::is_static_v<decltype(cute::get<0>(Stride()))>)
    cute::get<1>(stride) = pitch;
  else
    cute::get<0>(stride) = pitch;
}

template <typename Built>
static bool describe(const Request &request, Launch &launch) {
  using Kernel = typename Built::Kernel;
  typename Kernel::Arguments arguments = {};
  arguments.problem_shape = {request.m, request.n, request.k, 1};
  auto &mainloop = arguments.mainloop;
  point(mainloop.ptr_A, request.a);
  point(mainloop.ptr_B, request.b);
  point(arguments.epilogue.ptr_D, request.d);
  setPitch(mainloop.dA, request.k);
  setPitch(mainloop.dB, request.k);
  setPitch(arguments.epilogue.dD, request.m);
  if constexpr (requires { mainloop.ptr_SFA; }) {
    using Scales = typename Built::Mainloop::Sm1xxBlkScaledConfig;
    point(mainloop.ptr_SFA, request.aScales);
    point(mainloop.ptr_SFB, request.bScales);
    mainloop.layout_SFA =
        Scales::tile_atom_to_shape_SFA(arguments.problem_shape);
    mainloop.layout_SFB =
        Scales::tile_atom_to_shape_SFB(arguments.problem_shape);
  }
  arguments.hw_info.sm_count = 4;
  if (!Kernel::can_implement(arguments))
    return false;

  encode = request.encode;
  auto parameters = Kernel::to_underlying_arguments(arguments, nullptr);
  dim3 grid = Kernel::get_grid_shape(parameters);
  typename Built::Cluster cluster;
  launch = {{grid.x, grid.y, grid.z, Kernel::MaxThreadsPerBlock, 1, 1,
             cute::get<0>(cluster), cute::get<1>(cluster), 1},
            Kernel::SharedStorageSize,
            {}};
  static_assert(sizeof(parameters) <= sizeof(launch.parameters));
  std::memcpy(launch.parameters, &parameters, sizeof(parameters));
  return true;
}

#define EXPORT(Name)                                                           \
  extern "C" bool describe##Name(const Request *request, Launch *launch) {     \
    return describe<Name>(*request, *launch);                                  \
  }

EXPORT(Fp8)
EXPORT(Fp8Pair)
EXPORT(MixedPair)
EXPORT(Mxfp4Pair)
EXPORT(Nvfp4Pair)

#endif
