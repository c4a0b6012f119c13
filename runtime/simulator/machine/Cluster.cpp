// The seeded scheduler of warps and asynchronous work.

#include "runtime/simulator/machine/Cluster.h"

#include "runtime/simulator/machine/Step.h"
#include "llvm/ADT/STLExtras.h"

using namespace llvm;

namespace scalemm::sim {

/// This many instructions without progress count as a hang.
constexpr uint64_t idleStepLimit = 20'000'000;

std::string describeCta(const Cta &cta) {
  if (cta.id[1] == 0 && cta.id[2] == 0)
    return std::to_string(cta.id[0]);
  return formatv("({0}, {1}, {2})", cta.id[0], cta.id[1], cta.id[2]);
}

std::string Cluster::describe(Site site) const {
  const Statement &statement = grid.program.kernel.statements[site.statement];
  std::string text =
      formatv("PTX line {0} ({1})", statement.line, statement.mnemonic);
  if (site.warp)
    text += formatv(", warp {0} of CTA {1}", site.warp->index,
                    describeCta(*site.warp->cta));
  return text;
}

void Cluster::fail(Site site, const std::string &message) {
  if (!failed())
    fault = describe(site) + ": " + message;
}

uint32_t Cluster::addAgent(AgentKind kind, const Warp &owner) {
  agents.push_back({kind, &owner});
  return agents.size() - 1;
}

void Cluster::defer(std::function<void()> work) {
  inFlight.push_back(std::move(work));
}

void Cluster::enqueue(Queue &queue, std::function<void()> work) {
  ++queue.issued;
  queue.work.push_back(std::move(work));
  defer([&queue] {
    if (queue.work.front())
      queue.work.front()();
    queue.work.pop_front();
    ++queue.completed;
  });
}

void Cluster::completeOne() {
  std::swap(inFlight[grid.random() % inFlight.size()], inFlight.back());
  std::function<void()> work = std::move(inFlight.back());
  inFlight.pop_back();
  work();
  noteProgress();
}

void Cluster::completeBarrierIfFull() {
  if (barrier.arrived && barrier.arrived == liveThreads)
    barrier.complete();
}

/// Joins paths that have met, and returns the one to advance. Taking the
/// earliest statement lets the sides of a branch meet again.
static Path *choosePath(Warp &warp) {
  std::vector<Path> &paths = warp.paths;
  for (size_t i = 0; i < paths.size(); ++i) {
    if (!paths[i].wait.over())
      continue;
    // A counter can fall again, but a wait that was over stays so.
    paths[i].wait.counter = nullptr;
    for (size_t j = 0; j < i; ++j) {
      if (paths[j].next != paths[i].next || paths[j].wait.counter)
        continue;
      paths[j].lanes |= paths[i].lanes;
      paths[j].missing = 0;
      paths.erase(paths.begin() + i--);
      break;
    }
  }
  Path *chosen = nullptr;
  for (Path &path : paths)
    if (!path.wait.counter && !(path.missing & warp.live) &&
        (!chosen || path.next < chosen->next))
      chosen = &path;
  return chosen;
}

/// Whether all lanes that must execute the instruction together are here.
bool Cluster::gather(Site site, Path &path, LaneMask active) {
  const Instruction &instruction = grid.program.instructions[site.statement];
  const Warp &warp = *site.warp;
  LaneMask needed = instruction.aligned ? allLanes : 0;
  if (instruction.members) {
    for (unsigned lane : SetBits{active}) {
      LaneMask members = warp.registers[*instruction.members][lane];
      if (!(members >> lane & 1))
        fail(site, formatv("lane {0} is not in its member mask {1:x}", lane,
                           members));
      needed |= members;
    }
  }
  needed &= warp.live;
  path.missing = needed & ~path.lanes;
  if (!path.missing && (needed & ~active))
    fail(site, formatv("lanes {0:x} skip an instruction that they must execute "
                       "together with the others",
                       needed & ~active));
  return !path.missing && !failed();
}

void Cluster::execute(Warp &warp, Path &path) {
  const Program &program = grid.program;
  Site site = {&warp, path.next};
  const Statement &statement = program.kernel.statements[path.next];
  const Instruction &instruction = program.instructions[path.next];
  LaneMask active = path.lanes;
  if (statement.guard)
    for (unsigned lane : SetBits{path.lanes})
      if ((warp.registers[*statement.guard][lane] & 1) ==
          statement.guardNegated)
        active &= ~(1u << lane);
  if (!active) {
    ++path.next;
    return;
  }
  if ((instruction.aligned || instruction.members) &&
      !gather(site, path, active))
    return;
  if (program.usesWgmma)
    if (std::optional<Reg> reg = warp.wgmma.access(instruction))
      return fail(site, formatv("{0} belongs to a wgmma in flight: no "
                                "wgmma.wait_group has covered it",
                                program.kernel.registers[*reg].name));

  Step step(*this, warp, path, active);
  ++path.next;
  instruction.action(step);
  if (step.exits) {
    path.lanes &= ~active;
    erase_if(warp.paths, [](const Path &other) { return !other.lanes; });
    exitLanes(site, warp, active);
  } else if (step.jumps == path.lanes) {
    path.next = step.target;
  } else if (step.jumps) {
    path.lanes &= ~step.jumps;
    warp.paths.push_back({step.jumps, step.target, 0, path.failedTest});
  }
}

void Cluster::exitLanes(Site site, Warp &warp, LaneMask lanes) {
  noteProgress();
  // Barriers that wait for all threads stop counting those that exit.
  warp.live &= ~lanes;
  liveThreads -= popcount(lanes);
  for (unsigned lane : SetBits{lanes})
    barrier.arrived -= warp.clusterArrival[lane] > barrier.generation;
  warp.releaseTo(barrier.arriving, lanes);
  completeBarrierIfFull();
  if (warp.live)
    return;
  Cta &cta = *warp.cta;
  --cta.liveWarps;
  warp.registers = std::vector<LaneValues>();
  for (ThreadBarrier &named : cta.namedBarriers)
    if (named.arrived && !named.expected &&
        named.arrived == cta.liveWarps * warpSize)
      named.complete();
  if (cta.exited())
    checkExit(site, cta);
}

void Cluster::checkExit(Site site, Cta &cta) {
  for (const auto &[column, allocation] : cta.tensorMemory.allocations)
    fail(site, formatv("the CTA exits without freeing the {0} columns of "
                       "tensor memory from {1}",
                       allocation.columns, describe(allocation.site)));
  Clock known;
  for (const Warp &warp : cta.warps)
    known.join(warp.clock);
  // CUTLASS exits with its last stores in flight.
  auto isExcused = [&](uint32_t agent) {
    return !grid.options.strict && agents[agent].kind == AgentKind::BulkRead;
  };
  for (const auto &[agent, visit] : cta.visits)
    if (!known.covers({agent, visit.time}) && !isExcused(agent))
      fail(site, formatv("the CTA exits while an access to its shared memory "
                         "may be outstanding: nothing waited for {0}",
                         describe(visit.site)));
}

bool Cluster::runWarp(Warp &warp, unsigned steps) {
  unsigned done = 0;
  for (; done < steps && !failed(); ++done) {
    Path *path = choosePath(warp);
    if (!path)
      break;
    execute(warp, *path);
  }
  idleSteps += done;
  return done > 0;
}

void Cluster::reportStall(StringRef headline) {
  constexpr unsigned mostLines = 48;
  fault = headline.str();
  unsigned lines = 0;
  for (const Cta &cta : ctas) {
    for (const Warp &warp : cta.warps) {
      for (const Path &path : warp.paths) {
        if (++lines > mostLines)
          continue;
        bool waits = !path.wait.over();
        fault +=
            "\n  " + describe({&warp, waits ? path.wait.statement : path.next});
        if (path.lanes != allLanes)
          fault += formatv(", lanes {0:x}", path.lanes);
        if (waits)
          fault += ": waits for " + path.wait.describe();
        else if (LaneMask missing = path.missing & warp.live)
          fault += formatv(": waits for lanes {0:x} of its warp", missing);
        else
          fault += ": runs";
      }
    }
  }
  if (lines > mostLines)
    fault += formatv("\n  and {0} more", lines - mostLines);
}

Error Cluster::run() {
  std::vector<Warp *> warps;
  for (Cta &cta : ctas)
    for (Warp &warp : cta.warps)
      warps.push_back(&warp);

  while (!failed() && (liveThreads || !inFlight.empty())) {
    // Turns of very different lengths let some warps get far ahead.
    std::swap(warps[grid.random() % warps.size()], warps.front());
    bool ran = false;
    for (Warp *warp : warps)
      ran |= runWarp(*warp, 4u << grid.random() % 8);

    if (idleSteps > idleStepLimit && !failed()) {
      reportStall(
          "hang: warps keep running, but none changes memory, arrives or "
          "exits");
    } else if (inFlight.empty()) {
      if (!ran)
        reportStall("deadlock: no warp can go on");
    } else if (!ran || grid.random() % 4 == 0) {
      for (uint64_t count = 1 + grid.random() % (1 + inFlight.size() / 4);
           count && !failed(); --count)
        completeOne();
    }
  }
  return failed() ? createStringError(fault) : Error::success();
}

} // namespace scalemm::sim
