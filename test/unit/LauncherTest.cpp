#include "runtime/launch/Launcher.h"
#include "runtime/cuda/TensorMapErratum.h"
#include "runtime/jit/Bucket.h"
#include "test/unit/Support.h"

#include <set>

namespace scalemm {
namespace {

using Kind = KernelParameter::Kind;

/// What the last launch was given.
struct Record {
  int launches = 0;
  LaunchShape shape;
  TensorMapSpec map;
  int32_t m = 0;
  float beta = 0;
  std::array<int64_t, 3> scale = {};
};

struct RecordingFunction : DeviceFunction {
  explicit RecordingFunction(Record &record) : record(record) {}
  llvm::Expected<int> residentClusters(const LaunchShape &shape) override {
    return 10 / shape.cluster[0];
  }
  llvm::Error launch(const LaunchShape &shape, llvm::ArrayRef<void *> values,
                     void *) override {
    ++record.launches;
    record.shape = shape;
    record.m = *static_cast<int32_t *>(values[1]);
    record.beta = *static_cast<float *>(values[2]);
    for (size_t i = 0; i < record.scale.size(); ++i)
      record.scale[i] = *static_cast<int64_t *>(values[3 + i]);
    return llvm::Error::success();
  }
  Record &record;
};

struct RecordingDevice : Device {
  static llvm::Error unused() { return llvm::createStringError("unexpected"); }
  const DeviceInfo &info() const override { return description; }
  llvm::Expected<DeviceAddress> allocate(uint64_t) override { return unused(); }
  void release(DeviceAddress) override { ADD_FAILURE(); }
  llvm::Error upload(DeviceAddress, const void *, uint64_t) override {
    return unused();
  }
  llvm::Error download(void *, DeviceAddress, uint64_t) override {
    return unused();
  }
  llvm::Error fill(DeviceAddress, uint8_t, uint64_t) override {
    return unused();
  }
  llvm::Error synchronize() override { return unused(); }
  llvm::Error encode(const TensorMapSpec &spec, TensorMap &) override {
    record.map = spec;
    return llvm::Error::success();
  }
  llvm::Expected<std::unique_ptr<DeviceFunction>>
  load(const KernelImage &) override {
    return std::make_unique<RecordingFunction>(record);
  }
  DeviceInfo description;
  Record record;
};

/// An address in the `region`th TiB, which is never dereferenced.
template <typename T = void>
T *at(uint64_t region, int offset = 0) {
  return reinterpret_cast<T *>((region << 40) + offset);
}

class LauncherTest : public testing::Test {
protected:
  LauncherTest() {
    TensorMapRule rule = {
        MapType::U8, {{512}, Extent::of(Size::M)}, {{}}, {128, 64}, 128};
    binary.launch.kernels = {{"kernel",
                              {{Kind::TensorMap, Argument::A, rule},
                               {.size = Extent::of(Size::M)},
                               {Kind::Scalar, Argument::Beta, {}},
                               {Kind::Pointer, Argument::AScale, {}},
                               {Kind::RowStride, Argument::AScale, {}},
                               {Kind::ColumnStride, Argument::AScale, {}}},
                              384,
                              2,
                              4096,
                              {1, Size::M, 128},
                              {2}}};
  }

  llvm::Error launch() {
    return must(Launcher::load(device, problem, binary)).launch(arguments);
  }

  RecordingDevice device;
  Record &record = device.record;
  KernelBinary binary;
  Problem problem = {.a = {Element::E4M3, Scaling::Block1x128},
                     .b = {Element::E4M3, Scaling::Block128x128},
                     .n = 256,
                     .k = 512};
  Arguments arguments = {.m = 200,
                         .a = {at(1)},
                         .aScales = {at(2)},
                         .b = {at(3)},
                         .bScales = {at(4)},
                         .d = {at(5)}};
};

TEST_F(LauncherTest, FollowsTheDescription) {
  problem.c = DataType::F32;
  arguments.c = {at(6)};
  arguments.beta = 0.5;
  arguments.a.rowStride = 528;
  arguments.aScales = {at(2), 1, 200};
  must(launch());
  EXPECT_EQ(record.m, 200);
  EXPECT_EQ(record.beta, 0.5);
  EXPECT_EQ(record.scale, (std::array<int64_t, 3>{int64_t{2} << 40, 4, 800}));
  EXPECT_EQ(record.map.address, uint64_t{1} << 40);
  EXPECT_EQ(record.map.extents, (std::array<uint64_t, 5>{512, 200}));
  EXPECT_EQ(record.map.strides[0], 528U);
  EXPECT_EQ(record.shape.grid[0], 2U * 4);
  EXPECT_EQ(record.shape.cluster[0], 2U);
  EXPECT_TRUE(record.shape.dependent);
}

TEST_F(LauncherTest, LaunchesNoMoreClustersThanFit) {
  arguments.m = 100000;
  must(launch());
  EXPECT_EQ(record.shape.grid[0], 10U);
  binary.launch.kernels[0].clusterSize = 16;
  EXPECT_TRUE(failsWith(Launcher::load(device, problem, binary), "no room"));
}

TEST_F(LauncherTest, RefusesAMalformedDescription) {
  binary.launch.kernels[0].parameters[0].map.extents.resize(9);
  EXPECT_TRUE(failsWith(Launcher::load(device, problem, binary), "9 extents"));
}

TEST_F(LauncherTest, AWarmLaunchDoesNotAllocate) {
  Launcher launcher = must(Launcher::load(device, problem, binary));
  long before = allocationCount();
  must(launcher.launch(arguments));
  EXPECT_EQ(allocationCount(), before);
  EXPECT_GT(before, 0);
}

TEST_F(LauncherTest, AnEmptyOutputNeedsNoPointers) {
  arguments = {.m = 0};
  must(launch());
  problem.n = 0;
  must(Launcher::empty(problem).launch({.m = 5}));
  EXPECT_EQ(record.launches, 0);
}

TEST_F(LauncherTest, StridesOfSingleRowsAreNotTested) {
  arguments.m = 1;
  arguments.a.rowStride = 1;
  arguments.d.rowStride = -7;
  must(launch());
  EXPECT_EQ(record.map.strides[0], 512U);
}

TEST_F(LauncherTest, AnOddWidthNeedsOnlyElementAlignment) {
  problem.n = 255;
  arguments.d = {at(5, 2), 257};
  must(launch());
  arguments.d = {at(5, 1)};
  EXPECT_TRUE(failsWith(launch(), "aligned to 2 bytes"));
}

TEST_F(LauncherTest, CMayBeDOrBesideIt) {
  problem.c = DataType::BF16;
  must(launch()); // With beta 0 it may be null.
  arguments.beta = 1;
  EXPECT_TRUE(failsWith(launch(), "c is null"));
  arguments.c = {at(5)};
  must(launch());
  arguments.d.rowStride = 512;
  EXPECT_TRUE(failsWith(launch(), "same address, type and strides"));
  arguments.c = {at(5, 512), 512};
  must(launch());
  for (int offset : {510, 514}) {
    arguments.c = {at(5, offset), 512};
    EXPECT_TRUE(failsWith(launch(), "d overlaps c"));
  }
  problem.c = DataType::F16;
  arguments.c = {at(5), 512};
  EXPECT_TRUE(failsWith(launch(), "d overlaps c"));
  EXPECT_EQ(record.launches, 3);
}

TEST_F(LauncherTest, NamesEachBadArgument) {
  const std::pair<void (*)(Arguments &), const char *> mistakes[] = {
      {[](Arguments &x) { x.m = -1; }, "m is -1"},
      {[](Arguments &x) { x.m = int64_t{1} << 31; }, "m is 2147483648"},
      {[](Arguments &x) { x.a.data = nullptr; }, "a is null"},
      {[](Arguments &x) { x.bScales.data = nullptr; }, "b_scale is null"},
      {[](Arguments &x) { x.b.data = at(3, 1); }, "b is at 0x30000000001"},
      {[](Arguments &x) { x.a.rowStride = 520; }, "a has rows 520 bytes apart"},
      {[](Arguments &x) { x.a.rowStride = 496; }, "its rows are 512 long"},
      {[](Arguments &x) { x.d.rowStride = 260; }, "d has rows 520 bytes apart"},
      {[](Arguments &x) { x.d.rowStride = INT64_MAX; }, "less than 2^40"},
      {[](Arguments &x) { x.aScales.rowStride = -4; }, "a stride of -4"},
      {[](Arguments &x) { x.aScales.kStride = 200; }, "give both"},
      {[](Arguments &x) { x.aScales.data = at(2, 2); }, "aligned to 4 bytes"},
      {[](Arguments &x) { x.beta = 1; }, "the problem has no C"},
      {[](Arguments &x) { x.c.data = at(6); }, "Problem::c"},
      {[](Arguments &x) { x.bias = at(6); }, "Problem::bias"},
      {[](Arguments &x) { x.deviceAlpha = at<float>(6); }, "deviceAlpha"},
      {[](Arguments &x) { x.bScales.global = at<float>(6); }, "b.globalScale"},
      {[](Arguments &x) { x.d.data = at(3, 256 * 512 - 16); }, "overlaps b ("},
      {[](Arguments &x) { x.aScales.data = at(5, 64); }, "overlaps a_scale"},
      {[](Arguments &x) {
         x.m = 1 << 30;
         x.a.rowStride = int64_t{1} << 39;
       },
       "past the end of the address space"}};
  const Arguments good = arguments;
  for (auto [spoil, message] : mistakes) {
    arguments = good;
    spoil(arguments);
    EXPECT_TRUE(failsWith(launch(), message)) << message;
  }
  EXPECT_EQ(record.launches, 0);
}

TEST_F(LauncherTest, NarrowScalesHaveTheirOwnRules) {
  problem.a = {Element::E2M1, Scaling::MX};
  problem.b = {Element::E4M3, Scaling::MX, ScaleLayout::Swizzled};
  arguments.aScales = {at(2), 1, 200};
  EXPECT_TRUE(failsWith(launch(), "make them row-major"));
  arguments.aScales = {at(2), 18};
  EXPECT_TRUE(failsWith(launch(), "a multiple of 4"));
  arguments.aScales = {at(2), 20};
  arguments.bScales.kStride = 1;
  EXPECT_TRUE(failsWith(launch(), "the swizzled layout takes none"));
  arguments.bScales = {at(4, 8)};
  EXPECT_TRUE(failsWith(launch(), "aligned to 16 bytes"));
  arguments.bScales = {at(4)};
  arguments.a.data = at(1, 16);
  must(launch());
  binary.launch.kernels[0].parameters[0].map.type = MapType::U4Padded;
  EXPECT_TRUE(failsWith(launch(), "aligned to 32 bytes"));
}

TEST(Bucket, FewCoverEveryM) {
  std::set<int64_t> buckets;
  for (int64_t m = 0; m <= 20000; ++m) {
    buckets.insert(bucketOf(m));
    ASSERT_GE(bucketOf(m), std::min<int64_t>(m, 8192));
  }
  EXPECT_EQ(buckets.size(), 11U);
}

TEST(TensorMapErratum, ClearsOneBitOfTensorsUnder128KiB) {
  auto mended = [](MapType type, uint64_t width) {
    // The last of 128 rows starts 1024 bytes short of the limit.
    TensorMapSpec spec = {.dataType = static_cast<int>(type),
                          .rank = 2,
                          .extents = {width, 128},
                          .strides = {1024}};
    TensorMap map;
    map.bytes.fill(0xFF);
    mendSmallTensorMap(spec, map);
    return map.bytes;
  };
  std::array<uint8_t, 128> untouched, cleared;
  untouched.fill(0xFF);
  cleared = untouched;
  cleared[10] = 0xDF;
  EXPECT_EQ(mended(MapType::U8, 1008), cleared);
  EXPECT_EQ(mended(MapType::U8, 1024), untouched);
  EXPECT_EQ(mended(MapType::U32, 256), untouched);
  EXPECT_EQ(mended(MapType::U4Padded, 1920), cleared);
}

} // namespace
} // namespace scalemm
