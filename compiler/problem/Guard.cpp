#include "compiler/problem/Guard.h"

#include "compiler/problem/Error.h"
#include "llvm/Support/ErrorHandling.h"

#include <csetjmp>
#include <cstdio>
#include <pthread.h>

namespace scalemm {
namespace {

struct Guard {
  llvm::function_ref<llvm::Error()> work;
  std::optional<llvm::Error> result = std::nullopt;
  std::jmp_buf start = {};
  /// Not a string, since there may be no memory left.
  char reason[512] = {};
};

thread_local Guard *current = nullptr;

/// LLVM cannot unwind, and ends the process if its handler returns. So this
/// abandons the work without destroying anything, as LLVM's own recovery does.
void abandon(const char *reason) {
  if (!current)
    return;
  std::snprintf(current->reason, sizeof(current->reason), "%s", reason);
  std::longjmp(current->start, 1);
}

// Our LLVM is linked privately, so the host's keeps its own handlers.
const bool installed = [] {
  llvm::install_fatal_error_handler([](void *, const char *reason, bool) {
    abandon(reason);
    std::fprintf(stderr, "LLVM ERROR: %s\n", reason);
  });
  llvm::install_bad_alloc_error_handler([](void *, const char *, bool) {
    abandon("out of memory");
    throw std::bad_alloc();
  });
  return true;
}();

void *run(void *data) {
  auto *guard = static_cast<Guard *>(data);
  Guard *const outer = std::exchange(current, guard);
  // TSan cannot see how LLVM, which is not built with it, orders its accesses.
  TsanIgnoreWritesBegin();
  try {
    if (setjmp(guard->start) == 0)
      guard->result.emplace(guard->work());
  } catch (const std::exception &error) {
    std::snprintf(guard->reason, sizeof(guard->reason), "%s", error.what());
  }
  TsanIgnoreWritesEnd();
  current = outer;
  return nullptr;
}

} // namespace

llvm::Error runGuarded(llvm::function_ref<llvm::Error()> work,
                       size_t stackBytes) {
  Guard guard = {work};
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stackBytes);
  pthread_t thread;
  // With no thread to be had, the caller's stack is most likely enough.
  if (pthread_create(&thread, &attributes, run, &guard) == 0)
    pthread_join(thread, nullptr);
  else
    run(&guard);
  pthread_attr_destroy(&attributes);
  if (guard.result)
    return std::move(*guard.result);
  return makeError("the compiler gave up: {0}", guard.reason);
}

} // namespace scalemm
