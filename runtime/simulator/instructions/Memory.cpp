// Synchronous loads, stores and atomics, and address conversions.

#include "runtime/simulator/instructions/Decoder.h"
#include "runtime/simulator/instructions/Reduction.h"

#include <cstring>

using namespace llvm;

namespace scalemm::sim {

/// Takes the modifiers that only steer caches.
static void takeCachePolicy(Decoder &decoder) {
  decoder.take("nc");
  decoder.takeAny({"ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  decoder.takePrefixed("L1::");
  decoder.takePrefixed("L2::evict");
  decoder.takeAny({"L2::64B", "L2::128B", "L2::256B"});
  decoder.cacheHint();
}

/// A loop that only stores what is already there still counts as a hang.
static void store(Step &step, uint8_t *bytes, uint64_t value, unsigned size) {
  if (std::memcmp(bytes, &value, size) != 0)
    step.cluster.noteProgress();
  std::memcpy(bytes, &value, size);
}

static Action decodeLoadStore(Decoder &decoder) {
  bool load = decoder.opcode != "st";
  bool strong = decoder.ordering();
  Effect effect = strong ? (load ? Effect::AtomicRead : Effect::AtomicWrite)
                         : (load ? Effect::Read : Effect::Write);
  Space space = decoder.space();
  bool wide = decoder.take("b128");
  Type type = wide ? Type{Type::Kind::Unsigned, 64} : decoder.type();
  unsigned length = decoder.vectorLength();
  auto takeData = [&]() -> Regs {
    if (!wide)
      return load ? decoder.results(length) : decoder.values(length);
    Reg low = decoder.wideRegister(load);
    return {low, low + 1};
  };
  Regs data = load ? takeData() : Regs();
  Address address = decoder.address();
  if (!load)
    data = takeData();
  takeCachePolicy(decoder);

  return [=](Step &step) {
    unsigned size = type.bytes();
    for (unsigned lane : step.lanes()) {
      uint8_t *bytes = step.access(space, step.at(address, lane),
                                   size * data.size(), effect, lane);
      if (!bytes)
        return;
      for (Reg reg : data) {
        uint64_t &value = step[reg][lane];
        if (load) {
          value = 0;
          std::memcpy(&value, bytes, size);
          value = type.isSigned() ? type.extend(value) : value;
        } else {
          store(step, bytes, value, size);
        }
        bytes += size;
      }
    }
  };
}

static Action decodeAtomic(Decoder &decoder) {
  decoder.ordering();
  decoder.take("noftz");
  Space space = decoder.space();
  bool compares = decoder.take("cas");
  Reduction reduction = compares ? Reduction::Exchange : takeReduction(decoder);
  Type type = decoder.type();
  unsigned length = decoder.vectorLength();
  Regs results = decoder.opcode == "atom" ? decoder.results(length) : Regs();
  Address address = decoder.address();
  Reg expected = compares ? decoder.value() : 0;
  Regs operands = decoder.values(length);
  decoder.cacheHint();

  return [=](Step &step) {
    unsigned size = type.bytes();
    for (unsigned lane : step.lanes()) {
      uint8_t *bytes = step.access(space, step.at(address, lane), size * length,
                                   Effect::AtomicWrite, lane);
      for (unsigned i = 0; bytes && i < length; ++i, bytes += size) {
        uint64_t old = 0;
        std::memcpy(&old, bytes, size);
        uint64_t updated =
            reduce(reduction, type, old, step[operands[i]][lane]);
        if (!compares || old == (step[expected][lane] & type.mask()))
          store(step, bytes, updated, size);
        if (!results.empty())
          step[results[i]][lane] = old;
      }
    }
  };
}

static Action decodeCvta(Decoder &decoder) {
  bool toSpace = decoder.take("to");
  uint64_t start = windowStart(decoder.space());
  decoder.need({"u64"});
  return lanewise<1>(decoder, [=](uint64_t address) {
    return toSpace ? address - start : address + start;
  });
}

static Action decodeMapa(Decoder &decoder) {
  decoder.take("shared::cluster");
  decoder.need({"u32", "u64"});
  return lanewise<2>(decoder, [](uint64_t address, uint32_t rank) {
    constexpr uint64_t rankField = 0xFFu << rankShift;
    return (address & ~rankField) | std::min(rank, 0xFFu) << rankShift;
  });
}

static Action decodePrefetch(Decoder &decoder) {
  decoder.space();
  decoder.need({"tensormap", "L1", "L2", "L2::evict_last", "L2::evict_normal"});
  decoder.address();
  return doNothing;
}

static Action decodeCreatePolicy(Decoder &decoder) {
  decoder.need({"fractional"});
  decoder.need({"b64"});
  decoder.takePrefixed("L2::evict");
  decoder.takePrefixed("L2::evict");
  decoder.result();
  if (decoder.hasOperand())
    decoder.value();
  return doNothing;
}

std::vector<Opcode> memoryOpcodes() {
  return {
      {"ld", decodeLoadStore},      {"st", decodeLoadStore},
      {"atom", decodeAtomic},       {"red", decodeAtomic},
      {"cvta", decodeCvta},         {"mapa", decodeMapa},
      {"prefetch", decodePrefetch}, {"createpolicy", decodeCreatePolicy},
  };
}

} // namespace scalemm::sim
