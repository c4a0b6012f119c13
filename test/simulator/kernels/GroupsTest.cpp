// Grouped products at their limits, and with offsets that make no sense.

#include "compiler/problem/Formats.h"
#include "runtime/harness/Routing.h"
#include "runtime/harness/Workload.h"
#include "runtime/jit/Build.h"
#include "runtime/simulator/Simulator.h"
#include "test/unit/Support.h"

namespace scalemm {
namespace {

using Offsets = std::vector<int32_t>;

constexpr Operand row = {Element::E4M3, Scaling::Row};
constexpr Operand mxfp8 = {Element::E4M3, Scaling::MX};
constexpr int32_t least = INT32_MIN, most = INT32_MAX;

/// The simulator reports any access outside a tensor's own bytes.
class Groups : public testing::TestWithParam<Arch> {
protected:
  void group(Grouping grouping, int64_t groups) {
    test.problem.grouping = grouping;
    test.problem.groups = groups;
    launcher = must(buildLauncher(*device, test.problem));
  }

  /// Launches with `given`, on data whose groups are those of `meant`.
  Workload run(const Offsets &meant, const Offsets &given) {
    test.offsets = meant;
    Workload data = must(Workload::create(harness, test));
    Arguments arguments = data.arguments();
    if (!given.empty())
      must(device->upload(reinterpret_cast<DeviceAddress>(arguments.offsets),
                          given.data(), given.size() * sizeof(int32_t)));
    must(launcher->launch(arguments));
    must(device->synchronize());
    return data;
  }

  void expectRight(const Offsets &meant, const Offsets &given = {}) {
    Workload data = run(meant, given);
    EXPECT_EQ(llvm::toString(data.verify().takeError()), "")
        << toString(test) << ", given " << describeOffsets(given);
  }

  std::unique_ptr<Device> device = createSimulator({GetParam()});
  Harness harness = must(Harness::create(*device));
  Case test = {
      .problem = {.a = row, .b = row, .n = 40, .k = 64, .expectedM = 40},
      .m = 40,
      .d = {.padding = 8}};
  std::optional<Launcher> launcher;
};

TEST_P(Groups, AnEndIsRaisedToTheOneBeforeAndCutToTheSize) {
  for (Grouping grouping :
       {Grouping::Rows, Grouping::Routed, Grouping::Columns}) {
    group(grouping, 4);
    expectRight({20, 20, 20, 33}, {20, 5, 0, 33});
    expectRight({0, 0, 9, 9}, {least, -1, 9, -40});
    expectRight({3, 40, 40, 40}, {3, 41, 7, most});
    expectRight({40, 40, 40, 40}, {most, least, most, least});
  }
}

TEST_P(Groups, LikewiseAlongK) {
  group(Grouping::K, 4);
  expectRight({32, 32, 32, 48}, {32, 16, least, 48});
  expectRight({0, 16, 64, 64}, {-16, 16, most, 80});
}

TEST_P(Groups, AnEndInsideABlockOfKStaysInBounds) {
  test.problem.a = test.problem.b = mxfp8;
  group(Grouping::K, 3);
  EXPECT_NO_THROW(run({0, 32, 64}, {1, 47, 63}));
}

TEST_P(Groups, ACountIsCutToTheRowsThatThereAre) {
  group(Grouping::Masked, 4);
  expectRight({0, 40, 0, 40}, {-1, 41, least, most});
}

TEST_P(Groups, AnIdOutOfRangeIsOfNoGroup) {
  test.m = 8;
  group(Grouping::RowIds, 3);
  expectRight({-1, 2, 2, -1, -1, 0, -1, -1},
              {least, 2, 2, 3, most, 0, -2, 4096});
  // Rows that are not neighbours have no result, but do no harm.
  EXPECT_NO_THROW(run({0, 0, 0, 1, 1, 1, 2, 2}, {2, 0, 1, 0, 2, 1, 0, 2}));
}

TEST_P(Groups, ThereMayBeThousands) {
  test.problem.n = 16;
  test.problem.k = 16;
  test.m = 48;
  for (auto [grouping, groups] : {std::pair{Grouping::Rows, 1024},
                                  {Grouping::RowIds, 1025},
                                  {Grouping::Routed, 4096}}) {
    group(grouping, groups);
    Offsets offsets = routeAtRandom(test, test.m - 1, test.seed);
    // The last group has a row.
    offsets.back() = grouping == Grouping::RowIds ? groups - 1 : test.m;
    expectRight(offsets);
  }
}

TEST_P(Groups, WithNoKOnlyTheBiasIsLeft) {
  test.problem.k = 0;
  group(Grouping::K, 2);
  expectRight({0, 0});
  test.problem.bias = DataType::F32;
  group(Grouping::Rows, 2);
  expectRight({7, 30});
  group(Grouping::Batched, 2);
  expectRight({});
}

TEST_P(Groups, WithEveryGroupEmptyTheResultIsZero) {
  for (Grouping grouping : {Grouping::Rows, Grouping::Columns, Grouping::K}) {
    group(grouping, 3);
    expectRight({0, 0, 0});
  }
}

TEST_P(Groups, WithNoRowsNoTensorNeedsAnAddress) {
  for (Grouping grouping : {Grouping::Rows, Grouping::K, Grouping::Masked}) {
    group(grouping, 2);
    EXPECT_EQ(llvm::toString(launcher->launch({})), "");
  }
}

TEST_P(Groups, NoArgumentIsMissingOrIgnored) {
  group(Grouping::Rows, 2);
  Workload data = run({7, 30}, {});
  auto launch = [&](auto change) {
    Arguments arguments = data.arguments();
    change(arguments);
    return launcher->launch(arguments);
  };
  EXPECT_TRUE(failsWith(launch([](Arguments &x) { x.offsets = nullptr; }),
                        "offsets is null"));
  EXPECT_TRUE(failsWith(launch([](Arguments &x) { x.a.groupStride = 4096; }),
                        "group stride"));
  EXPECT_TRUE(
      failsWith(launch([](Arguments &x) { x.b.groupStride = 4097; }), "16"));
  EXPECT_TRUE(failsWith(launch([](Arguments &x) { x.b.groupStride = -4096; }),
                        "stride"));
  EXPECT_TRUE(failsWith(launch([](Arguments &x) { x.dScales.data = x.d.data; }),
                        "d_scale"));
  EXPECT_TRUE(failsWith(launch([](Arguments &x) {
                          x.offsets = static_cast<int32_t *>(x.d.data);
                        }),
                        "overlaps"));

  const int32_t *offsets = data.arguments().offsets;
  group(Grouping::Batched, 2);
  Workload batch = run({}, {});
  Arguments arguments = batch.arguments();
  arguments.offsets = offsets;
  EXPECT_TRUE(failsWith(launcher->launch(arguments), "offsets were given"));
  arguments = batch.arguments();
  arguments.d.groupStride = 0;
  EXPECT_TRUE(failsWith(launcher->launch(arguments), "stride"));
}

INSTANTIATE_TEST_SUITE_P(, Groups, testing::Values(Arch::Sm90a, Arch::Sm100a),
                         [](const auto &each) {
                           return toString(each.param).str();
                         });

} // namespace
} // namespace scalemm
