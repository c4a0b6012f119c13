#ifndef SCALEMM_TEST_UNIT_APISUPPORT_H
#define SCALEMM_TEST_UNIT_APISUPPORT_H

#include "runtime/cuda/CudaDevice.h"
#include "runtime/cuda/Driver.h"
#include "runtime/harness/Workload.h"
#include "test/unit/Support.h"

/// A function of the driver that the library itself does not call.
#define DRIVER_FUNCTION(name)                                                  \
  scalemm::driverFunction<decltype(::name)>(SCALEMM_SYMBOL_NAME(name))

namespace scalemm {

template <typename Function>
Function *driverFunction(const char *symbol) {
  Function *function = nullptr;
  must(must(Library::open("libcuda.so.1", "")).bind(function, symbol));
  return function;
}

/// Needs a GPU or the mock driver.
class GpuTest : public testing::Test {
protected:
  void SetUp() override {
    if (llvm::Error error = openFirstGpu().moveInto(gpu))
      GTEST_SKIP() << "no GPU: " << llvm::toString(std::move(error));
    cuda = must(loadDriver());
  }

  void ok(CUresult result) { must(cuda->check(result, "a call")); }
  bool isMock() const { return gpu->info().name == "Mock GPU"; }

  const Driver *cuda = nullptr;
  std::unique_ptr<Device> gpu;
};

/// The same, with random data and a reference.
class ApiTest : public GpuTest {
protected:
  void SetUp() override {
    GpuTest::SetUp();
    if (IsSkipped())
      return;
    // NVRTC takes longer over the reference than most tests take.
    static Device *lasting = must(openCurrentGpu()).release();
    static auto *shared = new Harness(must(Harness::create(*lasting)));
    harness = shared;
  }

  Workload workload() { return must(Workload::create(*harness, test)); }

  Harness *harness = nullptr;
  Case test = {.problem = {.a = {Element::E4M3, Scaling::Block1x128},
                           .b = {Element::E4M3, Scaling::Block128x128},
                           .n = 136,
                           .k = 272},
               .m = 70};
};

} // namespace scalemm

#endif // SCALEMM_TEST_UNIT_APISUPPORT_H
