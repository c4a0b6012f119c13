#include "compiler/schedule/CostModel.h"

#include "compiler/schedule/Hardware.h"
#include "llvm/Support/MathExtras.h"

#include <cmath>

namespace scalemm {
namespace {

struct Machine {
  int multiprocessors;
  double cyclesPerMicrosecond;
  /// FP8 multiply-adds per SM and cycle.
  double macs;
  /// Bytes per cycle: device memory, and L2 to one SM.
  double memoryRate;
  double cacheRate;
};

Machine machineOf(Target target) {
  Machine machine = target.arch == Arch::Sm90a
                        ? Machine{132, 1650, 4096, 1850, 40}
                        : Machine{148, 1700, 8192, 4200, 56};
  if (target.multiprocessors)
    machine.multiprocessors = target.multiprocessors;
  return machine;
}

} // namespace

int64_t plannedM(const Problem &problem) {
  return problem.expectedM ? problem.expectedM : 8192;
}

Estimate estimate(const Plan &plan, Target target) {
  const Schedule &s = plan.schedule;
  Machine machine = machineOf(target);
  Estimate e;
  e.m = plannedM(plan.problem);
  e.multiprocessors = machine.multiprocessors;
  e.tiles = llvm::divideCeil(plan.rows.extent.at(e.m), s.rows * s.clusterRows) *
            llvm::divideCeil(plan.columns.extent.at(e.m),
                             s.columns * s.clusterColumns);
  int usable = plan.clusterSize() > 2 ? machine.multiprocessors * 10 / 11
                                      : machine.multiprocessors;
  e.concurrent = std::max(1, usable / plan.clusterSize());
  double waves = llvm::divideCeil(e.tiles, e.concurrent);
  double mma = s.rows * s.columns * 128.0 / machine.macs;
  double shared =
      hardware::hasTensorMemory(plan.arch)
          ? plan.rows.held + plan.columns.held
          : s.rows / 64.0 * s.columns + s.rows * (s.columns / plan.partColumns);
  double fetched = 128.0 * (plan.rows.held / double(plan.rows.sharers) +
                            plan.columns.held / double(plan.columns.sharers));
  double step =
      std::max({mma, shared * 1.3, fetched / machine.cacheRate, 200.0});
  step += 0.05 * fetched / machine.cacheRate + 100.0 / s.stages;
  double tile = step * llvm::divideCeil(plan.kBlocks, s.splitK) +
                s.rows * s.columns / 32.0 * (s.swap ? 1.2 : 1) * s.splitK +
                (s.splitK > 1 ? 800 : 0);
  double bytes = 0;
  for (const Side *side : {&plan.rows, &plan.columns})
    bytes += double(side->extent.at(e.m)) * plan.problem.k *
             elementBits(side->operand.element) / 8;
  bytes += double(e.m) * plan.problem.n * byteSize(plan.problem.output);
  e.memoryFloor = bytes / machine.memoryRate / machine.cyclesPerMicrosecond;
  e.tensorFloor = double(e.m) * plan.problem.n * plan.problem.k * 128 /
                  plan.blockK / machine.macs / machine.multiprocessors /
                  machine.cyclesPerMicrosecond;
  double busy = waves * tile / machine.cyclesPerMicrosecond;
  e.time = std::cbrt(std::pow(busy, 3) + std::pow(e.memoryFloor, 3)) + 1.5 +
           0.01 * s.prefetch;
  return e;
}

} // namespace scalemm
