#include "runtime/cuda/Assembler.h"
#include "runtime/cuda/Nvrtc.h"
#include "runtime/harness/Harness.h"
#include "test/unit/Support.h"
#include "llvm/Support/FormatVariadic.h"

namespace scalemm {
namespace {

/// A kernel of 384 threads, and so 168 registers, that keeps `values` alive.
std::string kernelWith(int values, llvm::StringRef bounds,
                       llvm::StringRef prologue) {
  std::string body;
  for (int i = 0; i < values; ++i)
    body += llvm::formatv("ld.volatile.global.b32 %r{0}, [%p];\n", i);
  for (int i = values; i-- > 0;)
    body += llvm::formatv("st.volatile.global.b32 [%p], %r{0};\n", i);
  return (".version 9.0\n.target sm_90a\n.address_size 64\n"
          ".visible .entry k(.param .u64 p) " +
          bounds + " {\n.reg .b64 %p;\n.reg .b32 %r<256>;\n" + prologue +
          "ld.param.u64 %p, [p];\n" + body + "}\n")
      .str();
}

constexpr const char *bounds = ".reqntid 384 .minnctapersm 1";
constexpr const char *trade = "setmaxnreg.inc.sync.aligned.u32 232;\n";

AssemblyReport reportOn(const std::string &ptx) {
  Assembly assembly = must(assemble(ptx, Arch::Sm90a));
  EXPECT_TRUE(assembly.cubin.starts_with("\177ELF"));
  return readAssemblyLog(assembly.log);
}

TEST(Assembler, HonoursSetmaxnreg) {
  AssemblyReport report = reportOn(kernelWith(200, bounds, trade));
  EXPECT_EQ(report.registers, 168);
  EXPECT_EQ(report.spillBytes, 0);
  EXPECT_TRUE(report.notes.empty());
}

TEST(Assembler, ReportsSpills) {
  EXPECT_GE(reportOn(kernelWith(200, bounds, "")).spillBytes, (200 - 168) * 4);
}

TEST(Assembler, ReportsAnIgnoredSetmaxnreg) {
  AssemblyReport report = reportOn(kernelWith(4, "", trade));
  ASSERT_EQ(report.notes.size(), 1U);
  EXPECT_NE(report.notes[0].find("'setmaxnreg' ignored"), std::string::npos);
}

TEST(Assembler, ReturnsItsErrors) {
  EXPECT_TRUE(failsWith(assemble(kernelWith(1, "", "frobnicate;"), Arch::Sm90a),
                        "frobnicate"));
}

TEST(Nvrtc, CompilesTheReferenceForEveryTarget) {
  for (Arch arch : {Arch::Sm90a, Arch::Sm100a, Arch::Sm103a})
    EXPECT_TRUE(must(compileHarnessKernels(arch)).starts_with("\177ELF"));
}

} // namespace
} // namespace scalemm
