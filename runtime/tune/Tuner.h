// Finds the fastest schedules by timing them, as in docs/reference/cache.md.

#ifndef SCALEMM_RUNTIME_TUNE_TUNER_H
#define SCALEMM_RUNTIME_TUNE_TUNER_H

#include "runtime/device/Device.h"
#include "runtime/jit/TuningFile.h"
#include "llvm/ADT/STLFunctionalExtras.h"

namespace scalemm {

/// Fails if `stream` is being captured, or any stream that the default one
/// waits for. The capture comes to no harm.
llvm::Error refuseCapture(void *stream);

class Tuner {
public:
  struct Options {
    double seconds;
    /// Also tunes what this build of the compiler has tuned before.
    bool again = false;
    llvm::function_ref<void(const Problem &, llvm::StringRef doing)> progress =
        {};
  };

  struct Outcome {
    /// Unset if time ran out first.
    std::optional<TunedResult> result;
    /// How many schedules were timed: none if the result was there already.
    size_t timed = 0;
  };

  /// The GPU's context must be current whenever the tuner is used.
  explicit Tuner(std::unique_ptr<Device> gpu);
  ~Tuner();

  /// Tunes each problem at its expected M, and stores each result as it comes.
  /// The first that needs tuning gets it, however short the time.
  llvm::Expected<std::vector<Outcome>> tune(llvm::ArrayRef<Problem> problems,
                                            const Options &options);

private:
  struct State;
  std::unique_ptr<State> state;
};

} // namespace scalemm

#endif // SCALEMM_RUNTIME_TUNE_TUNER_H
