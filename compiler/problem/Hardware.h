// Capacities that all targets have in common.

#ifndef SCALEMM_COMPILER_PROBLEM_HARDWARE_H
#define SCALEMM_COMPILER_PROBLEM_HARDWARE_H

namespace scalemm::hardware {

constexpr int warpThreads = 32;
constexpr int warpgroupWarps = 4;
constexpr int registersPerSm = 65536;
constexpr int maxRegisters = 255;
/// Registers are allotted, and traded by `setmaxnreg`, in steps of this many.
constexpr int registerStep = 8;

/// The driver takes this much of an SM's shared memory for each CTA.
constexpr int sharedReserve = 1024;
constexpr int barrierBytes = 8;

constexpr int tensorMemoryLanes = 128;
constexpr int tensorMemoryColumns = 512;
/// `tcgen05.cp` puts each 32 rows of a scale chunk in one column.
constexpr int tensorColumnsPerChunk = 4;

/// Operand tiles are K-major with the 128-byte swizzle: a K block is one such
/// row, and the pattern repeats every 8 rows.
constexpr int operandRowBytes = 128;
constexpr int swizzleRows = 8;
/// One MMA instruction consumes this much of each row.
constexpr int mmaRowBytes = 32;
constexpr int mmaColumns = 256;
/// The same with `longFp4`, which others' kernels use from so many columns.
constexpr int longMmaRowBytes = 48;
constexpr int leastLongMmaColumns = 128;

/// A warp holds accumulators in strips of this many rows.
constexpr int stripRows = 16;

/// The widest access to memory by a thread.
constexpr int vectorBytes = 16;

} // namespace scalemm::hardware

#endif // SCALEMM_COMPILER_PROBLEM_HARDWARE_H
