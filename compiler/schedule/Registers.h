// What a plan's threads hold in registers. The members of Plan that count them
// are defined beside these.

#ifndef SCALEMM_COMPILER_SCHEDULE_REGISTERS_H
#define SCALEMM_COMPILER_SCHEDULE_REGISTERS_H

#include "compiler/schedule/Plan.h"

namespace scalemm {

/// Registers for addresses, counters and values on their way out.
constexpr int workingRegisters = 32;

/// The plan is legal, but so tight that it is taken only if no other will do.
bool maySpill(const Plan &plan);

/// ptxas checks each instruction against the registers at entry, before any
/// have been traded.
bool isMmaTooWide(const Plan &plan);

} // namespace scalemm

#endif // SCALEMM_COMPILER_SCHEDULE_REGISTERS_H
