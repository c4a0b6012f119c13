#ifndef SCALEMM_TEST_UNIT_SUPPORT_H
#define SCALEMM_TEST_UNIT_SUPPORT_H

#include "scalemm/scalemm.h"
#include "llvm/Support/Error.h"

#include <gtest/gtest.h>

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

/// How often this thread has called operator new.
long allocationCount();

} // namespace scalemm

#endif // SCALEMM_TEST_UNIT_SUPPORT_H
