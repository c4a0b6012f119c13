// The judge must itself be right, and able to say no.

#include "compiler/problem/Formats.h"
#include "runtime/harness/Workload.h"
#include "runtime/jit/Build.h"
#include "runtime/simulator/Simulator.h"
#include "test/unit/Support.h"
#include "llvm/ADT/APFloat.h"

#include <set>

namespace scalemm {
namespace {

using llvm::APFloat;

TEST(Reference, FormatsAgreeWithLlvm) {
  const std::pair<reference::Format, const llvm::fltSemantics *> formats[] = {
      {{4, 3}, &APFloat::Float8E4M3FN()}, {{5, 2}, &APFloat::Float8E5M2()},
      {{2, 1}, &APFloat::Float4E2M1FN()}, {{8, 0}, &APFloat::Float8E8M0FNU()},
      {{8, 7}, &APFloat::BFloat()},       {{5, 10}, &APFloat::IEEEhalf()}};
  for (auto [format, semantics] : formats)
    for (unsigned code = 0; code < 1U << format.width(); ++code) {
      APFloat expected(*semantics, llvm::APInt(format.width(), code));
      double value = format.decode(code);
      if (!expected.isFinite()) {
        ASSERT_TRUE(std::isnan(value)) << code;
        continue;
      }
      ASSERT_EQ(value, expected.convertToDouble()) << code;
      if (value != 0 && code != 0)
        ASSERT_EQ(format.encode(value), code);
    }
}

TEST(Reference, SwizzlesAsPyTorchDoes) {
  reference::View view = {nullptr, {8, 0}, 200, 7, 0, 0, true};
  EXPECT_EQ(view.offset(1, 0), 16);
  EXPECT_EQ(view.offset(32, 0), 4);
  EXPECT_EQ(view.offset(0, 4), 512);
  EXPECT_EQ(view.offset(161, 6), 1558);
}

class WorkloadTest : public testing::Test {
protected:
  /// Runs a kernel for `actual`, whose result is judged as `test`'s.
  llvm::Expected<double> run(const Problem &actual, float alpha = 1,
                             WorkloadOptions options = {}) {
    workload = must(Workload::create(harness, test, options));
    Arguments arguments = workload->arguments();
    arguments.alpha = alpha;
    must(must(buildLauncher(*device, actual)).launch(arguments));
    return workload->verify();
  }
  DeviceAddress output(int row, int column) {
    auto d = workload->arguments().d;
    return reinterpret_cast<DeviceAddress>(d.data) +
           (row * *d.rowStride + column) * byteSize(test.problem.output);
  }

  std::unique_ptr<Device> device = createSimulator({Arch::Sm90a});
  Harness harness = must(Harness::create(*device));
  Case test = {.problem = {.a = {Element::E4M3, Scaling::Row},
                           .b = {Element::E4M3, Scaling::Row},
                           .n = 40,
                           .k = 512},
               .m = 30,
               .d = {.padding = 8}};
  std::optional<Workload> workload;
};

TEST_F(WorkloadTest, RejectsAnErrorOfAFifthOfAPercent) {
  test.problem.output = DataType::F32;
  EXPECT_LT(must(run(test.problem)), 0.5);
  EXPECT_TRUE(failsWith(run(test.problem, 1.002), "expected"));
}

TEST_F(WorkloadTest, RejectsTheWrongScales) {
  Problem tensorwise = test.problem;
  tensorwise.b.scaling = Scaling::Tensor;
  EXPECT_TRUE(failsWith(run(tensorwise), "expected"));
}

TEST_F(WorkloadTest, NoticesAWriteToPadding) {
  must(run(test.problem));
  must(device->fill(output(3, 41), 0, 1));
  EXPECT_TRUE(failsWith(workload->verify(), "d[3, 41] is padding"));
}

TEST_F(WorkloadTest, NoticesAMissingOutputEvenWhenSampling) {
  must(run(test.problem, 1, {.budget = 10 * test.problem.k}));
  must(device->fill(output(7, 9), reference::poison, 2));
  EXPECT_TRUE(failsWith(workload->verify(), "d[7, 9]"));
  must(workload->clearOutput());
  EXPECT_TRUE(failsWith(workload->verify(), "1200 wrong"));
}

TEST_F(WorkloadTest, NoticesARowInTheWrongGroup) {
  test.problem.grouping = Grouping::Rows;
  test.problem.groups = 3;
  test.offsets = {7, 7, 25};
  must(run(test.problem));
  const int32_t shifted[] = {8, 8, 25};
  Arguments arguments = workload->arguments();
  must(device->upload(reinterpret_cast<DeviceAddress>(arguments.offsets),
                      shifted, sizeof(shifted)));
  must(must(buildLauncher(*device, test.problem)).launch(arguments));
  EXPECT_TRUE(failsWith(workload->verify(), "d[7, 0]"));
}

TEST_F(WorkloadTest, KnowsWhatBecomesOfRowsOfNoGroup) {
  test.problem.groups = 2;
  test.offsets = {7, 25};
  for (auto [grouping, message] : {std::pair{Grouping::Rows, "must be zero"},
                                   {Grouping::Routed, "must be left alone"}}) {
    test.problem.grouping = grouping;
    must(run(test.problem));
    must(device->fill(output(25, 3), 1, 1));
    EXPECT_TRUE(failsWith(workload->verify(), message));
  }
}

TEST_F(WorkloadTest, RejectsAnotherGate) {
  test.problem.n = 48;
  test.problem.activation = Activation::Silu;
  Gate right = test.problem.gate = {GateLayout::Halves, 7, 1.702F, 1};
  test.alpha = 0.25;
  must(run(test.problem, test.alpha));
  for (Gate wrong : {Gate{GateLayout::Interleaved, 7, right.slope, 1},
                     {right.layout, 7.1F, right.slope, 1},
                     {right.layout, 7, 1.6F, 1},
                     {right.layout, 7, right.slope, 0.9F}}) {
    Problem actual = test.problem;
    actual.gate = wrong;
    EXPECT_TRUE(failsWith(run(actual, test.alpha), "expected"));
  }
}

TEST_F(WorkloadTest, RejectsOneStepInAQuantisedOutputOrItsScale) {
  test.problem.n = 128;
  test.d = {};
  for (const char *format : {"e4m3:1x128", "mxfp8", "nvfp4"}) {
    SCOPED_TRACE(format);
    test.problem.quantizedOutput = must(parseOperand(format));
    must(run(test.problem));
    auto flip = [&](void *start, int offset, uint8_t bits) {
      DeviceAddress at = reinterpret_cast<DeviceAddress>(start) + offset;
      uint8_t byte = 0;
      must(device->download(&byte, at, 1));
      must(device->fill(at, byte ^ bits, 1));
    };
    Arguments arguments = workload->arguments();
    // In an f32 this is one part in 200 or so.
    int offset =
        test.problem.quantizedOutput->scaling == Scaling::Block1x128 ? 2 : 0;
    flip(arguments.dScales.data, offset, 1);
    EXPECT_TRUE(failsWith(workload->verify(), "d_scale[0, 0]"));
    flip(arguments.dScales.data, offset, 1);
    flip(arguments.d.data, 0, 1);
    EXPECT_TRUE(failsWith(workload->verify(), "d[0, 0]"));
  }
}

TEST(Sweep, FixingWhatWasDrawnRepeatsTheCase) {
  for (int index = 0; index < 200; ++index) {
    Sweep sweep = {.target = {Arch::Sm100a}, .seed = 3};
    Case drawn = must(drawCase(sweep, index));
    const Problem &problem = drawn.problem;
    sweep.a = {problem.a.element, problem.a.scaling};
    sweep.b = {problem.b.element, problem.b.scaling};
    sweep.m = drawn.m;
    sweep.n = problem.n;
    sweep.k = problem.k;
    sweep.grouping = problem.grouping;
    sweep.groups = problem.groups;
    sweep.gate = problem.gate.layout;
    sweep.quantizedOutput.emplace();
    if (const std::optional<Operand> &output = problem.quantizedOutput)
      sweep.quantizedOutput = Operand{output->element, output->scaling};
    Case again = must(drawCase(sweep, index));
    EXPECT_EQ(toString(again), toString(drawn));
    EXPECT_EQ(again.problem, problem);
    EXPECT_EQ(again.offsets, drawn.offsets);
  }
}

TEST(Sweep, ReachesEveryFeature) {
  std::string all;
  for (int index = 0; index < 300; ++index)
    all += " " + toString(must(drawCase({.target = {Arch::Sm100a}}, index)));
  for (const char *feature :
       {" m=0 ", " m=1 ", "e5m2:tensor", "e4m3:128x128", "e2m1:mx+swizzled",
        "e2m1:nv+global", "out=f16", "out=f32", "bias=", "in-place", "beta=0.0",
        "device-alpha", "column-major"})
    EXPECT_NE(all.find(feature), std::string::npos) << feature;
}

TEST(Sweep, ReachesEveryGroupingAndFusion) {
  std::set<std::string> seen;
  for (int index = 0; index < 600; ++index) {
    Case test = must(drawCase({.target = {Arch::Sm90a}}, index));
    const Problem &problem = test.problem;
    auto note = [&](const char *name, bool present) {
      if (present)
        seen.insert(name);
    };
    seen.insert(toString(problem.grouping).str());
    seen.insert(toString(problem.gate.layout).str());
    if (problem.quantizedOutput)
      seen.insert(toString(*problem.quantizedOutput));
    note("clamped", std::isfinite(problem.gate.limit));
    note("per-row", problem.b.globalPerRow);
    note("many", problem.groups > 100);
    note("gap", test.b.gap);
    if (problem.grouping != Grouping::Rows)
      continue;
    note("short", test.offsets.back() < test.m);
    for (auto [before, end] :
         llvm::zip(test.offsets, llvm::drop_begin(test.offsets))) {
      note("empty", end == before);
      note("one", end == before + 1);
    }
  }
  for (const char *feature :
       {"rows",    "columns", "k",       "batched",     "masked",
        "row_ids", "routed",  "halves",  "interleaved", "e4m3:1x128",
        "e4m3:mx", "e2m1:mx", "e2m1:nv", "clamped",     "per-row",
        "many",    "gap",     "short",   "empty",       "one"})
    EXPECT_TRUE(seen.contains(feature)) << feature;
}

TEST(Sweep, LargeCasesPassFourGibibytes) {
  Sweep sweep = {.target = {Arch::Sm90a}, .size = Sweep::Size::Large};
  Case tall = must(drawCase(sweep, 0));
  Case wide = must(drawCase(sweep, 1));
  EXPECT_GT(tall.m * tall.problem.k, int64_t{1} << 32);
  EXPECT_GT(tall.m * tall.problem.n * 2, int64_t{1} << 32);
  EXPECT_GT(wide.problem.n * wide.problem.k, int64_t{1} << 32);
}

} // namespace
} // namespace scalemm
