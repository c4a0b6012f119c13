#ifndef SCALEMM_COMPILER_SCHEDULE_TARGET_H
#define SCALEMM_COMPILER_SCHEDULE_TARGET_H

#include "scalemm/Problem.h"

namespace scalemm {

/// The GPU that a schedule is chosen for. A kernel is right on any SM count.
struct Target {
  Arch arch = Arch::Sm90a;
  /// 0 stands for the architecture's usual part: H100 SXM, B200 or B300.
  int multiprocessors = 0;

  auto operator<=>(const Target &) const = default;
};

} // namespace scalemm

#endif // SCALEMM_COMPILER_SCHEDULE_TARGET_H
