#include "runtime/simulator/machine/Step.h"

#include "llvm/Support/MathExtras.h"

using namespace llvm;

namespace scalemm::sim {

constexpr uint64_t windowBytes = uint64_t(1) << 32;

uint64_t windowStart(Space space) {
  switch (space) {
  case Space::Shared:
  case Space::SharedCluster:
    return 1 * windowBytes;
  case Space::Local:
    return 2 * windowBytes;
  case Space::Parameter:
    return 3 * windowBytes;
  default:
    return 0;
  }
}

/// Turns a generic address into one of the space whose window holds it.
static Space resolve(Space space, uint64_t &address) {
  if (space != Space::Generic)
    return space;
  for (Space window : {Space::SharedCluster, Space::Local, Space::Parameter}) {
    if (address - windowStart(window) < windowBytes) {
      address -= windowStart(window);
      return window;
    }
  }
  return Space::Global;
}

std::optional<uint32_t> Step::uniform(Reg reg) {
  uint32_t value = (*this)[reg][firstLane()];
  for (unsigned lane : lanes()) {
    if (uint32_t other = (*this)[reg][lane]; other != value) {
      fail("the lanes must agree on an operand, but pass {0:x} and {1:x}",
           value, other);
      return std::nullopt;
    }
  }
  return value;
}

void Step::sleep(const uint64_t &counter, uint64_t target,
                 std::function<std::string()> describe) {
  path.wait = {&counter, target, site.statement, std::move(describe)};
}

bool Step::await(const uint64_t &counter, uint64_t target,
                 std::function<std::string()> describe) {
  if (counter >= target)
    return true;
  sleep(counter, target, std::move(describe));
  path.next = site.statement;
  return false;
}

bool Step::await(Queue &queue, uint64_t count) {
  if (!await(queue.completed, count, [] { return "its asynchronous work"; }))
    return false;
  warp.clock.learn({queue.agent, uint32_t(count)});
  return true;
}

Queue &Step::queue(AgentKind kind, unsigned lane) {
  auto [found, isNew] = warp.queues.try_emplace({kind, lane});
  if (isNew)
    found->second.agent = cluster.addAgent(kind, warp);
  return found->second;
}

Cta *Step::peer() {
  if (cluster.ctas.size() % 2 == 0)
    return &cluster.ctas[cta.rank ^ 1];
  fail("cta_group::2 needs a cluster of an even size, not {0}",
       cluster.ctas.size());
  return nullptr;
}

bool Step::checkAlignment(uint64_t address, unsigned alignment) {
  return address % alignment == 0 ||
         fail("misaligned: address {0:x} is not a multiple of {1}", address,
              alignment);
}

uint8_t *Step::global(uint64_t address, uint64_t bytes, unsigned alignment) {
  if (!checkAlignment(address, alignment))
    return nullptr;
  uint8_t *data = cluster.grid.memory.find(address, bytes);
  if (!data)
    fail("{0}", cluster.grid.memory.describeMiss(address, bytes));
  return data;
}

SharedRange Step::shared(Space space, uint64_t address, uint32_t bytes,
                         unsigned alignment) {
  space = resolve(space, address);
  uint32_t rank = uint32_t(address) >> rankShift;
  uint32_t offset = address & maskTrailingOnes<uint32_t>(rankShift);
  if (space != Space::Shared && space != Space::SharedCluster)
    fail("the generic address {0:x} is not in shared memory", address);
  else if (rank >= cluster.ctas.size())
    fail("out of bounds: shared address {0:x} names rank {1} in a cluster of "
         "{2}",
         uint32_t(address), rank, cluster.ctas.size());
  else if (space == Space::Shared && rank != cta.rank)
    fail("the shared::cta address {0:x} belongs to rank {1}, not to this CTA's "
         "rank {2}",
         uint32_t(address), rank, cta.rank);
  else if (offset < firstSharedByte ||
           uint64_t(offset) + bytes > cta.shared.size())
    fail("out of bounds: {0} bytes at shared address {1:x}, but the CTA has "
         "{2:x} up to {3:x}",
         bytes, offset, firstSharedByte, cta.shared.size());
  else if (cluster.ctas[rank].exited())
    fail("accesses the shared memory of CTA {0}, which has exited",
         describeCta(cluster.ctas[rank]));
  else if (checkAlignment(offset, alignment))
    return {&cluster.ctas[rank], offset, bytes};
  return {};
}

uint8_t *Step::access(Space space, uint64_t address, unsigned bytes,
                      Effect effect, unsigned lane) {
  bool writes = effect == Effect::Write || effect == Effect::AtomicWrite;
  space = resolve(space, address);
  if (space == Space::Global)
    return global(address, bytes, bytes);
  if (space == Space::Shared || space == Space::SharedCluster) {
    SharedRange range = shared(space, address, bytes, bytes);
    return range && track(range, effect) ? range.data() : nullptr;
  }
  bool local = space == Space::Local;
  uint64_t size =
      local ? warp.local.size() / warpSize : cluster.grid.parameters.size();
  if (address > size || bytes > size - address)
    fail("out of bounds: {0} bytes at offset {1} of {2} bytes of {3}", bytes,
         address, size, local ? "local memory" : "parameters");
  else if (writes && !local)
    fail("kernel parameters are read-only");
  else if (checkAlignment(address, bytes))
    return address +
           (local ? &warp.local[lane * size] : cluster.grid.parameters.data());
  return nullptr;
}

void Step::visit(Cta &host, Stamp stamp) {
  Cta::Visit &latest = host.visits[stamp.agent];
  if (latest.time <= stamp.time)
    latest = {stamp.time, site};
}

std::string Step::describe(const Access &access) const {
  // Any warp may have issued a copy that signals a barrier.
  const Agent &agent = cluster.agents[access.stamp.agent];
  const Warp *owner = agent.kind == AgentKind::Mbarrier ? nullptr : agent.owner;
  return formatv("the {0} at {1}", access.writes() ? "write" : "read",
                 cluster.describe({owner, access.statement}));
}

bool Step::reportRace(const std::string &place, const Access &earlier) {
  bool ordinary = cluster.agents[earlier.stamp.agent].kind == AgentKind::Warp;
  return fail("race on {0}: {1} {2}", place, describe(earlier),
              ordinary ? "is not ordered before this by any barrier"
                       : "may still be in flight");
}

bool Step::track(SharedRange range, Effect effect) {
  if (has_single_bit(active))
    return track(range, effect, warp.now(), false);
  warp.unsharedLanes |= active;
  return track(range, effect, warp.unshared.latest(warp.lanesAgent), false);
}

bool Step::track(SharedRange range, Effect effect, Stamp stamp,
                 bool asyncProxy) {
  if (range.cta != &cta || cluster.agents[stamp.agent].kind != AgentKind::Warp)
    visit(*range.cta, stamp);
  Access next = {stamp, site.statement, effect, asyncProxy};
  auto isSafe = [&](const Access &earlier) {
    if (earlier.effect == Effect::Mbarrier && effect != Effect::Mbarrier)
      return false;
    // Triton has every warp store the same value.
    if (!strict() && cluster.agents[stamp.agent].kind == AgentKind::Warp &&
        earlier.statement == site.statement)
      return true;
    if (!asyncProxy && earlier.stamp.agent == warp.lanesAgent)
      return true;
    if (asyncProxy && !next.writes() && !earlier.asyncProxy)
      return warp.clock.coversFenced(earlier.stamp);
    return warp.clock.covers(earlier.stamp);
  };
  for (uint32_t at = range.offset, end = at + range.bytes; at < end;) {
    uint32_t length = std::min(end - at, cellBytes - at % cellBytes);
    next.mask = maskTrailingOnes<uint32_t>(length) << at % cellBytes;
    History &history = range.cta->history[at / cellBytes];
    if (const Access *earlier = history.findConflict(next, isSafe)) {
      std::string place = formatv("shared address {0:x} of CTA {1}", at,
                                  describeCta(*range.cta));
      if (earlier->effect == Effect::Mbarrier)
        return fail("{0} holds an mbarrier since {1}", place,
                    describe(*earlier));
      if (!warp.clock.covers(earlier->stamp))
        return reportRace(place, *earlier);
      return fail("missing fence.proxy.async between {0} and this read of {1}",
                  describe(*earlier), place);
    }
    history.record(next);
    at += length;
  }
  return true;
}

bool Step::track(TensorRange range, Effect effect, Stamp stamp) {
  TensorMemory &memory = range.cta->tensorMemory;
  if (range.lane + range.lanes > TensorMemory::lanes)
    return fail("out of bounds: {0} lanes from lane {1} of tensor memory",
                range.lanes, range.lane);
  unsigned endColumn = range.column + range.columns;
  for (unsigned column = range.column; column < endColumn; ++column)
    if (column >= TensorMemory::columns || !memory.allocated[column])
      return fail("column {0} of the tensor memory of CTA {1} is not allocated",
                  column, describeCta(*range.cta));

  // Deallocation goes by the warp's own time, and needs no fence.
  AgentKind kind = cluster.agents[stamp.agent].kind;
  bool needsFences = strict() && kind != AgentKind::Warp;
  const char *missingFence = nullptr;
  auto isSafe = [&](const Access &earlier) {
    if (kind == AgentKind::TensorCore && earlier.stamp.agent == stamp.agent)
      return true;
    if (!warp.clock.covers(earlier.stamp))
      return false;
    const Agent &agent = cluster.agents[earlier.stamp.agent];
    // tcgen05.commit includes the first fence.
    bool committed = agent.kind == AgentKind::TensorCore;
    if (!needsFences || agent.kind == AgentKind::Warp ||
        (agent.owner == &warp && !committed))
      return true;
    if (!committed && !warp.clock.coversFenced(earlier.stamp))
      missingFence = "before";
    else if (!warp.tensorClock.covers(earlier.stamp))
      missingFence = "after";
    return !missingFence;
  };

  Access next = {stamp, site.statement, effect, true, 0xFFFF};
  for (unsigned lane = range.lane; lane < range.lane + range.lanes;
       lane += TensorMemory::cellLanes) {
    History *row =
        &memory.history[lane / TensorMemory::cellLanes * TensorMemory::columns];
    for (unsigned column = range.column; column < endColumn; ++column) {
      if (const Access *earlier = row[column].findConflict(next, isSafe)) {
        std::string place =
            formatv("lane {0}, column {1} of the tensor memory of CTA {2}",
                    lane, column, describeCta(*range.cta));
        if (!missingFence)
          return reportRace(place, *earlier);
        return fail("missing tcgen05.fence::{0}_thread_sync between {1} and "
                    "this access to {2}",
                    missingFence, describe(*earlier), place);
      }
      row[column].record(next);
    }
  }
  return true;
}

} // namespace scalemm::sim
