#include "tools/scalemm/Recovery.h"

#include "runtime/Files.h"
#include "runtime/cuda/Driver.h"
#include "tools/scalemm/Terminal.h"
#include "llvm/Support/MemoryBuffer.h"

#include <chrono>
#include <fcntl.h>
#include <thread>
#include <unistd.h>

using namespace llvm;

namespace scalemm::cli {

/// Holds the number of the descriptor that holds the notes.
constexpr const char *notesVariable = "SCALEMM_RESTART_NOTES";

Error awaitStream(void *stream, int64_t seconds) {
  SCALEMM_ASSIGN(const Driver *cuda, loadDriver());
  using Clock = std::chrono::steady_clock;
  Clock::time_point deadline = Clock::now() + std::chrono::seconds(seconds);
  while (true) {
    CUresult state = cuda->cuStreamQuery(static_cast<CUstream>(stream));
    if (state != CUDA_ERROR_NOT_READY)
      return cuda->check(state, "the kernel");
    if (Clock::now() > deadline)
      return makeError("the kernel did not finish in {0} s; if it is only "
                       "slow, raise --timeout",
                       seconds);
    std::this_thread::yield();
  }
}

static Error replaceProcess(const json::Value &notes) {
  SCALEMM_ASSIGN(Descriptor file,
                 createMemoryFile(formatv("{0}", notes).str()));
  auto commandLine = MemoryBuffer::getFileAsStream("/proc/self/cmdline");
  if (!commandLine)
    return errorCodeToError(commandLine.getError());
  std::string words = (*commandLine)->getBuffer().str();
  std::vector<char *> argv;
  for (size_t at = 0; at < words.size(); at += std::strlen(&words[at]) + 1)
    argv.push_back(&words[at]);
  argv.push_back(nullptr);
  ::fcntl(file.get(), F_SETFD, 0);
  ::setenv(notesVariable, std::to_string(file.get()).c_str(), 1);
  ::execv("/proc/self/exe", argv.data());
  return systemError("exec");
}

void restart(const json::Value &notes) {
  note("error: cannot carry on: " + toString(replaceProcess(notes)));
  ::_exit(1);
}

Expected<json::Value> restartNotes() {
  int number = 0;
  if (StringRef(environment(notesVariable)).getAsInteger(10, number))
    return json::Value(nullptr);
  Descriptor file(number);
  SCALEMM_ASSIGN(std::string text, readAll(file.get(), notesVariable));
  return json::parse(text);
}

} // namespace scalemm::cli
