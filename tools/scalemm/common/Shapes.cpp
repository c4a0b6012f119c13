#include "tools/scalemm/common/Shapes.h"

#include "compiler/problem/Legality.h"
#include "runtime/support/Try.h"
#include "tools/scalemm/common/Csv.h"
#include "tools/scalemm/common/Input.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

#include <map>

using namespace llvm;

namespace scalemm::cli {

std::vector<Shape> defaultShapes() {
  return {{"large", 4096, 4096, 4096},  {"large", 8192, 8192, 8192},
          {"large", 4096, 7168, 2048},  {"large", 4096, 2112, 7168},
          {"large", 4096, 24576, 1536}, {"large", 2048, 8192, 28672},
          {"mid", 256, 7168, 16384},    {"mid", 512, 4096, 7168},
          {"mid", 1024, 6144, 4096},    {"mid", 1000, 4096, 14336},
          {"decode", 1, 7168, 2048},    {"decode", 1, 8192, 28672},
          {"decode", 16, 2112, 7168},   {"decode", 16, 28672, 4096},
          {"decode", 64, 4096, 7168},   {"decode", 128, 7680, 1536}};
}

static std::vector<size_t> columnsNamed(const CsvRow &header, StringRef name) {
  std::vector<size_t> columns;
  for (auto [column, cell] : enumerate(header.cells))
    if (name.equals_insensitive(cell))
      columns.push_back(column);
  return columns;
}

/// As 4 and 096 do, where a column left empty hides the extra cell.
static bool looksLikeThousands(StringRef first, StringRef second) {
  return first.size() <= 3 && !first.starts_with("0") && second.size() == 3 &&
         second.starts_with("0");
}

static Expected<std::vector<Shape>>
readRows(const CsvRow &header, ArrayRef<CsvRow> rows, bool needsM) {
  std::map<StringRef, size_t> columns;
  for (StringRef name : {"m", "n", "k", "g", "group"}) {
    std::vector<size_t> found = columnsNamed(header, name);
    if (found.size() > 1)
      return makeError("line {0} has two columns named {1}", header.line, name);
    columns[name] = found.empty() ? SIZE_MAX : found[0];
  }
  auto isExtent = [&](size_t column) {
    return is_contained({columns["m"], columns["n"], columns["k"]}, column);
  };
  std::vector<Shape> shapes;
  for (const CsvRow &row : rows) {
    if (row.unclosed)
      return makeError("line {0} opens a quote that never closes", row.line);
    if (row.cells == header.cells)
      continue;
    // An unquoted "4,096" shifts the cells after it, and would be misread.
    ArrayRef<std::string> cells = row.cells;
    while (cells.size() > header.cells.size() && cells.back().empty())
      cells = cells.drop_back();
    if (cells.size() > header.cells.size())
      return makeError("line {0} has {1} cells, but the header has {2}; quote "
                       "any cell that holds a delimiter",
                       row.line, cells.size(), header.cells.size());
    for (size_t i = 0; i + 1 < cells.size(); ++i)
      if (isExtent(i) && isExtent(i + 1) &&
          looksLikeThousands(cells[i], cells[i + 1]))
        return makeError("line {0} has the cells {1} and {2}, which look like "
                         "one number; write sizes in digits alone",
                         row.line, cells[i], cells[i + 1]);
    if (StringRef(cells.front()).equals_insensitive("total"))
      return makeError("line {0} looks like a total, not a shape; remove it, "
                       "or give its group another name",
                       row.line);
    auto cell = [&](StringRef name) -> StringRef {
      size_t column = columns[name];
      return column < cells.size() ? StringRef(cells[column]) : StringRef();
    };
    Shape &shape = shapes.emplace_back();
    shape.group = cell("group").empty() ? ungrouped : cell("group").str();
    for (auto [name, extent] : {std::pair{"m", &shape.m},
                                {"n", &shape.n},
                                {"k", &shape.k},
                                {"g", &shape.g}}) {
      bool optional = extent == &shape.g || (extent == &shape.m && !needsM);
      if (optional && cell(name).empty())
        continue;
      // Data frames write whole numbers as 4096.0. "4.000" may be thousands.
      StringRef digits = cell(name);
      digits.consume_back(".0") || digits.consume_back(".00");
      if (digits.getAsInteger(10, *extent) || *extent < 1 ||
          *extent >= extentLimit)
        return makeError("line {0}: {1} is '{2}', expected a whole number from "
                         "1 to {3}, in digits alone",
                         row.line, name, cell(name), extentLimit - 1);
    }
  }
  if (shapes.empty())
    return makeError("no shape follows the header on line {0}", header.line);
  return shapes;
}

Expected<std::vector<Shape>> parseShapes(StringRef text, bool needsM) {
  if (text.starts_with("PK\3\4") || text.contains('\0'))
    return makeError("it is not text; export it as CSV");
  // The header decides the delimiter, and titles above it are passed over.
  for (char delimiter : StringRef(",;\t| ")) {
    std::vector<CsvRow> rows = splitCsv(text, delimiter);
    for (auto [i, row] : enumerate(rows))
      if (all_of(split(needsM ? "m n k" : "n k", ' '), [&](StringRef name) {
            return !columnsNamed(row, name).empty();
          }))
        return readRows(row, ArrayRef(rows).drop_front(i + 1), needsM);
  }
  return makeError("no line names the columns; start with one such as "
                   "\"{0}\"",
                   needsM ? "group,m,n,k" : "n,k");
}

Expected<std::vector<Shape>> readShapes(const std::string &path, bool needsM) {
  SCALEMM_ASSIGN(std::string text, readText(path));
  return withContext(path, parseShapes(text, needsM));
}

} // namespace scalemm::cli
