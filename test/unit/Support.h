#ifndef SCALEMM_TEST_UNIT_SUPPORT_H
#define SCALEMM_TEST_UNIT_SUPPORT_H

#include "scalemm/scalemm.h"
#include "llvm/Support/Error.h"

#include <gtest/gtest.h>
#include <malloc.h>

#define EXPECT_REFUSED(call, part)                                             \
  EXPECT_TRUE(failsWith(caught([&] { call; }), part))

namespace scalemm {

/// The value, or an exception that fails the test with the error's message.
template <typename T>
T must(llvm::Expected<T> value) {
  if (!value)
    throw std::runtime_error(llvm::toString(value.takeError()));
  return std::move(*value);
}

inline void must(llvm::Error error) {
  if (error)
    throw std::runtime_error(llvm::toString(std::move(error)));
}

inline testing::AssertionResult failsWith(llvm::Error error,
                                          llvm::StringRef part) {
  if (!error)
    return testing::AssertionFailure() << "it succeeded";
  std::string message = llvm::toString(std::move(error));
  if (!llvm::StringRef(message).contains(part))
    return testing::AssertionFailure() << "it failed with: " << message;
  return testing::AssertionSuccess();
}

template <typename T>
testing::AssertionResult failsWith(llvm::Expected<T> value,
                                   llvm::StringRef part) {
  return failsWith(value.takeError(), part);
}

/// What `call` throws through the public API.
template <typename Call>
llvm::Error caught(Call call) {
  try {
    call();
  } catch (const Error &error) {
    return llvm::createStringError(llvm::Twine(error.what()));
  }
  return llvm::Error::success();
}

/// Sets a variable of the environment for a scope, and then removes it.
class Variable {
public:
  Variable(const char *name, const char *value) : name(name) {
    ::setenv(name, value, 1);
  }
  Variable(const Variable &) = delete;
  ~Variable() { ::unsetenv(name); }

private:
  const char *name;
};

/// What the process has taken from malloc, and not given back.
inline int64_t heapBytes() {
  struct mallinfo2 heap = ::mallinfo2();
  return static_cast<int64_t>(heap.uordblks + heap.hblkhd);
}

/// How often this thread has called operator new.
long allocationCount();

} // namespace scalemm

#endif // SCALEMM_TEST_UNIT_SUPPORT_H
