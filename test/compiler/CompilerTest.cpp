// What holds across many schedules or names. test/lit pins single decisions.

#include "compiler/Compiler.h"
#include "compiler/schedule/Plan.h"
#include "compiler/schedule/Select.h"
#include "runtime/cuda/Assembler.h"

#include <gtest/gtest.h>

#include <random>
#include <set>

namespace scalemm {
namespace {

/// An error ends the test's process with its message.
template <typename T>
T must(llvm::Expected<T> result) {
  return llvm::ExitOnError()(std::move(result));
}

Problem cube(Operand a, Operand b) { return {a, b, /*n=*/8192, /*k=*/8192}; }

Operand swizzled(Operand operand) {
  if (scaleBlock(operand.scaling).type != ScaleType::F32)
    operand.scaleLayout = ScaleLayout::Swizzled;
  return operand;
}

/// Draws legal problems, with every option that takes shared memory.
class Sampler {
public:
  explicit Sampler(Arch arch) : arch(arch), random(unsigned(arch) + 1) {}

  Problem problem() {
    for (;;) {
      Problem drawn = {operand(), operand()};
      drawn.n = pick<int>({100, 256, 1000});
      drawn.k = pick<int>({1024, 1056, 2048});
      drawn.output = pick<DataType>({DataType::BF16, DataType::F32});
      if (coin())
        drawn.bias = DataType::F16;
      drawn.deviceAlpha = coin();
      drawn.fastAccum = coin();
      if (!llvm::errorToBool(checkProblem(drawn, arch).takeError()))
        return drawn;
    }
  }

  Schedule schedule(const Problem &problem) {
    return pick<Schedule>(must(rankSchedules(problem, {arch})));
  }

private:
  template <typename T>
  T pick(llvm::ArrayRef<T> choices) {
    return choices[random() % choices.size()];
  }
  bool coin() { return random() % 2; }

  Operand operand() {
    Operand drawn = pick(operandKinds());
    // Few pairs of kinds are native, so those are helped along.
    if (coin())
      drawn = pick(standardPairs().take_back(3)).first;
    drawn.globalScale = drawn.scaling == Scaling::NV && coin();
    return coin() ? swizzled(drawn) : drawn;
  }

  Arch arch;
  std::mt19937 random;
};

class OnArch : public testing::TestWithParam<Arch> {};
class OnBlackwell : public OnArch {};
class OnSm100 : public OnArch {};

std::string nameOf(const testing::TestParamInfo<Arch> &info) {
  return toString(info.param).str();
}

INSTANTIATE_TEST_SUITE_P(, OnArch, testing::ValuesIn(allArchs().vec()), nameOf);
INSTANTIATE_TEST_SUITE_P(, OnBlackwell,
                         testing::Values(Arch::Sm100a, Arch::Sm103a,
                                         Arch::Sm120f),
                         nameOf);
INSTANTIATE_TEST_SUITE_P(, OnSm100, testing::Values(Arch::Sm100a, Arch::Sm103a),
                         nameOf);

// The scheduler sums the buffers that it expects, and the allocation pass those
// that the kernel declares.
TEST_P(OnArch, ThePlanKnowsTheKernelsSharedMemory) {
  Arch arch = GetParam();
  Sampler sampler(arch);
  for (int i = 0; i < 40; ++i) {
    Problem problem = sampler.problem();
    Schedule schedule = sampler.schedule(problem);
    SCOPED_TRACE(toString(problem) + " " + toString(schedule));
    Plan plan = must(
        Plan::make(problem, arch, must(checkProblem(problem, arch)), schedule));
    Compiled compiled = must(compile(problem, {arch}, schedule, Stage::Nvvm));
    EXPECT_EQ(plan.sharedBytes, compiled.launch.kernels.back().sharedBytes);
  }
}

TEST_P(OnArch, AScheduleIsItsText) {
  Problem problem = cube({}, {});
  std::vector<Schedule> schedules = must(rankSchedules(problem, {GetParam()}));
  ASSERT_GT(schedules.size(), 100u);
  for (const Schedule &schedule : schedules) {
    std::string text = toString(schedule);
    ASSERT_TRUE(must(parseSchedule(text)) == schedule) << text;
    ASSERT_TRUE(must(selectSchedule(problem, {GetParam()}, text)) == schedule)
        << text;
  }
}

TEST_P(OnSm100, TheSpaceHoldsTensorRtLlmsNvfp4Tactics) {
  Operand nvfp4 = swizzled({Element::E2M1, Scaling::NV});
  // MMA rows and columns, cluster rows and columns, swap, prefetch.
  std::set<std::array<int, 6>> space;
  for (const Schedule &s :
       must(rankSchedules(cube(nvfp4, nvfp4), {GetParam()})))
    if (s.splitK == 1)
      space.insert({s.rows * (s.pair ? 2 : 1), s.columns, s.clusterRows,
                    s.clusterColumns, s.swap, s.prefetch > 0});

  for (int rows : {128, 256})
    for (int columns : {64, 128, 192, 256})
      for (int down : {1, 2, 4})
        for (int across : {1, 2, 4})
          for (int swap : {0, 1})
            for (int prefetch : {0, 1}) {
              std::array tactic = {rows, columns, down, across, swap, prefetch};
              // 256 rows take two CTAs.
              EXPECT_EQ(space.contains(tactic), rows == 128 || down > 1)
                  << testing::PrintToString(tactic);
            }
}

TEST_P(OnBlackwell, TheStandardPairsAssembleWithoutSpills) {
  Arch arch = GetParam();
  ASSERT_EQ(standardPairs().size(), 8u);
  for (auto [a, b] : standardPairs())
    for (const Problem &problem :
         std::set{cube(a, b), cube(swizzled(a), swizzled(b))}) {
      Schedule schedule = must(selectSchedule(problem, {arch}));
      SCOPED_TRACE(toString(problem) + " " + toString(schedule));
      std::string ptx = must(compile(problem, {arch}, schedule)).text;
      AssemblyReport report = readAssemblyLog(must(assemble(ptx, arch)).log);
      EXPECT_GT(report.registers, 0);
      EXPECT_EQ(report.spillBytes, 0);
      EXPECT_EQ(report.notes, std::vector<std::string>());
    }
}

TEST(Formats, NamesReadBack) {
  for (const Operand &kind : operandKinds())
    EXPECT_TRUE(must(parseOperand(toString(kind))) == kind) << toString(kind);
  for (Arch arch : allArchs())
    EXPECT_EQ(must(parseArch(toString(arch))), arch);
  for (DataType type : {DataType::BF16, DataType::F16, DataType::F32})
    EXPECT_EQ(must(parseDataType(toString(type))), type);
}

TEST(Formats, ShortNamesAndPyTorchsAreRead) {
  for (auto [theirs, ours] :
       {std::pair{"MXFP8", "e4m3:mx"},
        {"mxfp4", "e2m1:mx"},
        {"nvfp4", "e2m1:nv"},
        {"torch.float8_e4m3fn:ScalingType.TensorWise", "e4m3:tensor"},
        {"float8_e5m2:RowWise", "e5m2:row"},
        {"float8_e4m3fn:BlockWise1x128", "e4m3:1x128"},
        {"float8_e4m3fn:BlockWise128x128", "e4m3:128x128"},
        {"float4_e2m1fn_x2:BlockWise1x32", "e2m1:mx"},
        {"float4_e2m1fn_x2:BlockWise1x16", "e2m1:nv"}})
    EXPECT_EQ(toString(must(parseOperand(theirs))), ours);
  EXPECT_EQ(must(parseDataType("torch.bfloat16")), DataType::BF16);
  EXPECT_EQ(must(parseDataType("half")), DataType::F16);
  EXPECT_EQ(must(parseScaleLayout("SwizzleType.SWIZZLE_32_4_4")),
            ScaleLayout::Swizzled);
  EXPECT_EQ(must(parseScaleLayout("NO_SWIZZLE")), ScaleLayout::Plain);
  EXPECT_EQ(must(parseArch("sm_103")), Arch::Sm103a);
  for (const char *name : {"sm_120", "sm_121a", "12.0", "12.1"})
    EXPECT_EQ(must(parseArch(name)), Arch::Sm120f);
}

TEST(Formats, TheSwizzleIsPyTorchs) {
  ScaleShape shape = scaleShape(Scaling::MX, /*rows=*/200, /*k=*/7 * 32);
  EXPECT_EQ(swizzledBytes(shape), 256 * 8);
  EXPECT_EQ(swizzledOffset(shape, 1, 0), 16);
  EXPECT_EQ(swizzledOffset(shape, 32, 0), 4);
  EXPECT_EQ(swizzledOffset(shape, 0, 4), 512);
  EXPECT_EQ(swizzledOffset(shape, 161, 6), 1558);
}

} // namespace
} // namespace scalemm
