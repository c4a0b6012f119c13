// Expects the ops with which threads copy single values and scales. Leaves
// their loads and stores.

#include "compiler/emit/Instructions.h"
#include "compiler/emit/View.h"
#include "compiler/passes/lower/Lowering.h"
#include "compiler/problem/Formats.h"
#include "compiler/problem/Hardware.h"

using namespace mlir;
using namespace scalemm::tile;

namespace scalemm {
namespace {

/// The role's threads take a slot's words in turn. These two take the index of
/// the word that the role's first thread has.
void gatherWords(KernelBuilder &b, GatherOp op, Int thread,
                 function_ref<Int(int)> address, function_ref<Value(int)> load,
                 Value bytes = nullptr) {
  BufferType buffer = op.getBuffer().getType();
  int count = buffer.getRows() * buffer.getRowBytes() / 4;
  int threads =
      op->getParentOfType<RoleOp>().getWarps() * hardware::warpThreads;
  if (op.getHint()) {
    for (int first = 0; first < count; first += threads)
      ptx::prefetchGlobal(b, address(first));
    return;
  }
  // All loads go first, so that their latencies overlap.
  SmallVector<Value> sources;
  for (int first = 0; first < count; first += threads)
    sources.push_back(op.getAsync() ? Value(address(first)) : load(first));
  Int target = b.address(op.getBuffer(), op.getSlot());
  target = target + thread * 4;
  for (int first = 0; first < count; first += threads)
    b.when(first + threads <= count ? b.boolean(true) : thread < count - first,
           [&] {
             if (op.getAsync())
               ptx::copyWordAsync(b, target + first * 4,
                                  b(sources[first / threads]), bytes);
             else
               ptx::storeShared(b, target + first * 4,
                                sources[first / threads]);
           });
}

void gatherVector(KernelBuilder &b, GatherOp op, const View &view, Int thread) {
  BufferType buffer = op.getBuffer().getType();
  Int column = op.getColumn() ? b(op.getColumn()) : b.i32(0);
  auto address = [&](int first) {
    Int entry = thread + first;
    if (op.getHint())
      entry = entry.min(buffer.getRows() - 1);
    return view.address(
        view.clamp(b(op.getRow()) + entry * buffer.getGranule()), column);
  };
  gatherWords(b, op, thread, address, [&](int first) {
    return ptx::decode(b,
                       ptx::loadGlobal(b, address(first), view.type.getBits()),
                       view.type.getElement());
  });
}

void lower(KernelBuilder &b, GatherOp op) {
  View view(b, op.getView());
  BufferType buffer = op.getBuffer().getType();
  Int thread = ptx::threadInTeam(b);
  if (view.type.getStorage() == Storage::Strided)
    return gatherVector(b, op, view, thread);

  int words = buffer.getRowBytes() / 4;
  Int firstWord = view.wordOf(b(op.getColumn()));
  // Swizzled scales' padding may hold NaN.
  auto bytesOf = [&](Int word) -> Value {
    int blockColumns = view.type.getBlockColumns();
    if (!op.getAsync() || view.type.getStorage() != Storage::Swizzled ||
        view.columns.isMultipleOf(blockColumns * chunk::scales))
      return nullptr;
    Int count = view.columns.ceilDiv(blockColumns);
    return (count - count.min(word * chunk::scales)).min(chunk::scales);
  };
  if (buffer.getLayout() == Layout::Plain) {
    // Neighbouring lanes take a row's words, which share a cache line.
    Int word = firstWord + thread % words;
    auto row = [&](int first) {
      return view.clamp(b(op.getRow()) + thread / words + first / words);
    };
    return gatherWords(
        b, op, thread,
        [&](int first) { return view.wordAddress(row(first), word); },
        [&](int first) { return view.loadWord(row(first), word); },
        bytesOf(word));
  }
  // The role has a thread for each row of a chunk.
  SmallVector<Value> sources;
  for (int first = 0; first < buffer.getRows(); first += chunk::rows) {
    Int row = view.clamp(b(op.getRow()) + thread + first);
    for (int word = 0; word < words; ++word)
      sources.push_back(op.getAsync() ? view.wordAddress(row, firstWord + word)
                                      : view.loadWord(row, firstWord + word));
  }
  Int target = b.address(op.getBuffer(), op.getSlot());
  target = target + chunk::rowOffset(thread);
  for (auto [i, source] : llvm::enumerate(sources)) {
    Int to = target + int64_t(i) * chunk::bytes;
    if (op.getAsync())
      ptx::copyWordAsync(b, to, b(source), bytesOf(firstWord + i % words));
    else
      ptx::storeShared(b, to, source);
  }
}

void lower(KernelBuilder &b, GetOp op) {
  View view(b, op.getView());
  Int row = b(op.getRow()), column = b(op.getColumn());
  Int wanted = view.contains(row, column) & b(op.getEnabled());
  op.replaceAllUsesWith(view.load(wanted, view.address(row, column)));
}

void lower(KernelBuilder &b, PutOp op) {
  View view(b, op.getView());
  Int row = b(op.getRow()), column = b(op.getColumn());
  view.put(view.contains(row, column) & b(op.getEnabled()), row, column,
           op.getValue(), op.getMax());
}

// In the ops on chunks, a thread has one word of each: four scales of one row.

void lower(KernelBuilder &b, ClearOp op) {
  int words = op.getBuffer().getType().getColumns() / chunk::scales;
  Int address = b.address(op.getBuffer());
  address = address + b.thread() * (4 * words);
  ptx::storeShared(b, address, ptx::Values(words, b.i32(0)));
}

void lower(KernelBuilder &b, FlushOp op) {
  View view(b, op.getTo());
  Int row = b(op.getRow()), column = b(op.getColumn()),
      inChunk = b.thread() * 4;
  Int from = b.address(op.getFrom()) + inChunk;
  Int to = view.address(row, column);
  to = to + inChunk.toWidth(64);
  for (int i = 0; i < op.getFrom().getType().getColumns() / chunk::scales;
       ++i) {
    Int word =
        b(ptx::loadShared(b, from + i * chunk::bytes, b.getI32Type(), 1)[0]);
    Int inside = view.contains(row, column + i * chunk::scales *
                                                 view.type.getBlockColumns());
    ptx::storeIf(b, inside, to + i * chunk::bytes, word, 4);
  }
}

void lower(KernelBuilder &b, SwizzleOp op) {
  View plain(b, op.getFrom()), swizzled(b, op.getTo());
  bool inverse = plain.type.getStorage() == Storage::Swizzled;
  if (inverse)
    std::swap(plain, swizzled);
  Int thread = b.thread(), left = b(op.getColumn());
  Int row = b(op.getRow()) + thread % 4 * 32;
  row = row + thread / 4;
  Int words = swizzled.address(row, left), bytes = plain.address(row, left);
  Int present = b.select(row < plain.rows, plain.columns, b.i32(0));
  for (int64_t first = 0; first < 32; first += chunk::scales) {
    Int exists = left + first < plain.columns;
    Int address = words + first / chunk::scales * chunk::bytes;
    Int word = inverse ? ptx::loadIf(b, exists, address, 4)[0] : b.i32(0);
    for (int64_t byte = 0; byte < chunk::scales; ++byte) {
      Int inside = left + (first + byte) < present, at = bytes + (first + byte);
      if (inverse)
        ptx::storeIf(b, inside, at, word >> 8 * byte, 1);
      else
        word = word | ptx::loadIf(b, inside, at, 1)[0] << 8 * byte;
    }
    if (!inverse)
      ptx::storeIf(b, exists, address, word, 4);
  }
}

} // namespace

void lowerGathers(KernelOp kernel) {
  lowerAll<GatherOp, GetOp, PutOp, ClearOp, FlushOp, SwizzleOp>(
      kernel, [](KernelBuilder &b, auto op) { lower(b, op); });
}

} // namespace scalemm
