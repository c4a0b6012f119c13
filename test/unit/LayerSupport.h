#ifndef SCALEMM_TEST_UNIT_LAYERSUPPORT_H
#define SCALEMM_TEST_UNIT_LAYERSUPPORT_H

#include "runtime/cuda/CudaDevice.h"
#include "runtime/cuda/Driver.h"
#include "test/unit/LayerReference.h"
#include "test/unit/Support.h"

namespace scalemm::test {

/// Needs a GPU or the mock driver.
class StreamTest : public testing::Test {
protected:
  void SetUp() override {
    if (llvm::Error error = openFirstGpu().moveInto(gpu))
      GTEST_SKIP() << "no GPU: " << llvm::toString(std::move(error));
    cuda = must(loadDriver());
    ok(cuda->cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  }
  void TearDown() override {
    if (stream)
      ok(cuda->cuStreamDestroy(stream));
  }

  void ok(CUresult result) { must(cuda->check(result, "a call")); }
  void finish() { must(gpu->synchronize()); }

  /// Captures what `enqueue` puts on the stream, in the strictest mode. The
  /// result replays it, and waits.
  std::function<void()> capture(const std::function<void()> &enqueue) {
    CUgraph recorded = nullptr;
    CUgraphExec ready = nullptr;
    ok(cuda->cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    EXPECT_NO_THROW(enqueue());
    ok(cuda->cuStreamEndCapture(stream, &recorded));
    std::shared_ptr<CUgraph_st> graph(recorded, cuda->cuGraphDestroy);
    ok(cuda->cuGraphInstantiate(&ready, recorded, 0));
    std::shared_ptr<CUgraphExec_st> executable(ready, cuda->cuGraphExecDestroy);
    return [this, executable] {
      finish();
      ok(cuda->cuGraphLaunch(executable.get(), stream));
      finish();
    };
  }

  const Driver *cuda = nullptr;
  std::unique_ptr<Device> gpu;
  CUstream stream = nullptr;
};

} // namespace scalemm::test

#endif // SCALEMM_TEST_UNIT_LAYERSUPPORT_H
