// Our Blackwell kernels use only what a calibration kernel has used, or what
// the simulator's page owns up to.

#include "compiler/problem/Formats.h"
#include "compiler/problem/Legality.h"
#include "test/simulator/kernels/SimulatedGemm.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/MemoryBuffer.h"

#include <gtest/gtest.h>

#include <set>

using namespace llvm;
using namespace scalemm;

namespace {

using Forms = std::set<std::string>;

/// Between them: both CTA groups with and without multicast, both orientations,
/// split K, and tiles that start inside a chunk of scales.
constexpr const char *schedules[] = {
    "tile=128x128,cluster=1x1,pair=0,swap=0,split=1",
    "tile=128x192,cluster=2x1,pair=1,swap=0,split=1",
    "tile=128x64,cluster=2x2,pair=0,swap=1,split=1",
    "tile=128x128,cluster=4x1,pair=1,swap=1,split=1",
    "tile=128x64,cluster=1x1,pair=0,swap=0,split=2",
};

Operand swizzled(Operand operand) {
  if (operand.scaling == Scaling::MX || operand.scaling == Scaling::NV)
    operand.scaleLayout = ScaleLayout::Swizzled;
  return operand;
}

Operand named(StringRef name) { return swizzled(cantFail(parseOperand(name))); }

void runAndCollect(Arch arch, Operand a, Operand b, StringRef schedule,
                   Forms &forms) {
  Case test = {{a, b, /*n=*/208, /*k=*/512}, /*m=*/80};
  SCOPED_TRACE(toString(test.problem) + " with " + schedule.str());
  SimulatorOptions options = {arch};
  options.onTensorCoreForm = [&](StringRef form) { forms.insert(form.str()); };
  auto gemm = SimulatedGemm::create(options, test, schedule);
  ASSERT_EQ(toString(gemm.takeError()), "");
  auto launcher = (*gemm)->load((*gemm)->ptx());
  ASSERT_EQ(toString(launcher.takeError()), "");
  EXPECT_EQ(toString((*gemm)->run(*launcher)), "");
}

void collectSm100(Forms &forms) {
  for (auto [a, b] : standardPairs())
    for (const char *schedule : schedules)
      runAndCollect(Arch::Sm100a, swizzled(a), swizzled(b), schedule, forms);
  size_t turn = 0;
  for (Operand a : operandKinds())
    for (Operand b : operandKinds()) {
      const char *schedule = schedules[turn++ % std::size(schedules)];
      // Decoding takes more shared memory.
      if (cantFail(placeScales(a, b, Arch::Sm100a)).decodes())
        schedule = turn % 2 ? "cluster=1x1" : "cluster=2x1";
      runAndCollect(Arch::Sm100a, a, b, schedule, forms);
    }
}

/// Between them: each swizzle, with one box of B and with several.
void collectMnMajor(Forms &forms) {
  for (const char *name : {"e4m3:tensor", "mxfp8"}) {
    Operand operand = named(name);
    operand.order = Order::MNMajor;
    for (const char *schedule :
         {"tile=128x256,pair=0", "tile=128x64,pair=0", "tile=128x192,pair=1"})
      runAndCollect(Arch::Sm100a, operand, operand, schedule, forms);
  }
}

/// Tiles of 64 rows, and tiles that start at any column of a chunk of scales.
void collectSmallTiles(Forms &forms) {
  Operand transposed = named("e4m3:row");
  transposed.order = Order::MNMajor;
  for (Operand b : {named("e4m3:row"), transposed})
    for (const char *a : {"e4m3:row", "bf16"})
      runAndCollect(Arch::Sm100a, named(a), b, "tile=64x48,swap=1", forms);
  for (const char *schedule : {"tile=128x32,swap=0", "tile=128x48,swap=0"})
    runAndCollect(Arch::Sm100a, named("nvfp4"), named("nvfp4"), schedule,
                  forms);
}

void collectK96(Forms &forms) {
  for (const char *name : {"mxfp4", "nvfp4"})
    for (const char *schedule : {"tile=128x128,pair=0", "tile=128x192,pair=1"})
      runAndCollect(Arch::Sm103a, named(name), named(name), schedule, forms);
}

/// Its forms tell the two sides apart, but not their combinations.
void collectSm120(Forms &forms) {
  constexpr const char *schedule = "tile=64x32,swap=1,split=1";
  for (Operand kind : operandKinds())
    runAndCollect(Arch::Sm120f, kind, kind, schedule, forms);
  for (auto [a, b] : {std::pair{"mxfp8", "mxfp4"},
                      {"mxfp4", "mxfp8"},
                      {"bf16", "nvfp4"},
                      {"f16", "e4m3:row"}})
    runAndCollect(Arch::Sm120f, named(a), named(b), schedule, forms);
}

/// The forms that the simulator's page lists under a heading.
Forms documented(StringRef heading) {
  auto page = MemoryBuffer::getFile(SCALEMM_SIMULATOR_PAGE);
  EXPECT_TRUE(page);
  StringRef text = page ? (*page)->getBuffer() : "";
  text = text.split(("# " + heading).str()).second.split("\n#").first;
  Forms forms;
  for (StringRef line : split(text, '\n'))
    if (line.consume_front("- `"))
      forms.insert(line.split('`').first.str());
  return forms;
}

TEST(Forms, OursAreCalibratedOrDocumented) {
  Forms calibrated;
  for (const char *name : {"/triton.forms", "/cutlass.forms"}) {
    auto file = MemoryBuffer::getFile(Twine(SCALEMM_CALIBRATION_BUILD) + name);
    if (!file)
      GTEST_SKIP() << "a calibration test has not run, so there is no " << name;
    for (StringRef line : split((*file)->getBuffer(), '\n'))
      calibrated.insert(line.str());
  }
  Forms emitted, uncalibrated;
  for (auto collect : {collectSm100, collectMnMajor, collectSmallTiles,
                       collectK96, collectSm120})
    collect(emitted);
  for (const char *form :
       {"tcgen05.mma.cta_group::2.kind::f8f6f4",
        "tcgen05.mma.cta_group::2: B is MN-major",
        "K = 96: B's scales go on 8 columns later",
        "kind::f8f6f4 with M = 64 at lane 0", "ldmatrix.b4x16_p64"})
    EXPECT_TRUE(emitted.contains(form)) << form;
  for (const std::string &form : emitted)
    if (!calibrated.contains(form))
      uncalibrated.insert(form);
  Forms excused = documented("Forms that are not calibrated");
  excused.merge(documented("Forms that only the longer run calibrates"));
  // Each that is missing from the page, and each that it need not list.
  Forms difference;
  std::ranges::set_symmetric_difference(
      uncalibrated, excused, std::inserter(difference, difference.end()));
  EXPECT_EQ(join(difference, "\n"), "");
}

} // namespace
