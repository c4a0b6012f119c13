#include "tools/scalemm/quantize/Contents.h"

#include "compiler/problem/Legality.h"
#include "runtime/checkpoint/Record.h"
#include "runtime/support/Text.h"
#include "runtime/support/Try.h"
#include "tools/scalemm/common/Terminal.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"

#include <bit>

using llvm::Error;
using llvm::Expected;
using llvm::formatv;
using llvm::StringRef;
using scalemm::quant::Quantized;
using scalemm::quant::Scheme;
namespace json = llvm::json;

namespace scalemm::cli {

/// For a message that people will paste into a shell.
static std::string shellWord(StringRef text) {
  return "'" + llvm::join(llvm::split(printable(text), '\''), "'\\''") + "'";
}

static Expected<json::Object> carryMetadata(const json::Value &metadata) {
  json::Object carried;
  if (const json::Object *object = metadata.getAsObject())
    carried = *object;
  else if (!metadata.getAsNull())
    return makeError("its __metadata__ is not a map from names to strings");
  for (const auto &[key, value] : carried)
    if (!value.getAsString())
      return makeError("its metadata '{0}' is not a string, as safetensors "
                       "requires",
                       printable(key));
  SCALEMM_TRY(checkpoint::checkVersion(metadata));
  checkpoint::recordVersion(carried);
  return carried;
}

/// A partial block is made only if a GEMM would take it. Whole blocks are of
/// use to other programs either way.
static Error checkExtents(const Conversion &conversion,
                          const Operand &operand) {
  int64_t k = conversion.source.k;
  Error refusal =
      checkProblem({.a = wideKinds().front(), .b = operand, .n = 1, .k = k},
                   Arch::Sm100a)
          .takeError();
  int64_t block = scaleBlock(operand.scaling).k;
  if (!refusal || k == 0 || k >= extentLimit || (block && k % block))
    return refusal;
  note(formatv("warning: PyTorch layers will pad it, but C++ and `run` cannot "
               "multiply {0}: {1}",
               printable(conversion.name), llvm::toString(std::move(refusal))));
  return Error::success();
}

static void addResults(Contents &contents, Operand operand) {
  const auto &[name, source] = contents.conversions.back();
  if (isInteger(operand))
    operand.scaleType = source.type;
  auto add = [&](HeaderEntry entry, std::string Quantized::*member) {
    contents.pieces.push_back(
        {std::move(entry), member, contents.conversions.size() - 1});
  };
  add({name,
       dtypeOf(operand.element),
       {source.rows, quant::dataBytes(operand, 1, source.k)},
       quant::dataBytes(operand, source.rows, source.k)},
      &Quantized::data);

  ScaleShape shape = scaleShape(operand.scaling, source.rows, source.k);
  // torchao's shape, in which a chunk counts as 32 x 16.
  if (operand.scaleLayout == ScaleLayout::Swizzled)
    shape = {32 * llvm::divideCeilSigned(shape.rows, chunk::rows),
             16 * llvm::divideCeilSigned(shape.columns, chunk::scales)};
  add({name + "_scale",
       dtypeOf(scaleBlock(operand).type),
       {shape.rows, shape.columns},
       quant::scaleBytes(operand, source.rows, source.k)},
      &Quantized::scales);
  if (operand.globalScale)
    add({name + "_global_scale", "F32", {}, sizeof(float)},
        &Quantized::globalScale);
  if (operand.zeroPoints)
    add({name + "_zero",
         "U8",
         {shape.rows, shape.columns},
         quant::zeroPointBytes(operand, source.rows, source.k)},
        &Quantized::zeroPoints);
}

static Error claimNames(const std::string &name, const Operand &operand,
                        llvm::StringSet<> &taken) {
  std::vector<std::string> needed = {name + "_scale"};
  // Even with one level: a reader would take that tensor for the second.
  if (operand.scaling == Scaling::NV)
    needed.push_back(name + "_global_scale");
  if (isInteger(operand))
    needed.push_back(name + "_zero");
  for (const std::string &scale : needed)
    if (!taken.insert(scale).second)
      return makeError("its scales need the name {0}, which is taken; rename "
                       "one of them",
                       printable(scale));
  return Error::success();
}

Expected<Contents> planContents(const StoredTensors &tensors,
                                const json::Value &metadata,
                                const Scheme &scheme, NameFilter filter) {
  SCALEMM_ASSIGN(json::Object carried, carryMetadata(metadata));
  llvm::StringSet<> weights = selectWeights(tensors, filter);
  llvm::StringSet<> taken;
  for (const auto &entry : tensors)
    taken.insert(entry.first);

  Contents contents;
  for (const auto &[name, tensor] : tensors) {
    std::optional<DataType> type = tensor.floatType();
    if (!type || !weights.contains(name)) {
      contents.pieces.push_back(
          {.entry = tensor.entry(name), .original = tensor.bytes});
      continue;
    }
    Conversion conversion = {name,
                             {.bytes = tensor.bytes,
                              .type = *type,
                              .rows = tensor.shape[scheme.transpose],
                              .k = tensor.shape[!scheme.transpose]}};
    auto check = [&]() -> Error {
      SCALEMM_TRY(checkExtents(conversion, scheme.operand));
      return claimNames(conversion.name, scheme.operand, taken);
    };
    if (Error error = check())
      return makeError("cannot quantise {0}, which is {1}: {2}, or leave it "
                       "out with --exclude {3}",
                       printable(name), tensor.describe(),
                       llvm::toString(std::move(error)), shellWord(name));
    contents.conversions.push_back(std::move(conversion));
    addResults(contents, scheme.operand);
    checkpoint::recordScheme(carried, name, scheme, *type);
  }

  // Readers that map the file need aligned tensors, and the format allows no
  // gaps. So sizes that would spoil the alignment of others go last.
  auto rank = [](const Piece &piece) {
    return std::tuple(-std::countr_zero<uint64_t>(piece.entry.size | 8),
                      piece.conversion, StringRef(piece.entry.name));
  };
  std::ranges::sort(contents.pieces, {}, rank);
  std::vector<HeaderEntry> entries;
  entries.reserve(contents.pieces.size());
  for (const Piece &piece : contents.pieces)
    entries.push_back(piece.entry);
  contents.header = safetensorsHeader(entries, std::move(carried));
  if (contents.header.size() > safetensors::headerLimit ||
      entries.size() >= safetensors::entryLimit)
    return makeError("the result's header would have {0} bytes and {1} "
                     "entries, but the limits are {2} and {3}; split the model "
                     "into shards",
                     contents.header.size(), entries.size() + 1,
                     safetensors::headerLimit, safetensors::entryLimit);
  return contents;
}

} // namespace scalemm::cli
