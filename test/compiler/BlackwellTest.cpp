// What the default schedules must do on GPUs that nothing is timed on.

#include "compiler/Compiler.h"
#include "compiler/schedule/CostModel.h"
#include "compiler/schedule/Select.h"
#include "runtime/cuda/Assembler.h"

#include <gtest/gtest.h>

namespace scalemm {
namespace {

/// An error ends the test's process with its message.
template <typename T>
T must(llvm::Expected<T> result) {
  return llvm::ExitOnError()(std::move(result));
}

/// As a loaded layer has it.
Operand operand(llvm::StringRef name) {
  Operand parsed = must(parseOperand(name));
  if (hasNarrowScales(parsed))
    parsed.scaleLayout = ScaleLayout::Swizzled;
  return parsed;
}

Problem layer(llvm::StringRef a, llvm::StringRef b, int64_t m, int64_t n,
              int64_t k) {
  Problem problem = {operand(a), operand(b), n, k};
  problem.expectedM = m;
  return problem;
}

Plan defaultPlan(const Problem &problem, Arch arch) {
  return must(Plan::make(problem, arch, must(checkProblem(problem, arch)),
                         must(selectSchedule(problem, {arch}))));
}

std::string defaultPtx(const Problem &problem, Arch arch) {
  return must(compile(problem, {arch}, defaultPlan(problem, arch).schedule))
      .text;
}

TEST(Sm100, MemoryBoundShapesOccupyMostSms) {
  for (auto [a, b] : {std::pair{"e4m3:row", "e4m3:row"},
                      {"e4m3:1x128", "e4m3:128x128"},
                      {"mxfp8", "mxfp8"},
                      {"nvfp4", "nvfp4"},
                      {"bf16", "int4:1x128"}})
    for (auto [m, n, k] : {std::tuple{16, 4096, 4096},
                           {1, 6144, 4096},
                           {4, 2112, 7168},
                           {8, 5120, 2880},
                           {32, 7168, 2048},
                           {24, 3584, 18944},
                           {48, 28672, 4096}}) {
      Plan plan = defaultPlan(layer(a, b, m, n, k), Arch::Sm100a);
      Estimate guess = estimate(plan, {Arch::Sm100a});
      SCOPED_TRACE(toString(plan.problem) + " " + toString(plan.schedule));
      ASSERT_GT(guess.memoryFloor, guess.tensorFloor);
      EXPECT_GE(guess.occupancy, 0.85);
      EXPECT_GE(guess.tiles * plan.clusterSize(), 126);
    }
}

TEST(Sm100, TheTensorCoreReadsMnMajorFp8) {
  for (const char *format : {"e4m3:row", "e5m2:1x128", "mxfp8"}) {
    Problem problem = layer(format, format, 8192, 8192, 8192);
    problem.a.order = problem.b.order = Order::MNMajor;
    Plan plan = defaultPlan(problem, Arch::Sm100a);
    EXPECT_FALSE(plan.converts()) << format;
    EXPECT_TRUE(plan.schedule.pair) << format;
  }
}

TEST(Sm100, LargeDecodedProductsUsePairs) {
  for (auto [a, b] : {std::pair{"bf16", "nvfp4"}, {"mxfp8", "nvfp4"}}) {
    Plan plan = defaultPlan(layer(a, b, 8192, 8192, 8192), Arch::Sm100a);
    EXPECT_TRUE(plan.converts() && plan.schedule.pair) << a << " x " << b;
  }
}

TEST(Sm103, ThreeMmasTakeAStageOfFp4) {
  for (const char *format : {"nvfp4", "mxfp4"})
    for (auto [arch, count] : {std::pair{Arch::Sm100a, 4u}, {Arch::Sm103a, 3u}})
      EXPECT_EQ(llvm::StringRef(
                    defaultPtx(layer(format, format, 8192, 8192, 8192), arch))
                    .count("tcgen05.mma"),
                count);
}

// GeForce runs the other form at half the rate.
TEST(Sm120, PlainFp8TakesTheBlockScaledMma) {
  for (const char *format : {"e4m3:tensor", "e5m2:row", "e4m3:1x128"}) {
    std::string ptx =
        defaultPtx(layer(format, format, 4096, 4096, 4096), Arch::Sm120f);
    size_t mmas = llvm::StringRef(ptx).count("mma.sync");
    EXPECT_GT(mmas, 0u);
    EXPECT_EQ(llvm::StringRef(ptx).count("block_scale"), mmas);
  }
}

/// The forms that take the most registers or shared memory.
std::vector<Problem> formsOf(Problem problem) {
  std::vector<Problem> forms;
  for (const char *output : {"", "e4m3:1x128", "nvfp4"})
    for (GateLayout gate : {GateLayout::None, GateLayout::Halves})
      for (int64_t groups : {0, 1024, int(mostGroups)}) {
        problem.quantizedOutput =
            *output ? std::optional(operand(output)) : std::nullopt;
        problem.gate.layout = gate;
        problem.grouping = groups ? Grouping::Rows : Grouping::None;
        problem.groups = groups;
        forms.push_back(problem);
      }
  return forms;
}

class OnEachBlackwell : public testing::TestWithParam<Arch> {};
INSTANTIATE_TEST_SUITE_P(, OnEachBlackwell,
                         testing::Values(Arch::Sm100a, Arch::Sm120f),
                         [](const testing::TestParamInfo<Arch> &info) {
                           return toString(info.param).str();
                         });

// The widest tiles of these are legal, or nearly so, and would.
TEST_P(OnEachBlackwell, TightDefaultsDoNotSpill) {
  for (auto [a, b, output] : {std::tuple{"nvfp4", "nvfp4", "nvfp4"},
                              {"mxfp6", "e4m3:128x128", "nvfp4"},
                              {"bf16", "mxfp4", ""},
                              {"e4m3:row", "mxfp4", ""},
                              {"e4m3:row", "int4:1x128", ""}})
    for (bool gated : {false, true}) {
      Problem problem = layer(a, b, 8192, 4096, 4096);
      problem.grouping = Grouping::Rows;
      problem.groups = 32;
      if (gated) {
        problem.gate.layout = GateLayout::Halves;
        problem.activation = Activation::Silu;
        if (*output)
          problem.quantizedOutput = operand(output);
      }
      std::string log =
          must(assemble(defaultPtx(problem, GetParam()), GetParam())).log;
      AssemblyReport report = readAssemblyLog(log);
      EXPECT_GT(report.registers, 0);
      EXPECT_EQ(report.spillBytes, 0) << toString(problem);
    }
}

TEST_P(OnEachBlackwell, EveryLegalProblemHasASchedule) {
  int legal = 0;
  for (const Operand &a : activationKinds())
    for (Operand b : weightKinds())
      for (Order order : {Order::KMajor, Order::MNMajor}) {
        // The other FP8 element takes the same room.
        if (a.element == Element::E5M2 || b.element == Element::E5M2)
          continue;
        b.order = order;
        b.zeroPoints = isInteger(b);
        for (const Problem &problem : formsOf({a, b, 1024, 1024})) {
          if (llvm::errorToBool(checkProblem(problem, GetParam()).takeError()))
            continue;
          ++legal;
          llvm::Error refusal = selectSchedule(problem, {GetParam()},
                                               "cluster=1x1,split=1,stages=2")
                                    .takeError();
          EXPECT_EQ(llvm::toString(std::move(refusal)), "")
              << toString(problem);
        }
      }
  EXPECT_GT(legal, 500);
}

} // namespace
} // namespace scalemm
