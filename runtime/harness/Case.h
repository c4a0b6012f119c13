// One launch of one problem, down to where its tensors lie.

#ifndef SCALEMM_RUNTIME_HARNESS_CASE_H
#define SCALEMM_RUNTIME_HARNESS_CASE_H

#include "compiler/schedule/Schedule.h"
#include "compiler/schedule/Target.h"

#include <vector>

namespace scalemm {

/// How a tensor departs from a dense, row-major one at the start of its buffer.
/// The numbers count stored units.
struct Storage {
  /// After each row, or each column if `columnMajor`.
  int padding = 0;
  /// In front of the first element.
  int offset = 0;
  bool columnMajor = false;
  /// After each matrix of a stack.
  int gap = 0;
  /// One matrix stands for all of a stack.
  bool shared = false;

  bool operator==(const Storage &) const = default;
};

struct Case {
  Problem problem;
  int64_t m = 0;
  float alpha = 1;
  /// With 0, a declared C is null.
  float beta = 0;
  /// C is D.
  bool inPlace = false;
  /// MXFP4 may be multiplied as FP8, and so have FP8's sums.
  bool folds = false;
  Storage a = {}, b = {}, aScale = {}, bScale = {}, bias = {}, c = {}, d = {},
          bZero = {}, dScale = {};
  /// As `Arguments::offsets` has them, and valid.
  std::vector<int32_t> offsets = {};
  /// Decides the data.
  uint64_t seed = 1;
};

std::string toString(const Case &test);

/// A sweep of random cases. Fixing a field leaves the other draws as they were,
/// so one case can be repeated, and then changed bit by bit.
struct Sweep {
  enum class Size {
    Small, ///< For the simulator.
    Mixed, ///< Also several tiles for each SM of a GPU.
    Large, ///< Tensors over 4 GiB.
  };

  Target target;
  uint64_t seed = 1;
  Size size = Size::Small;
  /// Dense tensors, bf16 output, and no epilogue or groups that are not fixed.
  bool simple = false;
  std::optional<Operand> a = std::nullopt, b = std::nullopt;
  std::optional<int64_t> m = std::nullopt, n = std::nullopt, k = std::nullopt;
  std::optional<Grouping> grouping = std::nullopt;
  std::optional<int64_t> groups = std::nullopt;
  std::optional<GateLayout> gate = std::nullopt;
  std::optional<float> gateLimit = std::nullopt, gateSlope = std::nullopt,
                       gateOffset = std::nullopt;
  /// It may be fixed to none.
  std::optional<std::optional<Operand>> quantizedOutput = std::nullopt;
  /// A request for `selectSchedule`. Otherwise any legal schedule is drawn.
  std::optional<std::string> schedule = std::nullopt;
};

/// Fails if the fixed fields allow no problem.
llvm::Expected<Case> drawCase(const Sweep &sweep, int64_t index);

llvm::Expected<Schedule> drawSchedule(const Sweep &sweep, const Case &test);

} // namespace scalemm

#endif // SCALEMM_RUNTIME_HARNESS_CASE_H
