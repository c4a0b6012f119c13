#include "tools/scalemm/report/Child.h"

#include "runtime/support/Files.h"
#include "runtime/support/Try.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Program.h"

#include <chrono>
#include <csignal>
#include <thread>

using namespace llvm;
using namespace std::chrono_literals;

namespace scalemm::cli {

Expected<Program> Program::self(size_t arguments) {
  auto line = MemoryBuffer::getFileAsStream("/proc/self/cmdline");
  if (!line)
    return createFileError("/proc/self/cmdline", line.getError());
  Program program = {"/proc/self/exe", {}};
  for (StringRef word : split((*line)->getBuffer().drop_back(), '\0'))
    program.start.push_back(word.str());
  program.start.resize(program.start.size() - arguments);
  return program;
}

/// Its status, which is negative after a signal, if it ends in that time.
static std::optional<int> await(const sys::ProcessInfo &child,
                                std::chrono::seconds limit,
                                std::string &signal) {
  auto deadline = std::chrono::steady_clock::now() + limit;
  do {
    std::this_thread::sleep_for(10ms);
    if (sys::ProcessInfo found = sys::Wait(child, 0, &signal); found.Pid)
      return found.ReturnCode;
  } while (std::chrono::steady_clock::now() < deadline);
  return std::nullopt;
}

Expected<Outcome> Program::run(ArrayRef<std::string> arguments,
                               int64_t seconds) const {
  SCALEMM_ASSIGN(Descriptor output, createMemoryFile());
  SCALEMM_ASSIGN(Descriptor messages, createMemoryFile());
  std::string outputPath = formatv("/proc/self/fd/{0}", output.get());
  std::string messagesPath = formatv("/proc/self/fd/{0}", messages.get());
  SmallVector<StringRef> words(start.begin(), start.end());
  append_range(words, arguments);
  std::string reason;
  sys::ProcessInfo child = sys::ExecuteNoWait(
      path, words, std::nullopt, {"", outputPath, messagesPath}, 0, &reason);
  if (!child.Pid)
    return makeError("cannot run {0}: {1}", start.front(), reason);

  Outcome outcome;
  std::optional<int> status =
      await(child, std::chrono::seconds(seconds), reason);
  if (!status) {
    ::kill(child.Pid, SIGKILL);
    // One that is stuck in the driver may never go.
    await(child, 10s, reason);
  }
  SCALEMM_ASSIGN(outcome.output, readAll(output.get(), "a step's output"));
  SCALEMM_ASSIGN(std::string log, readAll(messages.get(), "a step's log"));
  StringRef lines = StringRef(log).rtrim();
  StringRef last = lines.substr(lines.rfind('\n') + 1);
  last.consume_front("scalemm: error: ");
  outcome.killed = status.value_or(-1) < 0;
  if (!status)
    outcome.failure = formatv("it was ended after {0} s", seconds);
  else if (outcome.killed)
    outcome.failure = formatv("it crashed ({0}) {1}", reason, last);
  else if (*status)
    outcome.failure =
        last.empty() ? formatv("its status is {0}", *status).str() : last.str();
  return outcome;
}

} // namespace scalemm::cli
