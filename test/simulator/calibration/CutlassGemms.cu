// The GEMMs to calibrate on. nvcc turns those that EXPORTS names into PTX, and
// Clang into a library that fills in their parameters.

#include "CutlassGemm.h"

struct MnMajor : Defaults {
  using LayoutA = ColumnMajor;
  using LayoutB = RowMajor;
};

template <typename A, typename B, typename Schedule, int N, int K,
          typename Cluster = Extents<2, 1>, typename Options = Defaults>
using Pair = Gemm<Sm100, A, B, Schedule, Extents<256, N, K>, Cluster, Options>;
using PlainPairs = gemm::KernelTmaWarpSpecialized2SmSm100;
using MxPairs = gemm::KernelTmaWarpSpecialized2SmMxf8f6f4Sm100;

using Fp8 = Gemm<Sm100, E4m3, E5m2, gemm::KernelTmaWarpSpecialized1SmSm100,
                 Extents<128, 128, 128>, Extents<2, 2>>;
using Fp8Pair = Pair<E4m3, E5m2, PlainPairs, 128, 128, Extents<4, 2>, MnMajor>;
using MixedPair = Pair<Mx<E4m3>, Mx<E2m1>, MxPairs, 192, 128>;
using Mxfp8Pair =
    Pair<Mx<E5m2>, Mx<E4m3>, MxPairs, 192, 128, Extents<2, 1>, MnMajor>;
using Bf16Pair =
    Pair<cutlass::bfloat16_t, cutlass::bfloat16_t, PlainPairs, 128, 64>;
using Fp6Pair = Pair<AnyFp6, AnyFp6, PlainPairs, 256, 128>;
using Mxfp6Pair = Pair<Mx<AnyFp6>, Mx<AnyFp6>, MxPairs, 256, 128>;
using Mxfp4Pair = Pair<Mx<E2m1>, Mx<E2m1>,
                       gemm::KernelTmaWarpSpecialized2SmMxf4Sm100, 64, 256>;
using Nvfp4Pair = Pair<Nv, Nv, gemm::KernelTmaWarpSpecialized2SmNvf4Sm100, 256,
                       256, Extents<2, 2>>;

template <typename Scale, typename Schedule, int M, int N>
using K96 = Gemm<Sm103, cute::tuple<E2m1, Scale>, cute::tuple<E2m1, Scale>,
                 Schedule, Extents<M, N, 768>, Extents<M / 128, 1>>;
using K96Mx =
    K96<cutlass::float_ue8m0_t,
        gemm::KernelTmaWarpSpecialized1SmBlockScaledMxNvf4UltraVs32Sm103, 128,
        128>;
using K96MxPair =
    K96<cutlass::float_ue8m0_t,
        gemm::KernelTmaWarpSpecialized2SmBlockScaledMxNvf4UltraVs32Sm103, 256,
        192>;
using K96Nv =
    K96<cutlass::float_ue4m3_t,
        gemm::KernelTmaWarpSpecialized1SmBlockScaledMxNvf4UltraVs16Sm103, 128,
        128>;
using K96NvPair =
    K96<cutlass::float_ue4m3_t,
        gemm::KernelTmaWarpSpecialized2SmBlockScaledMxNvf4UltraVs16Sm103, 256,
        256>;

template <typename A, typename B,
          typename Schedule = gemm::KernelTmaWarpSpecializedMxf8f6f4Sm120>
using Warps =
    Gemm<Sm120, A, B, Schedule, Extents<128, 128, 128>, Extents<1, 1>>;
using Sm120Fp8 = Warps<E4m3, E5m2, gemm::KernelTmaWarpSpecializedCooperative>;
using Sm120Mxfp8 = Warps<Mx<E5m2>, Mx<E4m3>>;
using Sm120Fp8ByFp4 = Warps<Mx<E4m3>, Mx<E2m1>>;
using Sm120Fp4ByFp6 = Warps<Mx<E2m1>, Mx<E2m3>>;
using Sm120Fp6 = Warps<Mx<E2m3>, Mx<E3m2>>;
using Sm120Fp6ByFp8 = Warps<Mx<E3m2>, Mx<E5m2>>;
using Sm120Mxfp4 =
    Warps<Mx<E2m1>, Mx<E2m1>, gemm::KernelTmaWarpSpecializedMxf4Sm120>;
using Sm120Nvfp4 = Warps<Nv, Nv, gemm::KernelTmaWarpSpecializedNvf4Sm120>;

#ifdef __NVCC__

#define EXPORT DEFINE_ENTRY

#else

using Encode = void(CUtensorMap *, int type, int rank, void *address,
                    const cuuint64_t *extents, const cuuint64_t *strides,
                    const cuuint32_t *box, int swizzle);

struct Request {
  int m, n, k;
  /// For a kernel that takes them at run time.
  cute::UMMA::MXF8F6F4Format aType, bType;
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

// CUTLASS links to these, but is told the number of SMs and so never asks.
cudaError_t cudaGetDevice(int *) { return cudaErrorNoDevice; }

cudaError_t cudaDeviceGetAttribute(int *, cudaDeviceAttr, int) {
  return cudaErrorNoDevice;
}

template <typename Pointer>
static void point(Pointer &pointer, void *address) {
  pointer = static_cast<Pointer>(address);
}

/// Lays out `rows` by `columns` elements densely.
template <typename Stride>
static void setPitch(Stride &stride, int rows, int columns) {
  if constexpr (cute::is_static_v<decltype(cute::get<0>(Stride()))>)
    cute::get<1>(stride) = rows;
  else
    cute::get<0>(stride) = columns;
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
  setPitch(mainloop.dA, request.m, request.k);
  setPitch(mainloop.dB, request.n, request.k);
  setPitch(arguments.epilogue.dD, request.m, request.n);
  if constexpr (requires { mainloop.runtime_data_type_a = request.aType; }) {
    mainloop.runtime_data_type_a = request.aType;
    mainloop.runtime_data_type_b = request.bType;
  }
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

#endif

EXPORTS
