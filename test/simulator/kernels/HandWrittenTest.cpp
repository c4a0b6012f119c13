// Kernels that are written in the tile dialect, with no problem or schedule. A
// case's problem only tells the test which tensors to make.

#include "compiler/Compiler.h"
#include "compiler/problem/Formats.h"
#include "runtime/harness/Workload.h"
#include "runtime/launch/LoadedModule.h"
#include "runtime/quantize/Host.h"
#include "runtime/simulator/Simulator.h"
#include "runtime/support/Files.h"
#include "test/unit/Support.h"
#include "llvm/Support/FormatVariadic.h"

namespace scalemm {
namespace {

using enum Element;
using enum Scaling;

std::string sourceOf(const std::string &name) {
  return must(readFile(SCALEMM_KERNELS "/" + name, 1 << 16));
}

class HandWritten : public testing::Test {
protected:
  void load(llvm::StringRef source, Arch arch) {
    device = createSimulator({.arch = arch});
    harness = must(Harness::create(*device));
    Compiled compiled = must(compileKernels(source, "the source", arch));
    kernels = must(LoadedModule::load(*device, {compiled.launch, compiled.text},
                                      "the kernel"));
  }

  /// Checks D against float64. `outputs` binds whatever else the kernel writes.
  Workload run(const Case &test,
               llvm::ArrayRef<std::pair<Argument, Span>> outputs = {}) {
    Workload data = must(Workload::create(*harness, test));
    Bindings bindings;
    must(bindArguments(test.problem, data.arguments(), bindings));
    bindings.sizes = {test.m, test.problem.k};
    for (auto [argument, span] : outputs)
      bindings[argument] = span;
    must(kernels.launch(bindings, onStream(nullptr)));
    EXPECT_EQ(toString(data.verify().takeError()), "") << toString(test);
    return data;
  }

  Buffer poisoned(int64_t bytes) {
    Buffer buffer = must(Buffer::allocate(*device, bytes));
    must(buffer.fill(reference::poison));
    return buffer;
  }

  std::string download(DeviceAddress address, int64_t bytes) {
    std::string found(bytes, 0);
    must(device->download(found.data(), address, bytes));
    return found;
  }

  /// The kernel must write the bytes that the host makes of its D.
  void expectQuantized(const Operand &to) {
    constexpr int64_t m = 150, n = 160;
    Case test = {{.a = {E4M3, Tensor},
                  .b = {E4M3, Tensor},
                  .n = n,
                  .k = 272,
                  .output = DataType::F32,
                  .fastAccum = true},
                 m};
    Buffer elements = poisoned(quant::dataBytes(to, m, n));
    Buffer scales = poisoned(quant::scaleBytes(to, m, n));
    bool swizzled = to.scaleLayout == ScaleLayout::Swizzled;
    // An epilogue leaves the swizzled layout's padding alone.
    if (swizzled)
      must(scales.fill(0));
    int64_t scaleRows = swizzled ? llvm::divideCeil(m, chunk::rows) : m;
    auto spanOf = [](const Buffer &buffer, int64_t rows) {
      return Span{"", buffer.address(), int64_t(buffer.size()) / rows};
    };
    Workload data =
        run(test, {{Argument::C, spanOf(elements, m)},
                   {Argument::ResultScale, spanOf(scales, scaleRows)}});
    std::string d = download(DeviceAddress(data.arguments().d.data), 4 * m * n);
    quant::Quantized expected =
        quant::quantizeOnHost({d, DataType::F32, m, n}, {to});
    EXPECT_EQ(download(scales.address(), scales.size()), expected.scales);
    EXPECT_EQ(download(elements.address(), elements.size()), expected.data);
  }

  std::unique_ptr<Device> device;
  std::optional<Harness> harness;
  LoadedModule kernels;
};

TEST_F(HandWritten, BlockwiseFp8TakesItsKAtLaunch) {
  load(sourceOf("blockwise_sm90.mlir"), Arch::Sm90a);
  for (auto [m, k] : {std::pair{150, 128}, {3, 656}, {70, 16}})
    run({.problem = {{E4M3, Block1x128}, {E4M3, Block128x128}, 200, k},
         .m = m,
         .aScale = {.columnMajor = m == 3},
         .d = {.padding = 8}});
}

TEST_F(HandWritten, BlockScalesMeetRowScales) {
  load(sourceOf("mixed_sm90.mlir"), Arch::Sm90a);
  run({.problem = {{E4M3, Block1x128}, {E4M3, Row}, 501, 656}, .m = 130});
}

TEST_F(HandWritten, Mxfp8RunsOnTensorMemory) {
  constexpr Operand mxfp8 = {E4M3, MX, ScaleLayout::Swizzled};
  load(sourceOf("mxfp8_sm100.mlir"), Arch::Sm100a);
  for (auto [m, k] : {std::pair{300, 128}, {5, 512}})
    run({.problem = {mxfp8, mxfp8, 200, k}, .m = m, .d = {.padding = 8}});
}

TEST_F(HandWritten, AnEpilogueQuantisesToMxfp8) {
  load(sourceOf("to_mx_sm90.mlir"), Arch::Sm90a);
  expectQuantized({E4M3, MX});
}

TEST_F(HandWritten, TheSameEpilogueQuantisesToMxfp4) {
  std::string source = sourceOf("to_mx_sm90.mlir");
  std::string_view alias = "!element = f8E4M3FN";
  source.replace(source.find(alias), alias.size(), "!element = f4E2M1FN");
  load(source, Arch::Sm90a);
  expectQuantized({E2M1, MX});
}

TEST_F(HandWritten, AnEpilogueQuantisesToSwizzledNvfp4) {
  load(sourceOf("to_nvfp4_sm100.mlir"), Arch::Sm100a);
  expectQuantized({E2M1, NV, ScaleLayout::Swizzled});
}

/// The tensor map between a view of M x 512 and a buffer, in a cluster of 4x2.
TensorMapRule mapBetween(const char *view, const char *buffer,
                         const char *multicast = "") {
  std::string source = llvm::formatv(R"(
    !view = !tile.view<{0}>
    !buffer = !tile.buffer<3x{1}>
    tile.kernel @g on "sm_100a" cluster [4, 2, 1] {{
      %p = tile.parameter pointer "a" : i64
      %pitch = tile.parameter row_stride "a" : i64
      %m = tile.size "m" : i32
      %k = arith.constant 512 : i32
      %view = tile.view "a" %p[%m, %k] strides [%pitch] : !view
      %buffer = tile.buffer "a_tile" : !buffer
      %map = tile.tensor_map %view, %buffer {2} : !view, !buffer
      tile.role "main" warps 4 {{}
    })",
                                     view, buffer, multicast);
  Compiled compiled = must(compileKernels(source, "f.mlir", Arch::Sm100a));
  return compiled.launch.kernels.at(0).parameters.at(0).map;
}

TEST_F(HandWritten, TensorMapsFollowFromTheirTypes) {
  using enum MapType;
  using Rule = TensorMapRule;
  constexpr Extent m = Extent::of(Size::M), own = {};
  // Each CTA that shares an operand copies one slice of it.
  EXPECT_EQ(mapBetween("f8E4M3FN, row_major", "128x128xf8E4M3FN, k_major",
                       "multicast columns"),
            Rule({U8, {{512}, m}, {own}, {128, 32}, 128}));
  // Packed FP4 is copied as bytes.
  EXPECT_EQ(mapBetween("f4E2M1FN, row_major", "128x256xf4E2M1FN, k_major"),
            Rule({U8, {{256}, m}, {own}, {128, 128}, 128}));
  EXPECT_EQ(mapBetween("f4E2M1FN, row_major", "128x128xf4E2M1FN, padded"),
            Rule({U4Padded, {{512}, m}, {own}, {128, 128}, 128}));
  EXPECT_EQ(mapBetween("f8E5M2, column_major", "64x128xf8E5M2, mn_major"),
            Rule({U8, {m, {512}}, {own}, {64, 128}, 64}));
  EXPECT_EQ(mapBetween("bf16, column_major", "32x16xbf16, boxes"),
            Rule({U16, {m, {512}}, {own}, {16, 32}, 32}));
  // A chunk of scales is four lines of 32 words.
  EXPECT_EQ(
      mapBetween("f8E4M3FN, swizzled per 1x16", "128x16xf8E4M3FN, chunks",
                 "multicast rows"),
      Rule({U32, {{32}, {32}, {1, Size::M, 128}}, {{128}, own}, {32, 8, 1}}));
}

TEST_F(HandWritten, WhatCannotBeLaunchedIsRefused) {
  std::string source = sourceOf("blockwise_sm90.mlir");
  EXPECT_TRUE(failsWith(compileKernels(source, "f.mlir", Arch::Sm100a),
                        "f.mlir must hold only tile.kernels on \"sm_100a\""));
  const char *square = R"(tile.kernel @square on "sm_90a" {
    %m = tile.size "m" : i32
    %rows = arith.muli %m, %m : i32
    %work = tile.grid_work [%rows, %m] tile [1, 1]
    tile.role "main" warps 4 {}
  })";
  EXPECT_TRUE(failsWith(compileKernels(square, "f.mlir", Arch::Sm90a),
                        "f.mlir:1:1: error: 'tile.kernel' op has work or a "
                        "workspace that the launcher cannot count"));
}

} // namespace
} // namespace scalemm
