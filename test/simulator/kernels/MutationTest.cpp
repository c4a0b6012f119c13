// Damages our own PTX, one instruction at a time. Each mutant must give a
// report or a wrong result.

#include "compiler/problem/Formats.h"
#include "test/simulator/kernels/SimulatedGemm.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <gtest/gtest.h>

using namespace llvm;
using namespace scalemm;

namespace {

using Edit = std::function<std::string(StringRef instruction)>;

/// Where to apply an edit, among the instructions that start with a prefix.
enum class Where { Each, First, Everywhere };

/// The mnemonic, then each operand.
SmallVector<StringRef> splitInstruction(StringRef text) {
  SmallVector<StringRef> parts = {text.take_until(isSpace)};
  text = text.drop_front(parts[0].size());
  int depth = 0;
  size_t start = 0;
  for (auto [at, c] : enumerate(text)) {
    depth += (c == '{' || c == '[') - (c == '}' || c == ']');
    if (depth == 0 && (c == ',' || c == ';')) {
      parts.push_back(text.slice(start, at).trim());
      start = at + 1;
    }
  }
  return parts;
}

std::string drop(StringRef) { return ""; }

std::string succeedAtOnce(StringRef wait) {
  return formatv("mov.pred {0}, 1;", splitInstruction(wait)[1]);
}

/// Passes an operand, counted from 1, through an instruction such as xor.b32.
Edit change(size_t operand, const char *operation, uint64_t amount) {
  return [=](StringRef instruction) -> std::string {
    SmallVector<StringRef> parts = splitInstruction(instruction);
    StringRef original = std::exchange(parts[operand], "mutant");
    return formatv("{{ .reg .b{0} mutant; {1} mutant, {2}, {3}; {4} {5}; }",
                   StringRef(operation).take_back(2), operation, original,
                   amount, parts[0], join(drop_begin(parts), ", "));
  };
}

/// Flips bits of an instruction's last address.
Edit moveAddress(unsigned bits) {
  return [=](StringRef instruction) -> std::string {
    auto [before, address] = instruction.rsplit('[');
    size_t end = address.find_first_of("+]");
    return formatv(
        "{{ .reg .b32 mutant; xor.b32 mutant, {0}, {1}; {2}[mutant{3} }",
        address.take_front(end), bits, before, address.drop_front(end));
  };
}

/// Whether these lines start with a wait in a loop that only waits. A role ends
/// with such a loop as a precaution, and later barriers usually make up for it.
bool startsWithDrain(ArrayRef<std::string> lines) {
  if (!StringRef(lines.front()).starts_with("mbarrier.try_wait"))
    return false;
  for (StringRef line : lines.drop_front()) {
    if (line.starts_with("bra.uni"))
      return true;
    if (line.starts_with("$L__") || line.contains('['))
      return false;
  }
  return false;
}

/// Replaces some text of an instruction.
Edit rewrite(const char *from, const char *to) {
  return [=](StringRef instruction) {
    auto [before, after] = instruction.rsplit(from);
    EXPECT_NE(before, instruction) << "there is no " << from;
    return (before + to + after).str();
  };
}

/// Whether these lines start with a fence that orders loads before a release.
/// The simulator's loads complete at once, so it cannot miss that one.
bool startsWithReadFence(ArrayRef<std::string> lines) {
  if (!StringRef(lines.front()).starts_with("fence.proxy.async"))
    return false;
  const auto *next = find_if(lines, [](StringRef line) {
    return line.contains("mbarrier.arrive") || line.contains("cp.async.bulk");
  });
  return next != lines.end() && StringRef(*next).contains("mbarrier.arrive");
}

class Mutation : public testing::Test {
protected:
  /// Several tiles for one cluster, and more blocks of K than stages, so that
  /// every barrier passes through several phases.
  void prepare(Arch arch, StringRef a, StringRef b, StringRef schedule,
               ScaleLayout layout = ScaleLayout::Plain,
               Order order = Order::KMajor) {
    Case test = {{cantFail(parseOperand(a)), cantFail(parseOperand(b)),
                  /*n=*/320, /*k=*/768},
                 /*m=*/160};
    test.problem.a.scaleLayout = test.problem.b.scaleLayout = layout;
    test.problem.a.order = test.problem.b.order = order;
    auto created = SimulatedGemm::create({arch, /*multiprocessors=*/1}, test,
                                         ("stages=2,swap=0," + schedule).str());
    ASSERT_EQ(toString(std::move(created).moveInto(gemm)), "");
    ASSERT_EQ(verdict(gemm->ptx()), "");
  }

  void expectCaught(StringRef prefix, const Edit &edit,
                    Where where = Where::Each) {
    ASSERT_TRUE(gemm);
    std::vector<std::string> lines;
    std::vector<size_t> matches;
    for (StringRef line : split(gemm->ptx(), '\n'))
      lines.push_back(line.trim().str());
    bool loadsOperands = StringRef(gemm->ptx()).contains("mma.sync");
    for (size_t line = 0; line < lines.size(); ++line) {
      ArrayRef<std::string> rest = ArrayRef(lines).drop_front(line);
      if (StringRef(lines[line]).starts_with(prefix) &&
          !startsWithDrain(rest) &&
          !(loadsOperands && startsWithReadFence(rest)))
        matches.push_back(line);
    }
    ASSERT_FALSE(matches.empty()) << "the kernel has no " << prefix.str();
    for (size_t match : ArrayRef(matches).take_front(
             where == Where::Each ? matches.size() : 1)) {
      std::vector<std::string> mutant = lines;
      for (size_t line :
           where == Where::Everywhere ? matches : std::vector{match})
        mutant[line] = edit(lines[line]);
      EXPECT_NE(verdict(join(mutant, "\n")), "")
          << "line " << match + 1 << ": '" << lines[match] << "' became '"
          << mutant[match] << "'";
    }
  }

  void mutatePipeline() {
    expectCaught("mbarrier.try_wait", succeedAtOnce);
    expectCaught("mbarrier.try_wait", change(3, "xor.b32", 1));
    expectCaught("mbarrier.arrive", drop);
    expectCaught("mbarrier.arrive.expect_tx", change(3, "add.u32", 16));
    expectCaught("mbarrier.arrive.expect_tx", change(3, "sub.u32", 16));
    expectCaught("mbarrier.init", change(2, "add.u32", 1));
    expectCaught("fence.proxy.async", drop);
    expectCaught("cp.async.bulk.wait_group", drop);
    expectCaught("cp.async.bulk.commit_group", drop, Where::Everywhere);
    expectCaught("bar.warp.sync", drop, Where::Everywhere);
  }

  void mutateCluster() {
    expectCaught("fence.mbarrier_init", drop);
    expectCaught("barrier.cluster.wait", drop, Where::First);
  }

  /// Flips a bit of the address, of the stride between rows and of the swizzle.
  void mutateSharedDescriptors(StringRef prefix) {
    for (size_t operand : {2, 3})
      for (unsigned bit : {1, 37, 46, 63})
        expectCaught(prefix, change(operand, "xor.b64", uint64_t(1) << bit),
                     Where::First);
  }

  void mutateWgmma() {
    expectCaught("wgmma.fence", drop, Where::Everywhere);
    expectCaught("wgmma.commit_group", drop);
    expectCaught("wgmma.wait_group", drop);
    mutateSharedDescriptors("wgmma.mma_async");
  }

  void mutateTcgen05() {
    for (const char *prefix :
         {"tcgen05.commit", "tcgen05.wait::ld", "tcgen05.dealloc"})
      expectCaught(prefix, drop);
    expectCaught("tcgen05.fence::before", drop, Where::Everywhere);
    expectCaught("tcgen05.fence::after", drop, Where::Everywhere);
    mutateSharedDescriptors("tcgen05.mma");
    // The types of A and B, the sign of A, and a bit each of N and M.
    for (unsigned bit : {7, 10, 13, 18, 27})
      expectCaught("tcgen05.mma", change(4, "xor.b32", 1u << bit),
                   Where::First);
  }

  void mutateScales() {
    expectCaught("tcgen05.cp", drop);
    expectCaught("tcgen05.cp", change(2, "xor.b64", uint64_t(1) << 32));
    // The scale ids of B and A, and the scale type.
    for (unsigned bit : {4, 5, 29, 30, 23})
      expectCaught("tcgen05.mma", change(4, "xor.b32", 1u << bit),
                   Where::First);
  }

  void mutateWarpMmas() {
    expectCaught("mma.sync", drop, Where::First);
    expectCaught("ldmatrix", drop, Where::First);
    // Another chunk of the same row, as a wrong swizzle would give.
    expectCaught("ldmatrix", moveAddress(16), Where::First);
  }

private:
  std::string verdict(std::string ptx) {
    // A mutant that does not load would prove nothing.
    Expected<Launcher> launcher = gemm->load(std::move(ptx));
    if (!launcher) {
      ADD_FAILURE() << toString(launcher.takeError());
      return "";
    }
    return toString(gemm->run(*launcher));
  }

  std::unique_ptr<SimulatedGemm> gemm;
};

TEST_F(Mutation, Sm90BlockwiseWithMulticast) {
  prepare(Arch::Sm90a, "e4m3:1x128", "e4m3:128x128",
          "tile=64x64,cluster=2x1,split=1");
  mutatePipeline();
  mutateCluster();
  mutateWgmma();
  expectCaught("cp.async.mbarrier.arrive", drop);
}

TEST_F(Mutation, Sm90RowwiseWithSplitK) {
  prepare(Arch::Sm90a, "e4m3:row", "e5m2:row",
          "tile=64x64,cluster=1x1,split=2");
  mutatePipeline();
  mutateCluster();
  expectCaught("st.async", drop, Where::First);
}

TEST_F(Mutation, Sm100BlockwiseInPairs) {
  prepare(Arch::Sm100a, "e4m3:1x128", "e4m3:128x128",
          "tile=128x64,cluster=2x1,pair=1,split=1");
  mutatePipeline();
  mutateCluster();
  mutateTcgen05();
}

TEST_F(Mutation, Sm100Mxfp8WithPlainScales) {
  prepare(Arch::Sm100a, "mxfp8", "mxfp8", "tile=128x64,cluster=1x1,split=1");
  mutatePipeline();
  mutateTcgen05();
  mutateScales();
  expectCaught("cp.async.mbarrier.arrive", drop);
}

TEST_F(Mutation, Sm100Nvfp4InPairs) {
  prepare(Arch::Sm100a, "nvfp4", "nvfp4",
          "tile=128x64,cluster=2x1,pair=1,split=1", ScaleLayout::Swizzled);
  mutatePipeline();
  mutateCluster();
  mutateTcgen05();
  mutateScales();
}

TEST_F(Mutation, Sm100MnMajor) {
  prepare(Arch::Sm100a, "e4m3:tensor", "e5m2:tensor",
          "tile=128x96,cluster=1x1,split=1", ScaleLayout::Plain,
          Order::MNMajor);
  mutateSharedDescriptors("tcgen05.mma");
  // The distance between B's boxes, and then each operand's order.
  expectCaught("tcgen05.mma", change(3, "xor.b64", 1 << 20), Where::First);
  for (unsigned bit : {15, 16})
    expectCaught("tcgen05.mma", change(4, "xor.b32", 1u << bit), Where::First);
}

TEST_F(Mutation, Sm100With64Rows) {
  prepare(Arch::Sm100a, "e4m3:row", "e4m3:row",
          "tile=64x64,cluster=1x1,split=1");
  // M becomes 128, and then the sums go to the other half of the lanes.
  expectCaught("tcgen05.mma", change(4, "xor.b32", 3u << 26), Where::First);
  expectCaught("tcgen05.mma", moveAddress(16 << 16), Where::Everywhere);
  expectCaught("tcgen05.commit", drop);
}

TEST_F(Mutation, Sm103Mxfp4) {
  prepare(Arch::Sm103a, "mxfp4", "mxfp4", "tile=128x128,cluster=1x1,split=1",
          ScaleLayout::Swizzled);
  mutateScales();
  expectCaught("tcgen05.mma", change(4, "xor.b32", 1u << 31));
}

TEST_F(Mutation, Sm120Nvfp4) {
  prepare(Arch::Sm120f, "nvfp4", "nvfp4", "tile=64x64,split=1",
          ScaleLayout::Swizzled);
  mutatePipeline();
  mutateWarpMmas();
  expectCaught("mma.sync", rewrite("{0, 0}", "{2, 0}"), Where::First);
  expectCaught("ld.shared", moveAddress(4), Where::First);
}

TEST_F(Mutation, Sm120Mxfp8ByMxfp4WithPlainScales) {
  prepare(Arch::Sm120f, "mxfp8", "mxfp4", "tile=64x32,split=1");
  mutateWarpMmas();
  expectCaught("cp.async.mbarrier.arrive", drop);
  expectCaught("mma.sync", rewrite("{0, 0}", "{1, 0}"), Where::First);
  expectCaught("mma.sync", rewrite("e2m1", "e3m2"), Where::First);
  expectCaught("ldmatrix.sync.aligned.m8n16", rewrite("b4x16_p64", "b6x16_p32"),
               Where::First);
}

TEST_F(Mutation, Sm120BlockwiseWithSplitK) {
  prepare(Arch::Sm120f, "e4m3:1x128", "e5m2:128x128", "tile=64x32,split=2");
  mutatePipeline();
  mutateCluster();
  expectCaught("st.async", drop, Where::First);
  expectCaught("mma.sync", rewrite("e5m2", "e4m3"), Where::First);
}

} // namespace
