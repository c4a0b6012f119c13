#include "tools/scalemm/bench/Measure.h"

#include "compiler/problem/Formats.h"
#include "compiler/schedule/Select.h"
#include "runtime/Build.h"
#include "tools/harness/Workload.h"
#include "tools/scalemm/Recovery.h"

#include <cmath>

using llvm::Expected;

namespace scalemm::cli {
namespace {

/// The inputs in rotation exceed this, so no launch finds them in L2.
constexpr int64_t rotationBytes = 200'000'000;
/// Tiny inputs stop short of that. The report says how far they came.
constexpr int64_t copyLimit = 1024;
constexpr int64_t outputBytesLimit = int64_t{8} << 30;
constexpr double sampleMicroseconds = 5000;
/// A graph holds about this much work, in up to so many launches, which hides
/// the pause between two replays.
constexpr double graphFlops = 3e12;
constexpr double graphLaunches = 48;
/// The reference's products: thousands of outputs, in milliseconds.
constexpr int64_t referenceBudget = int64_t{1} << 29;
/// The tolerance models our kernels' order of summation, not the peer's.
constexpr double peerSlack = 8;

struct Contender {
  Timing *timing;
  CublasLt::Algorithm launch;
  Timer::Graph graph = nullptr;
  int replays = 1;
};

class Contest {
public:
  Contest(const Rig &rig, const Case &test, Result &result)
      : rig(rig), test(test), result(result) {}

  llvm::Error run();

private:
  llvm::Error createWorkload();
  std::vector<CublasLt::Algorithm> enterPeer();
  Expected<CublasLt::Algorithm> launcherOf(const Timing &timing);
  llvm::Error qualify(Contender &contender);
  llvm::Error race(std::vector<Contender> &contenders);
  llvm::Error await(llvm::Error launched, Timing *suspect, int64_t seconds);

  const Rig &rig;
  const Case &test;
  Result &result;
  std::optional<Workload> workload;
  std::vector<CublasLt::Algorithm> peerAlgorithms;
  int copies = 0;
  int launches = 0;
};

} // namespace

static int64_t bytesOf(const Operand &operand, int64_t rows, int64_t k) {
  return rows * k / 8 * elementBits(operand.element);
}

static void failRemaining(Result &result, const std::string &message) {
  for (Timing &timing : result.timings)
    if (timing.error.empty()) {
      timing.samples.clear();
      timing.error = message;
    }
}

Expected<KernelBinary> buildScheduled(const Problem &problem, Target target,
                                      llvm::StringRef schedule) {
  SCALEMM_ASSIGN(Schedule parsed, selectSchedule(problem, target, schedule));
  return buildCubin(problem, target, parsed);
}

/// Waits for the stream. A fault is blamed on `suspect`, or else on everyone.
llvm::Error Contest::await(llvm::Error launched, Timing *suspect,
                           int64_t seconds) {
  llvm::Error fault = awaitStream(rig.timer.stream(), seconds);
  if (!fault)
    return launched;
  llvm::consumeError(std::move(launched));
  std::string message = llvm::toString(std::move(fault));
  if (suspect) {
    suspect->error = message;
  } else {
    failRemaining(result, "while all ran in turn, " + message);
    result.finished = true;
  }
  rig.abandonGpu();
  llvm_unreachable("abandonGpu returned");
}

llvm::Error Contest::createWorkload() {
  const Problem &problem = test.problem;
  int64_t bytes = bytesOf(problem.a, test.m, problem.k) +
                  bytesOf(problem.b, problem.n, problem.k);
  int64_t outputBytes = test.m * problem.n * byteSize(problem.output);
  copies = std::clamp<int64_t>(
      std::min(rotationBytes / bytes + 1, outputBytesLimit / outputBytes), 2,
      copyLimit);
  result.rotatingBytes = copies * bytes;
  double flops = 2.0 * test.m * problem.n * problem.k;
  launches =
      copies * std::ceil(std::min(graphFlops / flops, graphLaunches) / copies);
  SCALEMM_ASSIGN(
      workload, Workload::create(rig.harness, test, {copies, referenceBudget}));
  return llvm::Error::success();
}

std::vector<CublasLt::Algorithm> Contest::enterPeer() {
  auto timingOf = [&](int64_t rank) -> Timing & {
    // After a restart they are there already.
    for (Timing &timing : result.timings)
      if (timing.kind == kind::peer && timing.rank == rank)
        return timing;
    return result.timings.emplace_back(
        Timing{.kind = kind::peer.str(), .rank = rank});
  };
  auto algorithms = rig.peer->algorithms(test.problem, workload->arguments());
  if (!algorithms) {
    timingOf(1).error = "refused: " + llvm::toString(algorithms.takeError());
    return {};
  }
  for (size_t i = 0; i < algorithms->size(); ++i)
    timingOf(i + 1);
  return std::move(*algorithms);
}

Expected<CublasLt::Algorithm> Contest::launcherOf(const Timing &timing) {
  if (timing.kind == kind::peer) {
    if (static_cast<size_t>(timing.rank) > peerAlgorithms.size())
      return makeError("cuBLASLt no longer offers this heuristic");
    return peerAlgorithms[timing.rank - 1];
  }
  if (timing.kind == kind::readFloor)
    return [this](const Arguments &arguments, void *stream) {
      const Problem &problem = test.problem;
      return rig.harness.read(arguments.b.data,
                              bytesOf(problem.b, problem.n, problem.k), stream);
    };
  Device &device = rig.harness.device();
  SCALEMM_ASSIGN(
      KernelBinary binary,
      buildScheduled(test.problem, targetOf(device.info()), timing.schedule));
  SCALEMM_ASSIGN(Launcher launcher,
                 Launcher::load(device, test.problem, binary));
  return [shared = std::make_shared<Launcher>(std::move(launcher))](
             const Arguments &arguments, void *stream) {
    return shared->launch(arguments, stream);
  };
}

/// Captures the contender's graph, and checks what one replay computes.
llvm::Error Contest::qualify(Contender &contender) {
  Timing &timing = *contender.timing;
  Timer &timer = rig.timer;
  SCALEMM_ASSIGN(contender.launch, launcherOf(timing));
  // cuBLASLt loads its kernel on first use, which must not be in a capture.
  SCALEMM_TRY(await(contender.launch(workload->arguments(), timer.stream()),
                    &timing, rig.timeout));
  auto enqueue = [&]() -> llvm::Error {
    for (int i = 0; i < launches; ++i)
      SCALEMM_TRY(
          contender.launch(workload->arguments(i % copies), timer.stream()));
    return llvm::Error::success();
  };
  SCALEMM_ASSIGN(contender.graph, timer.capture(enqueue));

  SCALEMM_TRY(workload->clearOutput());
  timer.forgetSamples();
  SCALEMM_TRY(await(timer.sample(contender.graph, 1).takeError(), &timing,
                    rig.timeout));
  SCALEMM_ASSIGN(double once, timer.microseconds(0));
  contender.replays =
      std::clamp(std::round(sampleMicroseconds / once), 1.0, 100.0);
  if (timing.kind == kind::readFloor)
    return llvm::Error::success();
  return workload->verify(copies - 1, timing.isOurs() ? 1 : peerSlack)
      .moveInto(timing.worstError);
}

/// A hot GPU slows down, so a kernel's place in the order matters. Rounds come
/// in pairs, forward and backward, and each pair starts somewhere else.
llvm::Error Contest::race(std::vector<Contender> &contenders) {
  Timer &timer = rig.timer;
  size_t count = contenders.size();
  for (int round = 0; round < rig.rounds; ++round) {
    std::vector<Contender *> order(count);
    size_t start = count * (round / 2) / ((rig.rounds + 1) / 2);
    for (size_t i = 0; i < count; ++i)
      order[i] = &contenders[(start + i) % count];
    if (round % 2)
      std::reverse(order.begin(), order.end());

    timer.forgetSamples();
    auto enqueue = [&]() -> llvm::Error {
      // Sample 0 only gets the GPU going, and the host ahead of it.
      SCALEMM_TRY(timer.sample(order.back()->graph, 1).takeError());
      for (Contender *contender : order)
        SCALEMM_TRY(
            timer.sample(contender->graph, contender->replays).takeError());
      return llvm::Error::success();
    };
    SCALEMM_TRY(await(enqueue(), nullptr, rig.timeout + count / 10));
    for (auto [i, contender] : llvm::enumerate(order)) {
      SCALEMM_ASSIGN(double time, timer.microseconds(i + 1));
      contender->timing->samples.push_back(time / contender->replays /
                                           launches);
    }
  }
  return llvm::Error::success();
}

llvm::Error Contest::run() {
  SCALEMM_TRY(createWorkload());
  if (rig.peer)
    peerAlgorithms = enterPeer();
  std::vector<Contender> contenders;
  for (Timing &timing : result.timings) {
    if (!timing.error.empty())
      continue;
    Contender contender = {&timing, nullptr};
    if (llvm::Error error = qualify(contender))
      timing.error = llvm::toString(std::move(error));
    else
      contenders.push_back(std::move(contender));
  }
  return contenders.empty() ? llvm::Error::success() : race(contenders);
}

void measure(const Rig &rig, const Case &test, Result &result) {
  if (llvm::Error error = Contest(rig, test, result).run())
    failRemaining(result, llvm::toString(std::move(error)));
  result.finished = true;
}

} // namespace scalemm::cli
