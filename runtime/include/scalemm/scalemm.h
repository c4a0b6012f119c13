// scalemm's C++ API. Everything here is thread-safe and reports failure by
// throwing scalemm::Error.

#ifndef SCALEMM_SCALEMM_H
#define SCALEMM_SCALEMM_H

#include "scalemm/Problem.h"

#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#define SCALEMM_API __attribute__((visibility("default")))

// The type behind both CUstream and cudaStream_t.
struct CUstream_st; // NOLINT(readability-identifier-naming)

namespace scalemm {

using Stream = CUstream_st *;

class SCALEMM_API Error : public std::runtime_error {
public:
  using std::runtime_error::runtime_error;
};

/// A row-major matrix in device memory. The rows of an MN-major operand are
/// its bytes of K.
template <typename Pointer>
struct Matrix {
  Pointer data = nullptr;
  /// From one row to the next, in elements, or in bytes for those of 4 bits.
  /// Unset means dense.
  std::optional<std::int64_t> rowStride = std::nullopt;
  /// Likewise from one matrix of a stack to the next.
  std::optional<std::int64_t> groupStride = std::nullopt;
};

/// An operand's scales in device memory: a [row blocks, K blocks] matrix with
/// strides counted in scales. Unset strides mean dense and row-major. The
/// swizzled layout takes no strides.
struct Scales {
  const void *data = nullptr;
  std::optional<std::int64_t> rowStride = std::nullopt;
  std::optional<std::int64_t> kStride = std::nullopt;
  /// One f32, or with `globalPerRow` one for each row. A stack of them is
  /// dense.
  const float *global = nullptr;
  /// If the operand has them, in the shape of the scales.
  Matrix<const void *> zeroPoints = {};
  /// From one matrix of a stack to the next. With 0, all groups share one.
  std::optional<std::int64_t> groupStride = std::nullopt;
};

/// Where scales are written. The fields mean what they do in `Scales`.
struct ScaleBuffer {
  void *data = nullptr;
  std::optional<std::int64_t> rowStride = std::nullopt;
  std::optional<std::int64_t> kStride = std::nullopt;
  float *global = nullptr;

  operator Scales() const { return {data, rowStride, kStride, global}; }
};

/// Device memory, aligned to 256 bytes, that nothing else uses until the call's
/// work is done. With none, a call that needs some takes it from a pool, in the
/// order of its stream.
struct Workspace {
  void *data = nullptr;
  std::size_t bytes = 0;
};

/// What changes from one launch to the next. An argument that the problem does
/// not declare is an error, never ignored.
struct Arguments {
  std::int64_t m = 0;
  Matrix<const void *> a = {};
  Scales aScales = {};
  Matrix<const void *> b = {};
  Scales bScales = {};
  Matrix<void *> d = {};
  /// May be D itself.
  Matrix<const void *> c = {};
  const void *bias = nullptr;
  float alpha = 1;
  const float *deviceAlpha = nullptr;
  /// With 0, C is not read.
  float beta = 0;
  const float *resultScale = nullptr;
  Workspace workspace = {};
  /// In device memory; see Grouping. Whatever they hold, nothing outside the
  /// tensors is touched: an end is raised to the one before and cut to the
  /// size.
  const std::int32_t *offsets = nullptr;
  /// For a quantised output. Its global scale is only read, and a stack of its
  /// scales is dense.
  ScaleBuffer dScales = {};
};

enum class Language {
  Cuda, ///< Defines `float epilogue(float x)`. It needs NVRTC.
  Mlir, ///< One `smm.function`.
};

/// Compiles an element-wise function for `Problem::function`, or throws the
/// compiler's message. The result lasts as long as the process, and equal
/// functions give the same one.
SCALEMM_API const ElementFunction *defineFunction(Language language,
                                                  std::string_view source);

/// A compiled GEMM, loaded in the CUDA context that was current when it was
/// made. Copies are cheap and share it.
class SCALEMM_API Kernel {
public:
  /// Takes the kernel for the bucket of `problem.expectedM` from the cache, or
  /// compiles it.
  explicit Kernel(const Problem &problem);

  /// Loads what `scalemm compile --emit kernel` wrote, and needs no assembler
  /// or cache. It throws unless the file is for this problem and this GPU. The
  /// file has its own schedule, whatever `expectedM` is, and holds any function
  /// that it was compiled with, so `function` may be left null.
  Kernel(const Problem &problem, const std::string &path);

  /// Enqueues the GEMM. It never synchronises, allocates only a workspace that
  /// it needs and is not given, and may be captured in a CUDA graph.
  void launch(const Arguments &arguments, Stream stream = nullptr) const;

  /// What `launch` needs for this M, and enough for any smaller one.
  std::size_t workspaceBytes(std::int64_t m) const;

private:
  struct Impl;
  std::shared_ptr<const Impl> impl;
};

/// Finds or compiles a kernel that suits `arguments.m` and launches it.
SCALEMM_API void gemm(const Problem &problem, const Arguments &arguments,
                      Stream stream = nullptr);

/// Enough for `gemm` on the current GPU, with this M or any smaller one. It is
/// at most 128 MiB, and 0 unless the GPU has to decode MX or NV operands. A
/// Kernel may need more, and has a method of its own.
SCALEMM_API std::size_t workspaceBytes(const Problem &problem, std::int64_t m);

/// Compiles into the disk cache, in parallel, the kernels that the problems
/// need on the current GPU: for every M, unless `expectedM` is set.
SCALEMM_API void warmCache(const std::vector<Problem> &problems);

/// The same with no GPU, for one that has so many multiprocessors.
SCALEMM_API void warmCache(const std::vector<Problem> &problems, Arch arch,
                           int multiprocessors);

/// Times schedules on the current GPU, on data of its own, for every M unless
/// `expectedM` is set. It stores the winners for `gemm` and for later Kernels,
/// and skips what it has tuned before. Returns false if `seconds` ran out with
/// some M left, which the next call takes up.
///
/// It allocates and synchronises, and so throws if `stream` is being captured.
SCALEMM_API bool tune(const Problem &problem, Stream stream = nullptr,
                      double seconds = 30);

} // namespace scalemm

#endif // SCALEMM_SCALEMM_H
