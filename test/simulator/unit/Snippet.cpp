#include "test/simulator/unit/Snippet.h"

#include "runtime/simulator/machine/Chip.h"
#include "llvm/Support/FormatVariadic.h"

#include <numeric>

using namespace llvm;

namespace scalemm {

constexpr uint64_t seeds = 6;

/// One line, so that line N of a body is line N + 3 of the kernel.
constexpr const char *prologue =
    ".extern .shared .align 1024 .b8 smem[]; "
    ".visible .entry k(.param .u64 in, .param .u64 out, "
    ".param .align 64 .b8 map[128]) { "
    ".reg .b32 %r<64>, %t, %warp, %rank, %smem, %bar; "
    ".reg .b64 %d<16>, %in, %out, %mine, %map; "
    ".reg .b16 %h<8>; .reg .b8 %b<4>; .reg .pred %p<8>, %first, %warp0, "
    "%rank0; "
    "mov.u32 %t, %tid.x; shr.u32 %warp, %t, 5; "
    "mov.u32 %rank, %cluster_ctarank; setp.eq.u32 %first, %t, 0; "
    "setp.eq.u32 %warp0, %warp, 0; setp.eq.u32 %rank0, %rank, 0; "
    "ld.param.u64 %in, [in]; ld.param.u64 %out, [out]; "
    "mad.lo.u32 %r63, %ctaid.x, %ntid.x, %t; mad.wide.u32 %mine, %r63, 4, "
    "%out; "
    "mov.u32 %smem, smem; add.u32 %bar, %smem, 32704; cvta.param.u64 %map, "
    "map;";

std::string Snippet::ptx() const {
  return formatv(".version 9.0\n.target {0}\n{1}\n{2}\n}\n",
                 sim::chipOf(arch).name, prologue, body);
}

Outcome Snippet::run(uint64_t seed) const {
  std::unique_ptr<Device> device = createSimulator({arch, 4, seed, strict});
  std::vector<uint32_t> input(inputWords);
  std::iota(input.begin(), input.end(), 0);
  DeviceAddress in = cantFail(device->allocate(4 * inputWords));
  DeviceAddress out = cantFail(device->allocate(4 * outputWords));
  cantFail(device->upload(in, input.data(), 4 * inputWords));
  TensorMapSpec spec = map;
  spec.address = mapsOutput ? out : in;
  TensorMap encoded;
  if (Error error = device->encode(spec, encoded))
    return {toString(std::move(error)), {}};

  auto function = device->load({"k", ptx(), {}, sharedBytes});
  if (!function)
    return {toString(function.takeError()), {}};
  LaunchShape shape = {
      {ctas, 1, 1}, {threads, 1, 1}, {ctas, 1, 1}, sharedBytes};
  Outcome outcome = {
      toString((*function)->launch(shape, {&in, &out, &encoded}, nullptr)),
      std::vector<uint32_t>(outputWords)};
  cantFail(device->download(outcome.output.data(), out, 4 * outputWords));
  return outcome;
}

Snippet Snippet::with(StringRef from, StringRef to) const {
  Snippet changed = *this;
  size_t position = body.find(from);
  if (position == std::string::npos)
    ADD_FAILURE() << "the body has no " << from.str();
  else
    changed.body.replace(position, from.size(), to);
  return changed;
}

Snippet Snippet::lax() const {
  Snippet changed = *this;
  changed.strict = false;
  return changed;
}

std::vector<uint32_t> Snippet::output() const {
  std::vector<uint32_t> output;
  for (uint64_t seed = 1; seed <= seeds; ++seed) {
    Outcome outcome = run(seed);
    EXPECT_EQ(outcome.report, "") << "seed " << seed;
    EXPECT_TRUE(seed == 1 || outcome.output == output) << "seed " << seed;
    output = std::move(outcome.output);
  }
  output.resize(outputWords);
  return output;
}

testing::AssertionResult Snippet::reports(StringRef text) const {
  for (uint64_t seed = 1; seed <= seeds; ++seed)
    if (std::string report = run(seed).report;
        !StringRef(report).contains(text))
      return testing::AssertionFailure()
             << "seed " << seed << " reports '" << report << "'";
  return testing::AssertionSuccess();
}

std::string waitFor(StringRef address, int parity) {
  return formatv("{{ .reg .pred done; again: "
                 "mbarrier.try_wait.parity.shared.b64 done, [{0}], {1}; "
                 "@!done bra again; }",
                 address, parity);
}

} // namespace scalemm
