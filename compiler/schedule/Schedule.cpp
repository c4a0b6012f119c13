#include "compiler/schedule/Schedule.h"

#include "compiler/problem/Error.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

using llvm::StringRef;

namespace scalemm {
namespace {

struct Field {
  llvm::StringLiteral name;
  std::optional<int> ScheduleRequest::*first;
  /// Set for a field written as FIRSTxSECOND.
  std::optional<int> ScheduleRequest::*second = nullptr;
  bool flag = false;
};

constexpr Field fields[] = {
    {"tile", &ScheduleRequest::rows, &ScheduleRequest::columns},
    {"stages", &ScheduleRequest::stages},
    {"cluster", &ScheduleRequest::clusterRows,
     &ScheduleRequest::clusterColumns},
    {"split", &ScheduleRequest::splitK},
    {"pair", &ScheduleRequest::pair, nullptr, true},
    {"swap", &ScheduleRequest::swap, nullptr, true},
    {"group", &ScheduleRequest::group},
    {"prefetch", &ScheduleRequest::prefetch},
    {"expand", &ScheduleRequest::expand, nullptr, true},
    {"pingpong", &ScheduleRequest::pingpong, nullptr, true},
    {"offload", &ScheduleRequest::offload, nullptr, true},
    {"lead", &ScheduleRequest::lead},
    {"fold", &ScheduleRequest::fold, nullptr, true},
    {"resident", &ScheduleRequest::resident},
    {"lookup", &ScheduleRequest::lookup, nullptr, true}};

bool readNumber(StringRef text, bool flag, std::optional<int> &into) {
  int value;
  if (text.trim().getAsInteger(10, value) || value < 0 || (flag && value > 1))
    return false;
  into = value;
  return true;
}

} // namespace

std::string toString(const Schedule &s) {
  return llvm::formatv("tile={0}x{1},stages={2},cluster={3}x{4},split={5},"
                       "pair={6},swap={7},group={8},prefetch={9},expand={10},"
                       "pingpong={11},offload={12},lead={13},fold={14},"
                       "resident={15},lookup={16}",
                       s.rows, s.columns, s.stages, s.clusterRows,
                       s.clusterColumns, s.splitK, int(s.pair), int(s.swap),
                       s.group, s.prefetch, int(s.expand), int(s.pingpong),
                       int(s.offload), s.lead, int(s.fold), s.resident,
                       int(s.lookup));
}

llvm::Expected<ScheduleRequest> parseScheduleRequest(StringRef text) {
  ScheduleRequest request;
  std::string lower = text.lower();
  for (StringRef item : llvm::split(lower, ',')) {
    if (item.trim().empty())
      continue;
    auto [name, value] = item.split('=');
    const Field *field = llvm::find_if(
        fields, [&](const Field &known) { return known.name == name.trim(); });
    if (field == std::end(fields))
      return makeError(
          "unknown schedule field '{0}'; expected one of {1}", name.trim(),
          llvm::join(llvm::map_range(fields,
                                     [](const Field &known) -> StringRef {
                                       return known.name;
                                     }),
                     ", "));
    if (request.*field->first)
      return makeError("the schedule gives '{0}' twice; keep one", field->name);
    auto [first, second] = value.split('x');
    bool read = field->second
                    ? readNumber(first, false, request.*field->first) &&
                          readNumber(second, false, request.*field->second)
                    : readNumber(value, field->flag, request.*field->first);
    if (!read)
      return makeError("schedule field '{0}' is '{1}', but must be {2}",
                       field->name, value.trim(),
                       field->second ? "ROWSxCOLUMNS"
                       : field->flag ? "0 or 1"
                                     : "a whole number");
  }
  return request;
}

llvm::Expected<Schedule> parseSchedule(StringRef text) {
  llvm::Expected<ScheduleRequest> request = parseScheduleRequest(text);
  if (!request)
    return request.takeError();
  Schedule s;
  s.rows = request->rows.value_or(s.rows);
  s.columns = request->columns.value_or(s.columns);
  s.stages = request->stages.value_or(s.stages);
  s.clusterRows = request->clusterRows.value_or(s.clusterRows);
  s.clusterColumns = request->clusterColumns.value_or(s.clusterColumns);
  s.splitK = request->splitK.value_or(s.splitK);
  s.pair = request->pair.value_or(s.pair);
  s.swap = request->swap.value_or(s.swap);
  s.group = request->group.value_or(s.group);
  s.prefetch = request->prefetch.value_or(s.prefetch);
  s.expand = request->expand.value_or(s.expand);
  s.pingpong = request->pingpong.value_or(s.pingpong);
  s.offload = request->offload.value_or(s.offload);
  s.lead = request->lead.value_or(s.lead);
  s.fold = request->fold.value_or(s.fold);
  s.resident = request->resident.value_or(s.resident);
  s.lookup = request->lookup.value_or(s.lookup);
  return s;
}

} // namespace scalemm
