// What a quantised file holds, and in which order. This is a stored format:
// docs/reference/files.md describes it.

#ifndef SCALEMM_TOOLS_SCALEMM_QUANTIZE_CONTENTS_H
#define SCALEMM_TOOLS_SCALEMM_QUANTIZE_CONTENTS_H

#include "runtime/formats/Safetensors.h"
#include "runtime/quantize/Host.h"
#include "tools/scalemm/quantize/Selection.h"

namespace scalemm::cli {

/// A tensor to quantise.
struct Conversion {
  std::string name;
  quant::Source source;
};

/// A tensor of the output.
struct Piece {
  HeaderEntry entry;
  /// Which member of which conversion's result this is; null for a copy.
  std::string quant::Quantized::*member = nullptr;
  size_t conversion = 0;
  /// The bytes of a copy.
  llvm::StringRef original = {};
};

struct Contents {
  std::vector<Conversion> conversions;
  /// In the order of their bytes, which follow the header without gaps.
  std::vector<Piece> pieces;
  std::string header;
};

/// Finds every fault of the input without reading its data.
llvm::Expected<Contents> planContents(const StoredTensors &tensors,
                                      const llvm::json::Value &metadata,
                                      const quant::Scheme &scheme,
                                      NameFilter filter);

} // namespace scalemm::cli

#endif // SCALEMM_TOOLS_SCALEMM_QUANTIZE_CONTENTS_H
