// libFuzzer's targets, one for each parser that we wrote; `--target=NAME` picks
// one. Each also checks what the parser promises about what it accepts.

#include "compiler/problem/Formats.h"
#include "compiler/problem/Legality.h"
#include "compiler/schedule/Schedule.h"
#include "runtime/cache/Entry.h"
#include "runtime/checkpoint/Layers.h"
#include "runtime/jit/Export.h"
#include "runtime/simulator/instructions/Decode.h"
#include "runtime/support/Text.h"
#include "tools/scalemm/common/Shapes.h"
#include "tools/scalemm/quantize/Contents.h"

#include <cstdio>

using namespace llvm;
using namespace scalemm;

namespace {

/// Set by the first input that gets through a parser.
bool accepted = false;

void require(bool promise) {
  if (!promise)
    std::abort();
}

template <typename T>
std::optional<T> accept(Expected<T> result) {
  if (result) {
    accepted = true;
    return std::move(*result);
  }
  std::string shown = printableLines(toString(result.takeError()));
  require(!shown.empty() && json::isUTF8(shown) &&
          !StringRef(shown).contains('\033'));
  return std::nullopt;
}

void loadLayers(const checkpoint::Shards &shards) {
  checkpoint::StoredLayers layers = checkpoint::findLayers(shards);
  for (const auto &[name, stored] : layers) {
    std::optional<int64_t> expert;
    if (stored.experts)
      expert = *stored.experts - 1;
    if (auto layer = accept(checkpoint::loadLayer(layers, name, expert)))
      require(std::ssize(layer->data) ==
                  quant::dataBytes(layer->operand, layer->n, layer->k) &&
              std::ssize(layer->scales) ==
                  quant::scaleBytes(layer->operand, layer->n, layer->k));
  }
}

/// The header that `quantize` would write must be readable.
void planQuantizing(const StoredTensors &tensors, const json::Value &metadata,
                    const quant::Scheme &scheme) {
  auto contents = accept(cli::planContents(tensors, metadata, scheme, {}));
  if (!contents)
    return;
  std::string file = contents->header;
  for (const cli::Piece &piece : contents->pieces)
    file.append(piece.entry.size, '\0');
  auto again = accept(parseSafetensors(file));
  require(again && again->size() == contents->pieces.size());
}

void fuzzSafetensors(StringRef input) {
  accept(parseSafetensors(input));
  // As a header too, so that a mutation need not mend its length.
  uint64_t size = input.size();
  std::string file(reinterpret_cast<char *>(&size), sizeof(size));
  file += input.str() + std::string(1024, '\x3C');
  json::Value metadata = nullptr;
  auto tensors = accept(parseSafetensors(file, &metadata));
  if (!tensors)
    return;
  checkpoint::Shards shards;
  for (const auto &[name, tensor] : *tensors)
    require(tensor.bytes.end() <= file.data() + file.size());
  shards.files.push_back({llvm::MemoryBuffer::getMemBuffer(file), metadata});
  shards.tensors = *tensors;
  loadLayers(shards);
  for (auto [at, operand] : enumerate(operandKinds()))
    if (at == size % operandKinds().size())
      planQuantizing(*tensors, metadata,
                     {.operand = operand, .transpose = size % 5 == 0});
}

template <typename T>
void readsBack(Expected<T> (*parse)(StringRef), StringRef input) {
  if (auto value = accept(parse(input)))
    require(accept(parse(toString(*value))) == value);
}

void fuzzSpecs(StringRef input) {
  readsBack(parseOperand, input);
  readsBack(parseArch, input);
  readsBack(parseDataType, input);
  readsBack(parseActivation, input);
  readsBack(parseSchedule, input);
  accept(parseScaleLayout(input));
}

void fuzzShapes(StringRef input) {
  std::string text = accept(toUtf8(input)).value_or("");
  for (bool needsM : {false, true})
    if (auto shapes = accept(cli::parseShapes(text, needsM)))
      for (const cli::Shape &shape : *shapes)
        require(shape.m >= needsM && shape.n > 0 && shape.k > 0 &&
                std::max({shape.m, shape.n, shape.k}) < extentLimit &&
                json::isUTF8(shape.group));
}

// No mutation would get past a checksum, so an input is also tried as the
// header of a sound frame.

/// The input as a frame's header, in the version that its fields suggest.
std::string framed(FrameKind kind, StringRef input) {
  kind.version = input.contains("\"kernels\"") ? 2 : 1;
  return encodeFrame(kind, input, "code");
}

void fuzzEntry(StringRef input) {
  accept(decodeEntry(input));
  auto entry = accept(decodeEntry(framed(entryFrame, input)));
  if (!entry)
    return;
  auto again = accept(decodeEntry(encodeEntry(entry->key, entry->binary)));
  require(again && again->key == entry->key &&
          again->binary.launch == entry->binary.launch &&
          again->binary.assembly.cubin == "code");
}

/// Lets the launcher follow any description, and runs nothing.
class IdleDevice final : public Device {
  struct Function final : DeviceFunction {
    Expected<int> residentClusters(const LaunchShape &) override { return 132; }
    llvm::Error launch(const LaunchShape &shape, ArrayRef<void *>,
                       void *) override {
      require(shape.grid[0] > 0 && shape.grid[0] % shape.cluster[0] == 0);
      return llvm::Error::success();
    }
  };
  DeviceInfo description;

public:
  const DeviceInfo &info() const override { return description; }
  Expected<DeviceAddress> allocate(uint64_t) override { return 1 << 30; }
  void release(DeviceAddress) override {}
  llvm::Error upload(DeviceAddress, const void *, uint64_t) override {
    return synchronize();
  }
  llvm::Error download(void *, DeviceAddress, uint64_t) override {
    return synchronize();
  }
  llvm::Error fill(DeviceAddress, uint8_t, uint64_t) override {
    return synchronize();
  }
  llvm::Error encode(const TensorMapSpec &, TensorMap &) override {
    return synchronize();
  }
  Expected<std::unique_ptr<DeviceFunction>> load(const KernelImage &) override {
    return std::make_unique<Function>();
  }
  llvm::Error synchronize() override { return llvm::Error::success(); }
};

void fuzzExport(StringRef input) {
  accept(decodeExport(input));
  auto kernel = accept(decodeExport(framed(exportFrame, input)));
  if (!kernel)
    return;
  IdleDevice device;
  auto launcher =
      accept(Launcher::load(device, {.n = 16, .k = 16}, kernel->binary));
  if (!launcher)
    return;
  require(launcher->workspaceBytes(extentLimit - 1) >= 0);
  auto at = [](uintptr_t index) {
    return reinterpret_cast<void *>(index << 20);
  };
  consumeError(launcher->launch({.m = 300,
                                 .a = {at(1)},
                                 .aScales = {at(2)},
                                 .b = {at(3)},
                                 .bScales = {at(4)},
                                 .d = {at(5)}}));
}

void fuzzPtx(StringRef input) {
  auto kernel = accept(sim::parseKernel(input, "k"));
  if (!kernel)
    return;
  for (const sim::Statement &statement : kernel->statements)
    for (const sim::Operand &operand : statement.operands)
      for (sim::Reg reg : operand.regs)
        require(reg < kernel->registers.size());
  Arch arch = llvm::expectedToOptional(parseArch(kernel->target))
                  .value_or(Arch::Sm100a);
  accept(sim::decodeKernel(std::move(*kernel), sim::chipOf(arch),
                           /*strict=*/true));
}

void (*target)(StringRef) = nullptr;

} // namespace

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names.
extern "C" int LLVMFuzzerInitialize(int *argc, char ***argv) {
  const std::pair<StringRef, decltype(target)> targets[] = {
      {"safetensors", fuzzSafetensors}, {"specs", fuzzSpecs},
      {"shapes", fuzzShapes},           {"entry", fuzzEntry},
      {"export", fuzzExport},           {"ptx", fuzzPtx}};
  for (StringRef word : ArrayRef(*argv, *argc))
    for (auto [name, function] : targets)
      if (word == ("--target=" + name).str())
        target = function;
  if (!target) {
    std::fputs("give --target=NAME, or run test/fuzz/fuzz.py\n", stderr);
    std::exit(2);
  }
  // Seeds that have gone stale would leave a run that tests nothing.
  std::atexit([] {
    if (accepted)
      std::puts("some input was accepted");
  });
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  target({data, size});
  return 0;
}
// NOLINTEND(readability-identifier-naming)
