// Runs a few lines of PTX as a kernel.

#ifndef SCALEMM_TEST_SIMULATOR_UNIT_SNIPPET_H
#define SCALEMM_TEST_SIMULATOR_UNIT_SNIPPET_H

#include "runtime/simulator/Simulator.h"

#include <gtest/gtest.h>

#include <vector>

namespace scalemm {

struct Outcome {
  /// Empty if the kernel ran to its end.
  std::string report;
  std::vector<uint32_t> output;
};

/// The body starts with these registers set, and with %r, %d, %h, %b and %p
/// (32, 64, 16, 8 and 1 bits) declared:
///
///   %t, %warp, %rank   its thread, warp and CTA of the cluster
///   %first             true in thread 0
///   %warp0, %rank0     true in warp 0, and in the CTA of rank 0
///   %in                `inputWords` words in global memory; word i holds i
///   %out               `outputWords` poisoned words in global memory
///   %mine              the output word of this thread of the grid
///   %smem              `sharedBytes` bytes, aligned to 1024
///   %bar               the last 64 of those
///   %map               `map`, over the input or the output
struct Snippet {
  static constexpr unsigned inputWords = 4096, outputWords = 1024;
  static constexpr int sharedBytes = 32768;

  std::string body;
  unsigned threads = 32;
  /// One cluster.
  unsigned ctas = 1;
  Arch arch = Arch::Sm100a;
  bool strict = true;
  /// Boxes of 8 rows of 32 words, in a tensor of 20 rows of 48 words.
  TensorMapSpec map = {2, 2, 0, {48, 20}, {192}, {32, 8}, 0};
  bool mapsOutput = false;

  std::string ptx() const;
  Outcome run(uint64_t seed = 1) const;
  /// A copy with the first `from` in the body replaced.
  Snippet with(llvm::StringRef from, llvm::StringRef to) const;
  Snippet without(llvm::StringRef text) const { return with(text, ""); }
  Snippet lax() const;

  /// The output, after checking that several seeds agree and report nothing.
  std::vector<uint32_t> output() const;
  /// Whether each of several seeds gives a report that contains `text`.
  testing::AssertionResult reports(llvm::StringRef text) const;
};

constexpr uint32_t poisonWord = 0xFFFFFFFF;

/// Spins until the phase of this parity of the mbarrier at `address` is over.
std::string waitFor(llvm::StringRef address, int parity = 0);

} // namespace scalemm

#endif // SCALEMM_TEST_SIMULATOR_UNIT_SNIPPET_H
