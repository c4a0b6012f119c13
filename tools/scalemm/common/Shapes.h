#ifndef SCALEMM_TOOLS_SCALEMM_COMMON_SHAPES_H
#define SCALEMM_TOOLS_SCALEMM_COMMON_SHAPES_H

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <string>
#include <vector>

namespace scalemm::cli {

struct Shape {
  std::string group;
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  /// The number of groups in a grouped product, or 0 if none is given.
  int64_t g = 0;

  bool operator==(const Shape &) const = default;
};

/// The group of a shape that names none.
constexpr const char *ungrouped = "custom";

/// Layers of well-known models, in the groups large, mid and decode.
std::vector<Shape> defaultShapes();

/// Reads a table with the columns m, n, k and perhaps group and g, as
/// spreadsheets and people save it, after `toUtf8`. Unless `needsM`, m may be
/// left out, and is then 0.
llvm::Expected<std::vector<Shape>> parseShapes(llvm::StringRef text,
                                               bool needsM = true);

/// The same, from a file or from standard input for "-".
llvm::Expected<std::vector<Shape>> readShapes(const std::string &path,
                                              bool needsM = true);

} // namespace scalemm::cli

#endif // SCALEMM_TOOLS_SCALEMM_COMMON_SHAPES_H
