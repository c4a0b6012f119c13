// The rules on a schedule's fields that need no plan.

#ifndef SCALEMM_COMPILER_SCHEDULE_RULES_H
#define SCALEMM_COMPILER_SCHEDULE_RULES_H

#include "compiler/problem/Legality.h"
#include "compiler/schedule/Schedule.h"

namespace scalemm {

/// Whether its tiles fit in registers and memory is left to `Plan::make`.
llvm::Error checkSchedule(const Problem &problem, Arch arch,
                          Placement placement, const Schedule &schedule);

} // namespace scalemm

#endif // SCALEMM_COMPILER_SCHEDULE_RULES_H
