// A GEMM that CUTLASS's builders assemble, and the kernel that runs it.

#ifndef SCALEMM_TEST_SIMULATOR_CALIBRATION_CUTLASSGEMM_H
#define SCALEMM_TEST_SIMULATOR_CALIBRATION_CUTLASSGEMM_H

// First, because the other headers use it without including it.
#include <cute/tensor.hpp>

#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/kernel/gemm_universal.hpp>
#include <cutlass/kernel_hardware_info.hpp>

namespace gemm = cutlass::gemm;
namespace epilogue = cutlass::epilogue;
using cutlass::arch::Sm100;
using cutlass::arch::Sm103;
using cutlass::arch::Sm120;
using cutlass::layout::ColumnMajor;
using cutlass::layout::RowMajor;

using E4m3 = cutlass::float_e4m3_t;
using E5m2 = cutlass::float_e5m2_t;
using E2m3 = cutlass::float_e2m3_t;
using E3m2 = cutlass::float_e3m2_t;
using E2m1 = cutlass::float_e2m1_t;
/// Either 6-bit type, as the kernel's parameters say.
using AnyFp6 = cutlass::type_erased_dynamic_float6_t;

template <typename Element>
using Mx = cute::tuple<Element, cutlass::float_ue8m0_t, cute::Int<32>>;
using Nv = cute::tuple<E2m1, cutlass::float_ue4m3_t, cute::Int<16>>;

template <int M, int N, int K = 1>
using Extents = cute::Shape<cute::Int<M>, cute::Int<N>, cute::Int<K>>;

/// What most kernels leave alone.
struct Defaults {
  using LayoutA = RowMajor;
  using LayoutB = ColumnMajor;
  /// A column-major result makes the epilogue load tensor memory as 16x256b.
  using LayoutD = ColumnMajor;
  using D = cutlass::half_t;
  /// Or 0 for as many as fit.
  static constexpr int stages = 3;
};

/// One or two CTAs compute a `Tile`.
template <typename Arch, typename A, typename B, typename Schedule,
          typename Tile, typename Cluster_, typename Options = Defaults>
struct Gemm {
  using Cluster = Cluster_;
  using Class = std::conditional_t<cute::is_tuple<A>::value,
                                   cutlass::arch::OpClassBlockScaledTensorOp,
                                   cutlass::arch::OpClassTensorOp>;
  static constexpr bool sm100 = std::is_same_v<Arch, Sm100>;
  static constexpr bool pair = cute::size<0>(Tile()) == 256;
  using Stores = std::conditional_t<
      std::is_same_v<Arch, Sm120>, epilogue::collective::EpilogueScheduleAuto,
      std::conditional_t<
          sm100,
          std::conditional_t<pair, epilogue::TmaWarpSpecialized2Sm,
                             epilogue::TmaWarpSpecialized1Sm>,
          std::conditional_t<pair, epilogue::NoSmemWarpSpecialized2Sm,
                             epilogue::NoSmemWarpSpecialized1Sm>>>;
  using Epilogue = typename epilogue::collective::CollectiveBuilder<
      Arch, Class, Tile, Cluster, epilogue::collective::EpilogueTileAuto, float,
      float, void, typename Options::LayoutD, 8, typename Options::D,
      typename Options::LayoutD, 8, Stores>::CollectiveOp;
  using Stages =
      std::conditional_t<sm100 && Options::stages != 0,
                         gemm::collective::StageCount<Options::stages>,
                         gemm::collective::StageCountAutoCarveout<int(
                             sizeof(typename Epilogue::SharedStorage))>>;
  using Mainloop = typename gemm::collective::CollectiveBuilder<
      Arch, Class, A, typename Options::LayoutA, 128, B,
      typename Options::LayoutB, 128, float, Tile, Cluster, Stages,
      Schedule>::CollectiveOp;
  using Kernel = gemm::kernel::GemmUniversal<cute::Shape<int, int, int, int>,
                                             Mainloop, Epilogue>;
};

/// A kernel that is called `runNAME`.
#define DEFINE_ENTRY(Name)                                                     \
  extern "C" __global__ __launch_bounds__(Name::Kernel::MaxThreadsPerBlock,    \
                                          1) void                              \
      run##Name(const __grid_constant__ Name::Kernel::Params parameters) {     \
    extern __shared__ __align__(1024) char shared[];                           \
    Name::Kernel()(parameters, shared);                                        \
  }

#endif // SCALEMM_TEST_SIMULATOR_CALIBRATION_CUTLASSGEMM_H
