// Tensors in each kind of memory, through libscalemm.so.

#include "test/unit/LayerSupport.h"

#include <future>

namespace scalemm::test {
namespace {

using enum MemoryKind;

std::string contents(const Bytes &bytes) {
  Bytes host = bytes.copyTo(Host);
  return {static_cast<char *>(host.data()), host.size()};
}

std::string contents(const QuantizedTensor &tensor) {
  return contents(tensor.data()) + contents(tensor.scales()) +
         contents(tensor.globalScale());
}

QuantizedTensor nvfp4(int seed) {
  return applyCast(Dense::random(40, 96, DataType::F32, seed),
                   {Element::E2M1, Scaling::NV})
      .tensor;
}

TEST(HostTensor, ChecksItsPartsAndNeedsNoGpu) {
  QuantizedTensor a = nvfp4(1), b(a.operand(), 40, 96, Host);
  b.copyFrom(a);
  EXPECT_EQ(contents(b), contents(a));
  EXPECT_FALSE(b.isPinned() || b.isOnDevice());
  EXPECT_REFUSED(QuantizedTensor(a.operand(), 40, 96, a.data(), a.scales()),
                 "globalScale has 0 bytes, but needs 4");
  EXPECT_REFUSED(QuantizedTensor(a.operand(), 41, 96, a.data(), a.scales()),
                 "data has 1920 bytes, but needs 1968");
  EXPECT_REFUSED(QuantizedTensor(a.operand(), -1, 96, Host), "-1");
  EXPECT_REFUSED(QuantizedTensor(a.operand(), 120, 32, Host).copyFrom(a),
                 "a 40 x 96 e2m1:nv tensor");
  EXPECT_REFUSED(Layer{b}.copyFrom({nvfp4(2), Bytes(80, Host)}),
                 "80 bytes of bf16 bias");
  EXPECT_EQ(contents(b), contents(a));
  EXPECT_REFUSED(Bytes(nullptr, 4, Host), "null");
  EXPECT_REFUSED(Bytes(SIZE_MAX / 2, Host), "cannot allocate");
}

class TensorTest : public StreamTest {
protected:
  /// Whether `enqueue` returns while the stream is still busy with earlier
  /// work.
  bool returnsEarly(const std::function<void()> &enqueue) {
    struct Gate {
      std::promise<void> open;
      bool timedOut = false;
    } gate;
    decltype(&::cuLaunchHostFunc) launch = nullptr;
    must(must(Library::open("libcuda.so.1", ""))
             .bind(launch, "cuLaunchHostFunc"));
    auto wait = [](void *data) {
      Gate &gate = *static_cast<Gate *>(data);
      gate.timedOut =
          gate.open.get_future().wait_for(std::chrono::seconds(5)) ==
          std::future_status::timeout;
    };
    ok(launch(stream, wait, &gate));
    EXPECT_NO_THROW(enqueue());
    gate.open.set_value();
    finish();
    return !gate.timedOut;
  }
};

TEST_F(TensorTest, PinningMakesANewTensorWithEveryPartPinned) {
  QuantizedTensor host = nvfp4(1), pinned = host.pin();
  EXPECT_FALSE(host.isPinned());
  EXPECT_TRUE(pinned.isPinned());
  EXPECT_EQ(contents(pinned), contents(host));
  EXPECT_NE(pinned.pin().data().data(), pinned.data().data());
  for (int stray = 0; stray < 5; ++stray) {
    auto from = [&](int part) { return part == stray ? host : pinned; };
    auto extra = [&](int part) { return from(part).globalScale(); };
    Layer layer = {{host.operand(), 40, 96, from(0).data(), from(1).scales(),
                    from(2).globalScale()},
                   extra(3),
                   DataType::F32,
                   extra(4)};
    EXPECT_EQ(layer.weight.isPinned(), stray > 2);
    EXPECT_FALSE(layer.isPinned());
    EXPECT_TRUE(layer.pin().isPinned());
  }
}

TEST_F(TensorTest, ComesBackFromTheDevice) {
  QuantizedTensor host = nvfp4(1), device = host.upload(stream).upload(stream);
  EXPECT_TRUE(device.isOnDevice());
  EXPECT_EQ(contents(device.download(stream)), contents(host));
  QuantizedTensor pinned = device.pin(stream);
  EXPECT_EQ(*static_cast<float *>(pinned.globalScale().data()),
            *static_cast<float *>(host.globalScale().data()));
  EXPECT_TRUE(QuantizedTensor({}, 0, 32, Host).upload().isOnDevice());
}

TEST_F(TensorTest, CopiesFromPinnedMemoryDoNotWaitForTheStream) {
  QuantizedTensor first = nvfp4(1).pin(), second = nvfp4(2).pin();
  std::optional<QuantizedTensor> slot;
  EXPECT_TRUE(returnsEarly([&] { slot = first.upload(stream); }));
  EXPECT_EQ(contents(*slot), contents(first));
  EXPECT_TRUE(returnsEarly([&] { slot->copyFrom(second, stream); }));
  EXPECT_EQ(contents(*slot), contents(second));
}

TEST_F(TensorTest, TheSourceMayBeDroppedOrRefilledAtOnce) {
  QuantizedTensor device = nvfp4(1).pin().upload(stream);
  finish();
  EXPECT_EQ(contents(device), contents(nvfp4(1)));

  QuantizedTensor staging = nvfp4(2).pin();
  device.copyFrom(staging, stream);
  staging.copyFrom(nvfp4(3));
  finish();
  EXPECT_EQ(contents(device), contents(nvfp4(2)));

  std::string text(1 << 20, 'a');
  auto spoil = [&](void *) { std::ranges::fill(text, 'b'); };
  Bytes copy =
      Bytes({text.data(), spoil}, text.size(), Host).copyTo(Device, stream);
  finish();
  EXPECT_EQ(text[0], 'b');
  EXPECT_EQ(contents(copy).find('b'), std::string::npos);
}

TEST_F(TensorTest, AGraphRepeatsAnUpload) {
  QuantizedTensor host = nvfp4(1), staging = host.pin();
  std::optional<QuantizedTensor> device;
  auto replay = capture([&] {
    device = staging.upload(stream);
    EXPECT_REFUSED(device->copyFrom(host, stream), "pin it first");
    EXPECT_REFUSED(device->pin(stream), "cannot wait");
  });
  staging.copyFrom(nvfp4(2));
  replay();
  EXPECT_EQ(contents(*device), contents(nvfp4(2)));
}

} // namespace
} // namespace scalemm::test
