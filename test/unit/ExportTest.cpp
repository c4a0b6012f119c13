// Exported kernels whose checksum is sound, but whose header is not today's.

#include "runtime/jit/Export.h"
#include "runtime/cache/KernelFile.h"
#include "test/unit/Support.h"

namespace scalemm {
namespace {

const KernelBinary binary = [] {
  KernelBinary made;
  made.launch.kernels = {{.entry = "kernel", .parameters = {}, .threads = 128}};
  made.ptx = "ptx";
  made.assembly.cubin = "cubin";
  return made;
}();

llvm::Expected<ExportedKernel> decodeWith(llvm::StringRef field,
                                          llvm::json::Value value) {
  std::string file = must(encodeExport({}, Arch::Sm90a, "tile=8x8", binary));
  Frame frame = must(decodeFrame(exportFrame, file));
  llvm::json::Object &header = *frame.header.getAsObject();
  llvm::json::Object &kernel =
      *header.getArray("kernels")->front().getAsObject();
  (kernel.get(field) ? kernel : header)[field] = std::move(value);
  return decodeExport(encodeFrame(exportFrame,
                                  llvm::formatv("{0}", frame.header).str(),
                                  frame.payload.str() + "later"));
}

TEST(Export, PassesOverWhatLaterReleasesAdd) {
  for (const char *field : {"novel", "schedule", "compiler"}) {
    ExportedKernel kernel = must(decodeWith(field, {1, "of any type"}));
    EXPECT_EQ(kernel.binary.launch, binary.launch);
    EXPECT_EQ(kernel.binary.assembly.cubin, "cubin");
    EXPECT_EQ(kernel.binary.ptx, "ptx");
  }
}

TEST(Export, RefusesWhatCannotBeLaunched) {
  EXPECT_TRUE(failsWith(decodeWith("arch", "sm_80"), "unknown architecture"));
  EXPECT_TRUE(failsWith(decodeWith("columns", 0), "columns is 0"));
  EXPECT_TRUE(
      failsWith(decodeWith("workspace_limit", -1), "workspace_limit is -1"));
  EXPECT_TRUE(failsWith(decodeWith("ptx_bytes", 99), "13 bytes of code"));
  EXPECT_TRUE(failsWith(decodeWith("entry", 1), "header.kernels[0].entry"));
}

} // namespace
} // namespace scalemm
