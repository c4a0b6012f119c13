// The rules on a schedule's fields that need no plan.

#ifndef SCALEMM_COMPILER_SCHEDULE_RULES_H
#define SCALEMM_COMPILER_SCHEDULE_RULES_H

#include "compiler/problem/Legality.h"
#include "compiler/schedule/Schedule.h"

namespace scalemm {

/// The rows that a CTA's tile may have.
llvm::ArrayRef<int> tileRowsOf(Arch arch);
/// Its columns are a multiple of this.
int columnStepOf(Arch arch);

/// Whether its tiles fit in registers and memory is left to `Plan::make`.
llvm::Error checkSchedule(const Problem &problem, Arch arch,
                          Placement placement, const Schedule &schedule);

/// Into how many bf16 terms the columns' values are split, to stay exact. f16
/// beside MX scales takes two, as neither type holds both operands. So does
/// INT4 times a scale where nothing may be rounded, or three for an f32 scale.
int termsOf(const Problem &problem);

/// Whether a schedule may have `lookup=1` without being asked to. FP8's shorter
/// sums would show in an f32 output.
bool mayLookUp(const Problem &problem, Arch arch);

/// The only `swap` that the problem takes, if it does not take both.
std::optional<bool> requiredSwap(const Problem &problem);

} // namespace scalemm

#endif // SCALEMM_COMPILER_SCHEDULE_RULES_H
