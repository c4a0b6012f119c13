#include "tools/scalemm/bench/Measure.h"

#include "compiler/problem/Formats.h"
#include "compiler/schedule/Select.h"
#include "runtime/harness/Benchmark.h"
#include "runtime/jit/Build.h"

using llvm::Expected;

namespace scalemm::cli {
namespace {

/// The tolerance models our kernels' order of summation, not the peer's.
constexpr double peerSlack = 8;

class Comparison {
public:
  Comparison(const Rig &rig, const Case &test, Result &result)
      : rig(rig), test(test), result(result) {}

  llvm::Error run();

private:
  std::vector<CublasLt::Algorithm> enterPeer();
  Expected<TimedKernel::Launch> launcherOf(const Timing &timing);
  llvm::Error validate(const Timing &timing, TimedKernel &kernel);

  const Rig &rig;
  const Case &test;
  Result &result;
  std::optional<Benchmark> benchmark;
  std::vector<CublasLt::Algorithm> peerAlgorithms;
};

} // namespace

static void failRemaining(Result &result, const std::string &message) {
  for (Timing &timing : result.timings)
    if (timing.error.empty()) {
      timing.samples.clear();
      timing.error = message;
    }
}

/// Beside bf16, INT4 is rounded to that type for our kernels too.
static bool expandsExactly(const Problem &problem) {
  if (problem.a.element == Element::BF16)
    return hasNarrowScales(problem.b) || isInteger(problem.b);
  return hasNarrowScales(problem.a) && hasNarrowScales(problem.b);
}

Expected<KernelBinary> buildScheduled(const Problem &problem, Target target,
                                      llvm::StringRef schedule) {
  SCALEMM_ASSIGN(Schedule parsed, selectSchedule(problem, target, schedule));
  return buildCubin(problem, target, parsed);
}

std::vector<CublasLt::Algorithm> Comparison::enterPeer() {
  auto timingOf = [&](int64_t rank) -> Timing & {
    // After a restart they are there already.
    for (Timing &timing : result.timings)
      if (timing.kind == kind::peer && timing.rank == rank)
        return timing;
    return result.timings.emplace_back(
        Timing{.kind = kind::peer.str(), .rank = rank});
  };
  auto algorithms = rig.peer->algorithms(test.problem, benchmark->arguments(),
                                         result.bf16Peer);
  if (!algorithms) {
    timingOf(1).error = "refused: " + llvm::toString(algorithms.takeError());
    return {};
  }
  for (size_t i = 0; i < std::min(algorithms->size(), rig.heuristics); ++i)
    timingOf(i + 1);
  return std::move(*algorithms);
}

Expected<TimedKernel::Launch> Comparison::launcherOf(const Timing &timing) {
  if (timing.kind == kind::peer) {
    if (static_cast<size_t>(timing.rank) > peerAlgorithms.size())
      return makeError("cuBLASLt no longer offers this heuristic");
    return peerAlgorithms[timing.rank - 1];
  }
  if (timing.kind == kind::readFloor)
    return [this, bytes = weightBytesOf(test)](const Arguments &arguments,
                                               void *stream) {
      return rig.harness.read(arguments.b.data, bytes, stream);
    };
  Device &device = rig.harness.device();
  SCALEMM_ASSIGN(
      KernelBinary binary,
      buildScheduled(test.problem, targetOf(device.info()), timing.schedule));
  SCALEMM_ASSIGN(Launcher launcher,
                 Launcher::load(device, test.problem, binary));
  return TimedKernel::launchOf(std::move(launcher));
}

llvm::Error Comparison::validate(const Timing &timing, TimedKernel &kernel) {
  SCALEMM_ASSIGN(kernel.launch, launcherOf(timing));
  kernel.expanded = timing.kind == kind::peer && result.bf16Peer;
  // With rounded operands, the peer computes another product.
  if (timing.kind == kind::readFloor ||
      (kernel.expanded && !expandsExactly(test.problem)))
    return benchmark->validate(kernel, std::nullopt);
  return benchmark->validate(kernel, timing.isOurs() ? 1 : peerSlack);
}

llvm::Error Comparison::run() {
  SCALEMM_ASSIGN(benchmark,
                 Benchmark::create(rig.harness, rig.timer, test, rig.timeout,
                                   rig.sampleMicroseconds));
  result.rotatingBytes = benchmark->rotatingBytes();
  result.bf16Peer = rig.peer && peerTakesBf16(test.problem.a, test.problem.b,
                                              rig.harness.device().info().arch);
  if (result.bf16Peer)
    SCALEMM_TRY(benchmark->expand());
  if (rig.peer)
    peerAlgorithms = enterPeer();
  std::vector<TimedKernel> kernels(result.timings.size());
  std::vector<TimedKernel *> valid;
  for (auto [timing, kernel] : llvm::zip(result.timings, kernels)) {
    if (!timing.error.empty())
      continue;
    if (llvm::Error error = validate(timing, kernel))
      timing.error = llvm::toString(std::move(error));
    else
      valid.push_back(&kernel);
    timing.worstError = kernel.worstError;
    if (benchmark->lostGpu())
      rig.abandonGpu();
  }
  if (llvm::Error error =
          benchmark->run(valid, rig.rounds, rig.sampleMicroseconds)) {
    if (!benchmark->lostGpu())
      return error;
    failRemaining(result,
                  "while all ran in turn, " + llvm::toString(std::move(error)));
    result.finished = true;
    rig.abandonGpu();
  }
  for (auto [timing, kernel] : llvm::zip(result.timings, kernels))
    timing.samples = kernel.samples;
  return llvm::Error::success();
}

void measure(const Rig &rig, const Case &test, Result &result) {
  if (llvm::Error error = Comparison(rig, test, result).run())
    failRemaining(result, llvm::toString(std::move(error)));
  result.finished = true;
}

} // namespace scalemm::cli
