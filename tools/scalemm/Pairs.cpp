// The table of pairs, as Markdown that is also readable in a terminal.

#include "compiler/problem/Formats.h"
#include "compiler/problem/Legality.h"
#include "compiler/problem/Targets.h"
#include "tools/scalemm/common/Table.h"
#include "tools/scalemm/common/Terminal.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

#include <fmt/core.h>
#include <map>

using namespace llvm;

namespace scalemm::cli {

using Row = std::vector<std::string>;

static std::string formatTable(ArrayRef<Row> rows) {
  std::string text;
  for (const Row &row : rows)
    text += "| " + join(row, "\t| ") + "\t|\n";
  text = alignColumns(text, std::string(rows[0].size() + 1, 'l'), /*gap=*/1);
  StringRef header = StringRef(text).split('\n').first;
  std::string rule = "\n|";
  for (StringRef cell : split(header.trim('|'), '|'))
    rule += " " + std::string(cell.size() - 2, '-') + " |";
  return text.insert(header.size(), rule);
}

static std::string describeScales(const Operand &operand, const char *rows) {
  if (isWide(operand))
    return "none";
  auto extent = [](const char *name, int64_t block) {
    return block == 0   ? "1"
           : block == 1 ? name
                        : fmt::format("{}/{}", name, block);
  };
  ScaleBlock block = scaleBlock(operand);
  return fmt::format("{} [{}, {}]",
                     isInteger(operand) ? "float" : toString(block.type).str(),
                     extent(rows, block.rows), extent("K", block.k));
}

/// Those of real GPUs.
static auto listedArchs() {
  return make_filter_range(allArchs(),
                           [](Arch arch) { return siliconOf(arch) == arch; });
}

static Row sitesOnEachArch(const Operand &a, const Operand &b) {
  Row cells;
  for (Arch arch : listedArchs()) {
    Placement sites = cantFail(placeScales(a, b, arch));
    cells.push_back(join_items(", ", toString(sites.a), toString(sites.b)));
  }
  return cells;
}

/// One row for the element types that behave alike under these scalings.
static void addRows(std::vector<Row> &rows, Scaling aScaling,
                    ArrayRef<Operand> weights, Scaling bScaling) {
  auto withScaling = [](ArrayRef<Operand> kinds, Scaling scaling) {
    return make_filter_range(kinds, [=](const Operand &operand) {
      return operand.scaling == scaling;
    });
  };
  // For each element of A, the elements of B by outcome. Equal ones then merge.
  std::vector<std::pair<Row, std::string>> groups;
  for (const Operand &a : withScaling(activationKinds(), aScaling)) {
    std::map<Row, std::string> partners;
    for (const Operand &b : withScaling(weights, bScaling))
      partners[sitesOnEachArch(a, b)] += "," + toString(b.element).str();
    for (const auto &[sites, elements] : partners) {
      Row rest = {elements.substr(1) + ":" + toString(bScaling).str(),
                  describeScales(a, "M"),
                  describeScales({weights[0].element, bScaling}, "N")};
      append_range(rest, sites);
      auto group = find_if(groups, [&](auto &g) { return g.first == rest; });
      if (group == groups.end())
        group = groups.emplace(groups.end(), rest, "");
      group->second += "," + toString(a.element).str();
    }
  }
  for (auto &[row, elements] : groups) {
    row.insert(row.begin(),
               elements.substr(1) + (aScaling == Scaling::None
                                         ? ""
                                         : ":" + toString(aScaling).str()));
    rows.push_back(row);
  }
}

Error pairsCommand() {
  std::vector<Row> rows = {{"A", "B", "A's scales", "B's scales"}};
  for (Arch arch : listedArchs())
    rows.front().push_back(toString(arch).str());
  for (ArrayRef<Operand> weights : {operandKinds(), integerKinds()})
    for (Scaling a : allScalings())
      for (Scaling b : allScalings())
        addRows(rows, a, weights, b);
  return print(formatTable(rows) +
               "\nDivisions round up. Under each target stand the sites of A's "
               "and B's scales.\nA float is bf16, f16 or f32.\n");
}

} // namespace scalemm::cli
