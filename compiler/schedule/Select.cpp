#include "compiler/schedule/Select.h"

#include "compiler/problem/Error.h"
#include "compiler/problem/Hardware.h"
#include "compiler/schedule/CostModel.h"
#include "compiler/schedule/Registers.h"
#include "compiler/schedule/Rules.h"
#include "compiler/schedule/Workspace.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/raw_ostream.h"

using llvm::Expected;
using llvm::SmallVector;

namespace scalemm {
namespace {

/// More only take longer to set up.
constexpr int usefulStages = 12;
/// Enough to hide the first blocks' latency. More delay the first copies, by up
/// to a microsecond after a kernel that does not let ours start early.
constexpr int usualLead = 2;

struct Candidate {
  double time;
  Schedule schedule;
};

/// Lists the legal schedules that have a request's fields.
class Search {
public:
  Search(const Problem &problem, Target target, Placement placement,
         const ScheduleRequest &request)
      : problem(problem), target(target), placement(placement),
        request(request), can(capabilitiesOf(target.arch)) {}

  Expected<std::vector<Plan>> run() {
    Schedule s;
    std::optional<bool> only =
        request.lookup == 1 ? true : requiredSwap(problem);
    for (int swap : choices(request.swap, only ? Values{*only} : Values{0, 1}))
      for (int rows : choices(request.rows, Values(tileRowsOf(target.arch))))
        for (int columns : choices(request.columns, columnChoices(swap))) {
          s.swap = swap;
          s.rows = rows;
          s.columns = columns;
          addRoutes(s);
        }
    if (found.empty())
      return makeError("no legal schedule has the fields asked for: {0}",
                       firstRefusal);
    if (!llvm::all_of(found, maySpill))
      llvm::erase_if(found, maySpill);
    return std::move(found);
  }

private:
  using Values = SmallVector<int, 24>;

  static Values choices(std::optional<int> requested, Values usual) {
    return requested ? Values{*requested} : std::move(usual);
  }

  Values expandChoices(bool swap) const {
    int64_t m = plannedM(problem);
    bool allowed = workspaceBound(problem, target.arch, placement, m, m) &&
                   (swap || mayExpandB(problem, m));
    return allowed ? Values{0, 1} : Values{0};
  }

  Values columnChoices(bool swap) const {
    Values all;
    int step = columnStepOf(target.arch);
    // With tensor memory, fine steps serve only to occupy more SMs.
    int wideStep = !can.tensorMemory             ? step
                   : placement.a == Site::Native ? 64
                                                 : 32;
    for (int columns = swap ? step : 16; columns <= hardware::mmaColumns;
         columns += columns < 128 ? step : wideStep)
      all.push_back(columns);
    return all;
  }

  void addRoutes(Schedule s) {
    bool folds = mayFold(problem, target.arch, plannedM(problem));
    s.lookup = request.lookup.value_or(0);
    for (int fold : choices(request.fold, folds ? Values{0, 1} : Values{0}))
      for (int expand :
           choices(request.expand,
                   fold || s.lookup ? Values{0} : expandChoices(s.swap))) {
        s.fold = fold;
        s.expand = expand;
        addClusters(s);
      }
  }

  bool decodes(const Schedule &s) const {
    return placement.decodes() && !s.fold;
  }

  /// Decoding is the limit at any M, so it pays to fill every SM.
  Values splitChoices() const {
    if (isWide(problem.a) && !can.tensorMemory)
      return {1, 2, 3, 4, 5, 6, 8};
    return {1, 2, 3, 4, 6, 8};
  }

  void addClusters(Schedule s) {
    Values extents = !can.multicast           ? Values{1}
                     : can.maxClusterSize > 8 ? Values{1, 2, 4}
                                              : Values{1, 2};
    // ptxas serialises the MMAs of such a tile's two parts if K is split.
    bool splits =
        can.warpMmas || !isWide(problem.a) || s.rows < 256 || s.columns <= 16;
    for (int rows : choices(request.clusterRows, extents))
      for (int columns : choices(request.clusterColumns, extents))
        for (int pair :
             choices(request.pair,
                     can.ctaPairs && rows % 2 == 0 ? Values{1, 0} : Values{0}))
          for (int split :
               choices(request.splitK, splits && rows * int64_t{columns} <= 2
                                           ? splitChoices()
                                           : Values{1})) {
            s.clusterRows = rows;
            s.clusterColumns = columns;
            s.pair = pair;
            s.splitK = split;
            addEpilogues(s);
          }
  }

  void addEpilogues(Schedule s) {
    bool free = !can.tensorMemory && s.splitK == 1;
    for (int pingpong :
         choices(request.pingpong,
                 free && problem.fastAccum ? Values{0, 1} : Values{0}))
      for (int offload : choices(
               request.offload, free && !pingpong ? Values{0, 1} : Values{0})) {
        s.pingpong = pingpong;
        s.offload = offload;
        for (int resident : choices(request.resident, residentChoices(s))) {
          s.resident = resident;
          addDepths(s);
        }
      }
  }

  /// A second CTA helps only a narrow tile, whose few warps mostly wait.
  Values residentChoices(const Schedule &s) const {
    bool narrow = s.swap && s.rows <= 128 && s.columns <= 64 &&
                  s.clusterRows * s.clusterColumns == 1 && !s.offload;
    bool waits = isWide(problem.a) || problem.groups || s.lookup;
    return narrow && waits && !can.tensorMemory ? Values{1, 2} : Values{1};
  }

  int mostDecodedStages(const Schedule &s) const {
    int bits = elementBits((s.swap ? problem.b : problem.a).element);
    // Scales are gathered through L1, which gets what shared memory leaves.
    if (!isWide(problem.a) && !s.lookup)
      return bits == 4 ? 6 : 4;
    // With more than 64 KiB of weights in flight, memory delivers less. The
    // math warps hold one stage more.
    int64_t stageBytes = int64_t{std::max(s.rows, 1)} * 128 * bits / 8;
    return std::clamp<int64_t>(65536 / s.resident / stageBytes, 4, 6) + 1;
  }

  void addDepths(Schedule s) {
    s.prefetch = 0;
    // Groups of about 2048 rows keep both operands of a wave in L2.
    s.group = request.group.value_or(std::clamp<int64_t>(
        2048 / std::max<int64_t>(1, int64_t{s.rows} * s.clusterRows), 1, 64));
    int fitting = Plan::maxStages(problem, target.arch, placement, s);
    // Only the first refusal is told, and wording one takes time.
    if (!fitting && !firstRefusal.empty())
      return;
    int deepest = std::clamp(fitting, 2, can.tensorMemory ? 32 : usefulStages);
    if (decodes(s) && !can.tensorMemory)
      deepest = std::min(deepest, mostDecodedStages(s));
    // The last stage may leave too little room for staging the output.
    Values depths = {deepest};
    if (deepest > 2 && deepest == fitting && !s.offload && !decodes(s) &&
        !can.tensorMemory)
      depths.push_back(deepest - 1);
    for (int stages : choices(request.stages, depths))
      for (int prefetch :
           choices(request.prefetch,
                   can.tensorMemory ? Values{0, stages} : Values{0})) {
        s.stages = stages;
        s.prefetch = prefetch;
        s.lead =
            request.lead.value_or(can.tensorMemory || s.fold ? 0 : usualLead);
        add(s);
      }
  }

  void add(const Schedule &schedule) {
    Expected<Plan> plan = Plan::make(problem, target.arch, placement, schedule);
    if (plan)
      found.push_back(*plan);
    else if (firstRefusal.empty())
      firstRefusal = llvm::toString(plan.takeError());
    else
      llvm::consumeError(plan.takeError());
  }

  const Problem &problem;
  Target target;
  Placement placement;
  const ScheduleRequest &request;
  const Capabilities &can;
  std::vector<Plan> found;
  std::string firstRefusal;
};

Expected<std::vector<Plan>> plansWith(const Problem &problem, Target target,
                                      llvm::StringRef requestText) {
  Expected<Placement> placement = checkProblem(problem, target.arch);
  if (!placement)
    return placement.takeError();
  Expected<ScheduleRequest> request = parseScheduleRequest(requestText);
  if (!request)
    return request.takeError();
  // Looking up is quicker than decoding both operands, at any size.
  if (!request->lookup && mayLookUp(problem, target.arch)) {
    ScheduleRequest lookingUp = *request;
    lookingUp.lookup = 1;
    if (auto plans = llvm::expectedToOptional(
            Search(problem, target, *placement, lookingUp).run()))
      return std::move(*plans);
  }
  return Search(problem, target, *placement, *request).run();
}

/// The best come first.
Expected<std::vector<Candidate>> search(const Problem &problem, Target target,
                                        llvm::StringRef request) {
  Expected<std::vector<Plan>> plans = plansWith(problem, target, request);
  if (!plans)
    return plans.takeError();
  std::vector<Candidate> found;
  for (const Plan &plan : *plans)
    found.push_back({estimate(plan, target).time, plan.schedule});
  llvm::sort(found, [](const Candidate &x, const Candidate &y) {
    return std::tie(x.time, x.schedule) < std::tie(y.time, y.schedule);
  });
  return found;
}

void describe(llvm::raw_ostream &out, const Plan &plan, const Estimate &e) {
  using llvm::formatv;
  const Schedule &s = plan.schedule;
  out << formatv("scales     {0} at {1}, {2} at {3}\n",
                 toString(plan.rows.data), toString(plan.rows.site),
                 toString(plan.columns.data), toString(plan.columns.site));
  out << formatv("mma        {0}x{1} over {2} K blocks of {3}\n",
                 s.rows * (s.pair ? 2 : 1), s.columns, plan.kBlocks,
                 plan.blockK);
  out << formatv("resources  {0} threads, {1} bytes of shared memory",
                 plan.threads(), plan.sharedBytes);
  if (s.expand)
    out << formatv(", a workspace of {0} bytes for each row of {1}",
                   expandedRowBytes(plan.problem), toString(plan.columns.data));
  if (s.fold)
    out << formatv(", a workspace of {0} bytes for each row of a and b",
                   FoldLayout(plan.problem).rowBytes);
  if (plan.tensorColumns)
    out << formatv(", {0} tensor-memory columns with {1} {2}accumulators",
                   plan.tensorColumns, plan.accumulatorBuffer().slots,
                   plan.accumulatorOverlap ? "overlapping " : "");
  out << formatv("\nwork       {0} cluster tiles at M = {1}, {2} at a time on "
                 "{3} SMs, {4:p0} of them busy\n",
                 e.tiles, e.m, e.concurrent, e.multiprocessors, e.occupancy);
  out << formatv("estimate   {0:f1} us, from a model and not a measurement; "
                 "rooflines: {1:f1} us of MMA, {2:f1} us of memory\n",
                 e.time, e.tensorFloor, e.memoryFloor);
}

} // namespace

Expected<std::vector<Plan>> legalPlans(const Problem &problem, Target target) {
  return plansWith(problem, target, "");
}

bool repaysWorkspace(const Plan &plan, int64_t m) {
  const Schedule &s = plan.schedule;
  if (!s.expand && !s.fold)
    return true;
  return m >= leastExpandingM &&
         (s.fold || s.swap || mayExpandB(plan.problem, m));
}

Expected<std::vector<Schedule>> rankSchedules(const Problem &problem,
                                              Target target) {
  Expected<std::vector<Candidate>> found = search(problem, target, "");
  if (!found)
    return found.takeError();
  std::vector<Schedule> schedules;
  for (const Candidate &candidate : *found)
    schedules.push_back(candidate.schedule);
  return schedules;
}

Expected<Schedule> selectSchedule(const Problem &problem, Target target,
                                  llvm::StringRef request) {
  Expected<std::vector<Candidate>> found = search(problem, target, request);
  if (!found)
    return found.takeError();
  return found->front().schedule;
}

std::string explainSchedule(const Problem &problem, Target target,
                            const Schedule &schedule) {
  Expected<std::vector<Candidate>> found = search(problem, target, "");
  if (!found)
    return llvm::toString(found.takeError()) + "\n";
  Expected<Plan> plan =
      Plan::make(problem, target.arch,
                 llvm::cantFail(checkProblem(problem, target.arch)), schedule);
  if (!plan)
    return llvm::toString(plan.takeError()) + "\n";

  std::string text;
  llvm::raw_string_ostream out(text);
  Estimate e = estimate(*plan, target);
  out << "schedule   " << toString(schedule) << "\n";
  describe(out, *plan, e);
  size_t better = llvm::count_if(
      *found, [&](const Candidate &other) { return other.time < e.time; });
  out << llvm::formatv("why        its estimate ranks {0} of {1} legal "
                       "schedules. The best others:\n",
                       better + 1, found->size());
  llvm::erase_if(*found, [&](const Candidate &other) {
    return other.schedule == schedule;
  });
  for (const Candidate &other : llvm::ArrayRef(*found).take_front(3))
    out << llvm::formatv("           {0:f1} us  {1}\n", other.time,
                         toString(other.schedule));
  return text;
}

} // namespace scalemm
