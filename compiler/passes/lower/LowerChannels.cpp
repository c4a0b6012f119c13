// Expects channels with offsets. Leaves a full and a free mbarrier per slot.
// Arrival counts come from the ops that signal, byte counts from the transfers
// into a slot, and phases from each role's own way round the ring.

#include "compiler/emit/Cluster.h"
#include "compiler/emit/Instructions.h"
#include "compiler/passes/lower/Lowering.h"
#include "compiler/problem/Hardware.h"

using namespace mlir;
using namespace scalemm::tile;

namespace scalemm {
namespace {

using hardware::warpThreads;

/// A commit or a release.
struct Give {
  Operation *op;
  Signal signal;
  Ctas to;
  bool full;
  bool previous;

  RoleOp role() const { return op->getParentOfType<RoleOp>(); }
  /// It changes when a channel that passed it on is lowered.
  Value slot() const { return op->getOperand(1); }
};

/// A role's next slot, and the parity of the phase that it waits for there.
struct Cursor {
  ptx::Variable slot, parity;
  /// Whether a peek has seen that phase end, if the role peeks.
  std::optional<ptx::Variable> ready = std::nullopt;
};

class ChannelLowering {
public:
  explicit ChannelLowering(ChannelOp channel)
      : channel(channel), slots(channel.getSlots()) {
    channel->getParentOp()->walk([&](Operation *op) {
      if (!llvm::is_contained(op->getOperands(), channel.getResult()))
        return;
      if (auto commit = dyn_cast<CommitOp>(op))
        gives.push_back({op, commit.getSignal(), commit.getTo(), true,
                         commit.getPrevious()});
      else if (auto release = dyn_cast<ReleaseOp>(op))
        gives.push_back({op, release.getSignal(), release.getTo(), false,
                         release.getPrevious()});
      else if (isa<AcquireOp, WaitOp, PeekOp, SkipOp>(op))
        takes.push_back(op);
    });
    // Hopper's math warps release multicast stages in their inner loop, where
    // the fence costs several percent. See "Ordering" in docs/internals.
    clusterScope =
        (channel.getRemote() ||
         targetOf(cast<KernelOp>(channel->getParentOp())).tensorMemory) &&
        llvm::any_of(gives, [&](const Give &give) { return crosses(give); });
  }

  /// Runs in one thread. The hardware initialises a barrier at a time, so a
  /// lane for each would only add a loop.
  void initialise(KernelBuilder &b, bool full) {
    int arrivals = 0;
    // A role that gives slots back in several places gives each back once.
    DenseSet<std::pair<Operation *, Signal>> counted;
    for (const Give &give : gives)
      if (give.full == full &&
          counted.insert({give.role(), give.signal}).second)
        arrivals += arrivalsFrom(give);
    for (int slot = 0; arrivals && slot < slots; ++slot)
      ptx::initBarrier(b, barrier(b, b.i32(slot), full), arrivals);
  }

  void lower() {
    bool drain =
        !channel.getRemote() && llvm::any_of(gives, [&](const Give &give) {
          return !give.full && (give.signal == Signal::Mma || crosses(give));
        });
    // Nothing comes after the last slot, to release it as the previous one.
    int released = slots - llvm::all_of(gives, [](const Give &give) {
                     return give.full || give.previous;
                   });
    for (const Give &give : gives) {
      KernelBuilder b(give.op);
      // A barrier learns how many bytes to expect before they set out.
      if (give.signal == Signal::Copies || give.signal == Signal::Sends)
        b.setInsertionPointAfterValue(give.slot());
      signal(b, give);
      give.op->erase();
    }
    DenseMap<Operation *, Cursor> cursors[2];
    for (Operation *op : takes) {
      bool full = !isa<AcquireOp>(op);
      RoleOp role = op->getParentOfType<RoleOp>();
      KernelBuilder b(op);
      if (!cursors[full].contains(role))
        cursors[full].try_emplace(role, start(role, full));
      Cursor cursor = cursors[full].at(role);
      if (isa<PeekOp>(op))
        peek(b, cursor);
      else if (auto skip = dyn_cast<SkipOp>(op))
        advance(b, cursor, b(skip.getCount()));
      else
        op->getResult(0).replaceAllUsesWith(take(b, cursor, full));
      op->erase();
      // A CTA must not exit while releases are still on their way to it.
      if (drain && !full) {
        drain = false;
        b.setInsertionPointToEnd(role.getBody());
        Int begin = b.i32(0);
        b.rolledLoop(begin, b.i32(released),
                     [&](Int) { take(b, cursor, false); });
      }
    }
  }

private:
  bool crosses(const Give &give) const {
    KernelBuilder b(give.op);
    return Cluster(b).reachesOthers(give.to);
  }

  Int barrier(KernelBuilder &b, Int slot, bool full) {
    Int first = b.address(channel);
    return first + (slot + (full ? 0 : slots)) * hardware::barrierBytes;
  }

  /// How many arrivals one phase of a barrier gets from this op in all CTAs.
  int arrivalsFrom(const Give &give) const {
    KernelBuilder b(give.op);
    Cluster cluster(b);
    RoleOp role = give.role();
    int each = role.getWarps() / role.getTeams();
    if (give.signal == Signal::Gathers)
      each *= warpThreads;
    if (give.to == Ctas::SplitLeader)
      return each * (cluster.splits - 1);
    if (give.to == Ctas::PairLeader && give.signal != Signal::Copies)
      return each * 2;
    if (give.to == Ctas::Sharers)
      return each * cluster.plane() /
             (role.getOnly() == Ctas::PairLeader ? 2 : 1);
    return each;
  }

  Cursor start(RoleOp role, bool full) {
    KernelBuilder b(role);
    b.setInsertionPointToStart(role.getBody());
    Cursor cursor = {{b, b.getI32Type()}, {b, b.getI32Type()}};
    cursor.slot.set(b, b.i32(0));
    // A new barrier counts its previous phase as ended: all slots start free.
    cursor.parity.set(b, b.i32(full ? 0 : 1));
    if (full && !clusterScope &&
        llvm::any_of(findAll<PeekOp>(role),
                     [&](PeekOp peek) { return peek.getChannel() == channel; }))
      cursor.ready.emplace(b, b.getI1Type()).set(b, b.boolean(false));
    return cursor;
  }

  Int slotOf(KernelBuilder &b, const Cursor &cursor) const {
    return slots == 1 ? b.i32(0) : b(cursor.slot.get(b));
  }

  void advance(KernelBuilder &b, const Cursor &cursor, Int count) const {
    bool one = count.asConstant() == 1;
    Int next = slotOf(b, cursor) + count % slots;
    Int parity = b(cursor.parity.get(b)) ^ count / slots % 2;
    Int wraps = one ? next.equals(slots) : b.i32(slots - 1) < next;
    cursor.slot.set(b, b.select(wraps, one ? b.i32(0) : next - slots, next));
    cursor.parity.set(b, b.select(wraps, parity ^ 1, parity));
  }

  void peek(KernelBuilder &b, const Cursor &cursor) {
    Int full = barrier(b, slotOf(b, cursor), true);
    if (cursor.ready)
      cursor.ready->set(b, ptx::testBarrier(b, full, b(cursor.parity.get(b))));
  }

  Int take(KernelBuilder &b, const Cursor &cursor, bool full) {
    Int slot = slotOf(b, cursor);
    Int parity = b(cursor.parity.get(b));
    Int needed = cursor.ready ? b(cursor.ready->get(b)) ^ 1 : b.boolean(true);
    b.when(needed, [&] {
      ptx::waitBarrier(b, barrier(b, slot, full), parity, clusterScope);
    });
    if (cursor.ready)
      cursor.ready->set(b, b.boolean(false));
    advance(b, cursor, b.i32(1));
    return slot;
  }

  /// Points the transfers into a slot at its barrier, and sums their bytes.
  int connectTransfers(const Give &give) {
    KernelBuilder b(give.op);
    b.setInsertionPointAfterValue(give.slot());
    Cluster cluster(b);
    Int target = barrier(b, b(give.slot()), true);
    if (cluster.reachesOthers(give.to))
      target = ptx::mapToCta(b, target, cluster.group(give.to).first);
    int bytes = 0;
    for (Operation *user : llvm::to_vector(give.slot().getUsers())) {
      if (auto copy = dyn_cast<CopyOp>(user)) {
        auto type =
            declarationOf<TensorMapOp>(copy.getMap()).getBuffer().getType();
        // Padding in shared memory is not counted.
        bytes += type.getRows() * type.getColumns() * type.getBits() / 8;
        copy.getBarrierMutable().assign(target);
      } else if (auto send = dyn_cast<SendOp>(user)) {
        bytes += send.getFragment().getType().getRegisters() * 4 * warpThreads;
        send.getBarrierMutable().assign(target);
      }
    }
    return bytes;
  }

  void signal(KernelBuilder &b, const Give &give) {
    Cluster cluster(b);
    Int slot = b(give.slot());
    if (give.previous)
      slot = b.select(slot.equals(0), b.i32(slots), slot) - 1;
    Int local = barrier(b, slot, give.full);
    bool remote = cluster.reachesOthers(give.to);
    switch (give.signal) {
    case Signal::Gathers:
      return ptx::arriveAfterWordCopies(b, local);
    case Signal::Mma:
      return ptx::arriveAfterMma(
          b, local, remote ? Value(cluster.group(give.to).mask(b)) : Value(),
          cluster.pair);
    case Signal::Copies: {
      // A pair's leader expects both CTAs' bytes, which saves a remote arrival.
      int bytes = connectTransfers(give) * (remote ? 2 : 1);
      return b.when(remote ? cluster.is(give.to) : b.boolean(true),
                    [&] { ptx::arriveExpecting(b, local, bytes, false); });
    }
    case Signal::Sends: {
      int bytes = connectTransfers(give);
      Int leader = ptx::mapToCta(b, local, cluster.group(give.to).first);
      return b.when(ptx::elect(b),
                    [&] { ptx::arriveExpecting(b, leader, bytes, true); });
    }
    case Signal::Writes:
      ptx::fenceAsyncProxy(b);
      break;
    case Signal::Warp:
    case Signal::Fetches:
      break;
    }
    ptx::syncWarp(b);
    if (!remote)
      return b.when(ptx::elect(b), [&] { ptx::arrive(b, local, false); });
    CtaGroup group = cluster.group(give.to);
    Int lane = ptx::lane(b);
    b.when(lane < group.count, [&] {
      Int rank = group.first + lane * group.stride;
      // Tensor memory has fences of its own.
      if (clusterScope && give.signal != Signal::Fetches)
        ptx::releaseShared(b);
      ptx::arrive(b, ptx::mapToCta(b, local, rank), true, clusterScope);
    });
  }

  ChannelOp channel;
  int slots;
  bool clusterScope;
  SmallVector<Give> gives;
  SmallVector<Operation *> takes;
};

} // namespace

void lowerChannels(KernelOp kernel) {
  SmallVector<ChannelLowering, 0> channels;
  for (ChannelOp channel : kernel.getOps<ChannelOp>())
    channels.emplace_back(channel);
  if (channels.empty())
    return;

  KernelBuilder b(*kernel.getOps<RoleOp>().begin());
  Int warp = ptx::warpInCta(b);
  for (bool full : {true, false})
    b.when(warp.equals(full ? 0 : 2), [&] {
      b.when(ptx::elect(b), [&] {
        for (ChannelLowering &channel : channels)
          channel.initialise(b, full);
        ptx::fenceBarrierInit(b);
      });
    });
  ptx::syncCta(b);
  if (Cluster cluster(b); cluster.size() > 1) {
    ptx::arriveAtCluster(b);
    // Where only partial sums cross between CTAs, the loads need not wait.
    if (auto sends = findAll<SendOp>(kernel);
        cluster.plane() == 1 && !sends.empty())
      b.setInsertionPointToStart(
          sends.front()->getParentOfType<RoleOp>().getBody());
    ptx::awaitCluster(b);
  }

  for (ChannelLowering &channel : channels)
    channel.lower();
}

} // namespace scalemm
