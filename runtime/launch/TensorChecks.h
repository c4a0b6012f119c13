// The rules that hold for any tensor that a caller passes, to a GEMM, a
// quantiser or a layer. They allocate only to report an error.

#ifndef SCALEMM_RUNTIME_LAUNCH_TENSORCHECKS_H
#define SCALEMM_RUNTIME_LAUNCH_TENSORCHECKS_H

#include "runtime/device/Device.h"
#include "scalemm/scalemm.h"

namespace scalemm {

/// What tensor maps demand of an address and of a pitch.
constexpr int tensorMapAlignment = 16;
constexpr int paddedMapAlignment = 32;
constexpr int workspaceAlignment = 256;

/// A tensor as the caller gives it, in stored values of `unit` bytes.
struct TensorView {
  llvm::StringRef name;
  const void *data;
  int64_t rows;
  int64_t columns;
  int unit;
  /// Of the address, and of the pitch if there are several rows.
  int alignment;
  /// Unset means dense.
  std::optional<int64_t> rowStride = std::nullopt;
  int64_t columnStride = 1;
  /// No two of its values may share memory.
  bool distinct = false;
  /// The matrices of a stack. An unset stride means dense.
  int64_t groups = 1;
  std::optional<int64_t> groupStride = std::nullopt;
};

llvm::Error locate(const TensorView &view, Span &span);

/// The rows of swizzled scales are whole rows of chunks.
llvm::Expected<TensorView> scaleView(llvm::StringRef name,
                                     const Operand &operand,
                                     const Scales &scales, int64_t rows,
                                     int64_t k);

/// A GEMM's result.
TensorView outputView(llvm::StringRef name, const Matrix<void *> &matrix,
                      int64_t rows, int64_t columns, DataType type);

/// The first `needed` bytes of a workspace. With none given, `span` stays
/// empty.
llvm::Error locateWorkspace(const Workspace &workspace, size_t needed,
                            Span &span);

llvm::Error checkAlignment(const Span &span, int alignment);

/// Column ranges of one wider matrix do not overlap.
bool overlaps(const Span &a, const Span &b);
llvm::Error checkApart(const Span &written, const Span &other);

} // namespace scalemm

#endif // SCALEMM_RUNTIME_LAUNCH_TENSORCHECKS_H
