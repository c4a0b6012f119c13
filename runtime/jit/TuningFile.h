// The file of tuning results, described in docs/reference/files.md.

#ifndef SCALEMM_RUNTIME_JIT_TUNINGFILE_H
#define SCALEMM_RUNTIME_JIT_TUNINGFILE_H

#include "compiler/schedule/Schedule.h"
#include "compiler/schedule/Target.h"
#include "llvm/ADT/ArrayRef.h"

#include <vector>

namespace scalemm {

/// The tuner's reference cannot run a user's function, so a problem shares the
/// results of the same one without it.
inline Problem asTuned(Problem problem) {
  problem.function = nullptr;
  problem.a.globalPerRow = false;
  return problem;
}

struct TunedResult {
  struct Key {
    std::string gpu;
    std::string arch;
    int64_t multiprocessors = 0;
    std::string problem;
    int64_t m = 0;

    auto operator<=>(const Key &) const = default;
  };
  static Key keyOf(const Problem &problem, Target target, llvm::StringRef gpu);

  Key key;
  /// Empty if the default stays, so that it follows the compiler.
  std::string schedule = {};
  double microseconds = 0;
  double defaultMicroseconds = 0;
  /// The build that was measured.
  std::string compiler = {};
  /// It holds from this M up to the key's. With 0, it holds for all the bucket.
  int64_t firstM = 0;
};

/// $SCALEMM_TUNING_FILE, else tuning.json in the cache's folder.
llvm::Expected<std::string> tuningPath();

/// A missing file holds no results.
llvm::Expected<std::vector<TunedResult>> readTuning(const std::string &path);

/// Adds results, in place of any with their keys. All else in the file stays,
/// even what other processes add meanwhile, and one that cannot be read is left
/// as it is.
llvm::Error storeTuning(const std::string &path,
                        llvm::ArrayRef<TunedResult> results);

/// The stored schedules for the problem's expected M on the GPU of that name,
/// or of any name: `usual` where the default stays. The last is for the nearest
/// M. What cannot be used costs a warning and is left out.
std::vector<Schedule> tunedSchedules(const Problem &problem, Target target,
                                     std::optional<llvm::StringRef> gpu,
                                     const Schedule &usual);

} // namespace scalemm

#endif // SCALEMM_RUNTIME_JIT_TUNINGFILE_H
