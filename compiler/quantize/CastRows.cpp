// Row scales in one kernel. A CTA reads its row twice, the second time from the
// cache.

#include "compiler/quantize/Arithmetic.h"
#include "compiler/quantize/Kernels.h"

using llvm::ArrayRef;

namespace scalemm::quant {

/// Takes where a run starts, whether it exists, and its values or zeros.
using VisitRun = llvm::function_ref<void(Int k, Int inside, ArrayRef<Value>)>;

static void forEachRun(Function &b, DataType type, Int source, VisitRun visit) {
  int64_t size = byteSize(type), runBytes = runLength * size;
  int64_t batch = rowBytesPerThread / runBytes;
  Int columns = b.count(Parameter::Columns);
  Int sweep = threadCount(b) * runLength;
  Int mine = threadIndex(b) * runLength;
  // The count is of batches, since the loop's bounds are signed.
  Int batches = (columns + (sweep * batch - 1)) / (sweep * batch);
  b.rolledLoop(b.i32(0), batches, b.i32(1), [&](Int index) {
    llvm::SmallVector<std::pair<Int, Ints>> runs;
    for (int64_t i = 0; i < batch; ++i) {
      Int k = (index * batch + i) * sweep + mine;
      Int address = source + k.toWidth(64) * size;
      Int inside = k < columns;
      Ints words;
      for (int64_t at = 0; at < runBytes; at += vectorBytes)
        words.append(loadIf(b, inside, address + at, vectorBytes));
      runs.emplace_back(k, words);
    }
    for (const auto &[k, words] : runs) {
      Int inside = k < columns;
      visit(k, inside, widen(b, type, words));
    }
  });
}

void emitCastRows(const KernelSite &site, const Quantization &job) {
  Function b(site.op, site.name, mostRowThreads, 2);
  Int row = ctaIndex(b).toWidth(64);
  auto startOf = [&](Parameter matrix, Parameter stride) {
    return b.get(matrix) + row * b.get(stride);
  };
  Int source = startOf(Parameter::Plain, Parameter::PlainStride);

  ptx::Variable amax(b, b.getI32Type());
  amax.set(b, b.i32(0));
  forEachRun(b, job.source, source, [&](Int, Int, ArrayRef<Value> run) {
    Int here = largestMagnitude(b, run);
    amax.set(b, larger(b, b(amax.get(b)), here));
  });
  KernelScale scale = scaleFor(b, job, maxInCta(b, b(amax.get(b)), b.shared()));
  Int first = threadIndex(b).equals(0);
  storeIf(b, first, startOf(Parameter::Scales, Parameter::ScaleRowStride),
          scale.code, 4);

  Int data = startOf(Parameter::Data, Parameter::DataStride);
  forEachRun(b, job.source, source,
             [&](Int k, Int inside, ArrayRef<Value> run) {
               Ints words = encodeElements(b, site.arch, job.operand.element,
                                           run, scale.multiplier);
               storeIf(b, inside, data + k.toWidth(64), words, runLength);
             });
}

} // namespace scalemm::quant
