// Asynchronous copies and stores that need no tensor map, their groups, and
// cluster launch control.

#include "runtime/simulator/instructions/Decoder.h"
#include "runtime/simulator/machine/Mbarrier.h"

#include <cstring>

using namespace llvm;

namespace scalemm::sim {

static Action decodeAsyncCopy(Decoder &decoder) {
  decoder.need({"ca", "cg"});
  decoder.need({"shared", "shared::cta"});
  decoder.need({"global"});
  decoder.takeAny({"L2::64B", "L2::128B", "L2::256B"});
  bool hinted = StringRef(decoder.statement.mnemonic).contains("cache_hint");
  Address to = decoder.address();
  Address from = decoder.address();
  uint64_t size = decoder.immediate();
  if (size != 4 && size != 8 && size != 16)
    decoder.fail("the size must be 4, 8 or 16");
  // Either the bytes to read, or a predicate that says to read none.
  std::optional<Reg> limit;
  if (decoder.statement.operands.size() > 3u + hinted)
    limit = decoder.value();
  decoder.cacheHint();

  return [=](Step &step) {
    const Kernel &kernel = step.cluster.grid.program.kernel;
    for (unsigned lane : step.lanes()) {
      uint32_t read = limit ? step[*limit][lane] : size;
      if (limit && kernel.registers[*limit].bits == 1)
        read = read & 1 ? 0 : size;
      if (read > size)
        step.fail("reads {0} bytes for a copy of {1}", read, size);
      Queue &queue = step.queue(AgentKind::AsyncCopy, lane);
      SharedRange target =
          step.shared(Space::Shared, step.at(to, lane), size, size);
      const uint8_t *source =
          read ? step.global(step.at(from, lane), read, size) : nullptr;
      if (step.cluster.failed() ||
          !step.track(target, Effect::Write, queue.next(), false))
        return;
      step.cluster.enqueue(queue, [=] {
        std::fill_n(std::copy_n(source, read, target.data()), size - read, 0);
      });
    }
  };
}

static Action decodeAsyncArrive(Decoder &decoder) {
  bool increments = !decoder.take("noinc");
  decoder.need({"b64"});
  Space space = decoder.space();
  Address address = decoder.address();
  return [=](Step &step) {
    for (unsigned lane : step.lanes()) {
      Mbarrier *barrier = findMbarrier(step, space, step.at(address, lane));
      if (!barrier)
        return;
      barrier->pendingArrivals += increments;
      arriveAfter(step, step.queue(AgentKind::AsyncCopy, lane), barrier);
    }
  };
}

static void commitGroup(Step &step, AgentKind kind) {
  for (unsigned lane : step.lanes()) {
    Queue &queue = step.queue(kind, lane);
    queue.groups.push_back(queue.issued);
  }
}

template <AgentKind Kind>
static Action decodeCommitGroup(Decoder &) {
  return [](Step &step) { commitGroup(step, Kind); };
}

static Action decodeAsyncWait(Decoder &decoder) {
  bool all = decoder.opcode == "cp.async.wait_all";
  uint64_t pending = all ? 0 : decoder.immediate();
  return [=](Step &step) {
    for (unsigned lane : step.lanes()) {
      Queue &queue = step.queue(AgentKind::AsyncCopy, lane);
      if (!step.await(queue, all ? queue.issued : queue.before(pending)))
        return;
    }
    if (all)
      commitGroup(step, AgentKind::AsyncCopy);
  };
}

static Action decodeBulkWait(Decoder &decoder) {
  bool readsOnly = decoder.take("read");
  uint64_t pending = decoder.immediate();
  return [=](Step &step) {
    for (unsigned lane : step.lanes()) {
      Queue &reads = step.queue(AgentKind::BulkRead, lane);
      uint64_t count = reads.before(pending);
      if (count && !step.await(reads, count))
        return;
      if (count && !readsOnly &&
          !step.await(step.queue(AgentKind::BulkWrite, lane), count))
        return;
    }
  };
}

static bool checkSameCta(Step &step, SharedRange data,
                         const Mbarrier &barrier) {
  return barrier.cta == data.cta ||
         step.fail("the data and its mbarrier are in different CTAs");
}

/// Sends `data` to shared memory, counting it on a barrier of the same CTA.
static bool send(Step &step, uint64_t address, uint64_t barrierAddress,
                 ArrayRef<uint8_t> data, bool asyncProxy) {
  SharedRange target =
      step.shared(Space::SharedCluster, address, data.size(), data.size());
  Mbarrier *barrier = findMbarrier(step, Space::SharedCluster, barrierAddress);
  if (!target || !barrier || !checkSameCta(step, target, *barrier))
    return false;
  if (!step.track(target, Effect::Write, barrier->completion(), asyncProxy))
    return false;
  step.warp.releaseTo(barrier->arriving, step.active);
  deliverLater(step, target, *barrier, data.size(),
               [target, bytes = SmallVector<uint8_t, 16>(data)] {
                 copy(bytes, target.data());
               });
  return true;
}

static Action decodeAsyncStore(Decoder &decoder) {
  decoder.take("weak");
  decoder.take("shared::cluster");
  decoder.need({"mbarrier::complete_tx::bytes"});
  unsigned length = decoder.vectorLength(), size = decoder.type().bytes();
  if (size < 4 || size * length > 16)
    decoder.fail("expected 4 to 16 bytes of a 32- or 64-bit type");
  Address address = decoder.address();
  Regs values = decoder.values(length);
  Address barrier = decoder.address();
  return [=](Step &step) {
    for (unsigned lane : step.lanes()) {
      std::array<uint8_t, 16> data;
      for (unsigned i = 0; i < length; ++i)
        std::memcpy(&data[i * size], &step[values[i]][lane], size);
      if (!send(step, step.at(address, lane), step.at(barrier, lane),
                ArrayRef(data).take_front(length * size), false))
        return;
    }
  };
}

static Action decodeBulkCopy(Decoder &decoder) {
  StringRef space = decoder.need({"shared::cluster", "shared::cta"});
  decoder.checkLoadTarget(space);
  Space reach = space == "shared::cta" ? Space::Shared : Space::SharedCluster;
  decoder.need({"global"});
  decoder.need({"mbarrier::complete_tx::bytes"});
  Address to = decoder.address();
  Address from = decoder.address();
  Reg size = decoder.value();
  Address signal = decoder.address();
  decoder.cacheHint();
  return [=](Step &step) {
    for (unsigned lane : step.lanes()) {
      uint32_t bytes = step[size][lane];
      if (bytes % 16)
        step.fail("the size {0} is not a multiple of 16", bytes);
      SharedRange target = step.shared(reach, step.at(to, lane), bytes, 16);
      const uint8_t *source = step.global(step.at(from, lane), bytes, 16);
      Mbarrier *barrier =
          findMbarrier(step, Space::SharedCluster, step.at(signal, lane));
      if (step.cluster.failed() || !checkSameCta(step, target, *barrier) ||
          !step.track(target, Effect::Write, barrier->completion(), true))
        return;
      deliverLater(step, target, *barrier, bytes,
                   [=] { std::copy_n(source, bytes, target.data()); });
    }
  };
}

static Action decodeBulkPrefetch(Decoder &decoder) {
  decoder.need({"L2"});
  decoder.need({"global"});
  decoder.address();
  decoder.value();
  decoder.cacheHint();
  return doNothing;
}

/// The response is the first CTA's three coordinates, then 1 for success.
static Action decodeTryCancel(Decoder &decoder) {
  decoder.require(&Chip::launchControl, "cluster launch control");
  for (StringRef modifier :
       {"async", "shared::cta", "b128", "mbarrier::complete_tx::bytes",
        "multicast::cluster::all"})
    decoder.need(modifier);
  Address address = decoder.address();
  Address barrier = decoder.address();
  return [=](Step &step) {
    Grid &grid = step.cluster.grid;
    for (unsigned lane : step.lanes()) {
      std::array<uint8_t, 16> response = {};
      if (grid.nextCluster < volume(grid.clusters())) {
        std::memcpy(response.data(), grid.firstCta(grid.nextCluster++).data(),
                    sizeof(Dim3));
        response[sizeof(Dim3)] = 1;
      }
      for (Cta &cta : step.cluster.ctas)
        if (!send(step, cta.address(step.at(address, lane)),
                  cta.address(step.at(barrier, lane)), response, true))
          return;
    }
  };
}

static Action decodeQueryCancel(Decoder &decoder) {
  decoder.need({"b128"});
  decoder.need({"pred", "b32"});
  bool asksSuccess =
      decoder.need({"is_canceled", "get_first_ctaid"}) == "is_canceled";
  Regs results = decoder.results(asksSuccess ? 1 : 4);
  decoder.take("v4");
  Reg response = decoder.wideRegister(false);
  return [=](Step &step) {
    for (unsigned lane : step.lanes()) {
      for (unsigned i = 0; i < results.size(); ++i) {
        unsigned word = asksSuccess ? 3 : i;
        step[results[i]][lane] =
            step[response + word / 2][lane] >> 32 * (word % 2);
      }
    }
  };
}

std::vector<Opcode> asyncOpcodes() {
  return {
      {"cp.async", decodeAsyncCopy},
      {"cp.async.mbarrier.arrive", decodeAsyncArrive},
      {"cp.async.commit_group", decodeCommitGroup<AgentKind::AsyncCopy>},
      {"cp.async.wait_group", decodeAsyncWait},
      {"cp.async.wait_all", decodeAsyncWait},
      {"cp.async.bulk", decodeBulkCopy},
      {"cp.async.bulk.prefetch", decodeBulkPrefetch},
      {"cp.async.bulk.commit_group", decodeCommitGroup<AgentKind::BulkRead>},
      {"cp.async.bulk.wait_group", decodeBulkWait},
      {"st.async", decodeAsyncStore},
      {"clusterlaunchcontrol.try_cancel", decodeTryCancel},
      {"clusterlaunchcontrol.query_cancel", decodeQueryCancel},
  };
}

} // namespace scalemm::sim
