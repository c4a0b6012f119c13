// The tensor memory accelerator: copies of boxes through tensor maps.

#include "runtime/simulator/instructions/Reduction.h"
#include "runtime/simulator/machine/Mbarrier.h"
#include "runtime/simulator/machine/TensorMap.h"

#include <cstring>

using namespace llvm;

namespace scalemm::sim {
namespace {

/// The part of one row of a box that lies inside the tensor.
struct BoxRow {
  uint8_t *global = nullptr;
  /// Byte positions within the row, without padding.
  uint32_t begin = 0;
  uint32_t end = 0;
};

struct Box {
  TensorMapSpec map;
  std::vector<BoxRow> rows;

  bool padded() const { return isPadded(map); }
  uint32_t sharedBytes() const { return rows.size() * boxRowBytes(map); }
  uint32_t denseRowBytes() const { return map.box[0] * elementBits(map) / 8; }

  void load(SharedRange target) const;
  /// The box in shared memory, with its swizzle undone.
  std::vector<uint8_t> read(SharedRange source) const;
  void store(ArrayRef<uint8_t> data, std::optional<Reduction> reduction) const;
};

/// A tensor map with the coordinates of a box.
struct BoxOperand {
  Address map;
  Regs coordinates;

  std::optional<TensorMapSpec> findMap(Step &step, unsigned lane) const;
  std::shared_ptr<const Box> locate(Step &step, unsigned lane,
                                    bool stores) const;
};

} // namespace

void Box::load(SharedRange target) const {
  // Padded data puts 16 elements in 16 bytes, and leaves the rest undefined.
  uint32_t chunkBytes = padded() ? 2 * elementBits(map) : 16;
  uint32_t at = target.offset;
  std::vector<uint8_t> dense(denseRowBytes());
  for (const BoxRow &row : rows) {
    fill(dense, 0);
    std::copy_n(row.global, row.end - row.begin, dense.begin() + row.begin);
    for (uint32_t from = 0; from < dense.size(); from += chunkBytes, at += 16) {
      uint8_t *chunk = &target.cta->shared[swizzle(at, map.swizzleBytes)];
      std::memset(chunk, poison, 16);
      std::memcpy(chunk, &dense[from], chunkBytes);
    }
  }
}

std::vector<uint8_t> Box::read(SharedRange source) const {
  std::vector<uint8_t> data(source.bytes);
  for (uint32_t at = 0; at < source.bytes; at += 16)
    std::memcpy(
        &data[at],
        &source.cta->shared[swizzle(source.offset + at, map.swizzleBytes)], 16);
  return data;
}

static Type elementType(const TensorMapSpec &map) {
  switch (MapType(map.dataType)) {
  case MapType::F16:
    return {Type::Kind::Float, 16, 1, f16};
  case MapType::BF16:
    return {Type::Kind::Float, 16, 1, bf16};
  case MapType::F32:
    return {Type::Kind::Float, 32, 1, f32};
  case MapType::F64:
    return {Type::Kind::Float, 64, 1, f64};
  case MapType::S32:
  case MapType::S64:
    return {Type::Kind::Signed, elementBits(map)};
  default:
    return {Type::Kind::Unsigned, elementBits(map)};
  }
}

void Box::store(ArrayRef<uint8_t> data,
                std::optional<Reduction> reduction) const {
  Type type = elementType(map);
  for (auto [index, row] : enumerate(rows)) {
    const uint8_t *source = data.data() + index * denseRowBytes() + row.begin;
    uint32_t bytes = row.end - row.begin;
    if (!reduction)
      std::copy_n(source, bytes, row.global);
    for (uint32_t at = 0; reduction && at < bytes; at += type.bytes()) {
      uint64_t old = 0, operand = 0;
      std::memcpy(&old, row.global + at, type.bytes());
      std::memcpy(&operand, source + at, type.bytes());
      old = reduce(*reduction, type, old, operand);
      std::memcpy(row.global + at, &old, type.bytes());
    }
  }
}

std::optional<TensorMapSpec> BoxOperand::findMap(Step &step,
                                                 unsigned lane) const {
  uint64_t address = step.at(map, lane);
  uint64_t offset = address - windowStart(Space::Parameter);
  ArrayRef<uint8_t> parameters = step.cluster.grid.parameters;
  const uint8_t *bytes = nullptr;
  if (address >> 32 > windowStart(Space::Parameter) >> 32)
    bytes = step.global(address, sizeof(TensorMap), 64);
  else if (offset < parameters.size() && offset % 64 == 0 &&
           offset + sizeof(TensorMap) <= parameters.size())
    bytes = &parameters[offset];
  std::optional<TensorMapSpec> spec =
      bytes ? decodeTensorMap(bytes) : std::nullopt;
  if (!spec)
    step.fail("illegal tensor map: the generic address {0:x} is not that of an "
              "encoded map in a parameter or in global memory",
              address);
  else if (size_t(spec->rank) != coordinates.size())
    step.fail("illegal tensor map: its rank is {0}, not {1}", spec->rank,
              coordinates.size());
  else
    return spec;
  return std::nullopt;
}

std::shared_ptr<const Box> BoxOperand::locate(Step &step, unsigned lane,
                                              bool stores) const {
  std::optional<TensorMapSpec> spec = findMap(step, lane);
  if (!spec)
    return nullptr;
  auto box = std::make_shared<Box>(Box{*spec, {}});
  SmallVector<int64_t> start;
  uint64_t rows = 1;
  for (int dim = 0; dim < spec->rank; ++dim) {
    start.push_back(int32_t(step[coordinates[dim]][lane]));
    rows *= dim ? spec->box[dim] : 1;
  }
  int64_t bits = elementBits(*spec);
  if (stores && (box->padded() || *min_element(start) < 0))
    step.fail("a store takes neither padded data nor negative coordinates");
  if (int64_t unit = box->padded() ? 128 : 128 / bits; start[0] % unit)
    step.fail("misaligned: the inner coordinate {0} is not a multiple of {1}",
              start[0], unit);
  if (rows * boxRowBytes(*spec) > step.cta.shared.size())
    step.fail("out of bounds: a box of {0} bytes exceeds shared memory",
              rows * boxRowBytes(*spec));
  if (step.cluster.failed())
    return nullptr;

  int64_t first = std::max<int64_t>(start[0], 0);
  int64_t last = std::min<int64_t>(start[0] + spec->box[0], spec->extents[0]);
  box->rows.resize(rows);
  for (uint64_t row = 0; row < rows && first < last; ++row) {
    uint64_t address = spec->address + first * bits / 8, rest = row;
    bool inside = true;
    for (int dim = 1; dim < spec->rank; rest /= spec->box[dim++]) {
      uint64_t coordinate = start[dim] + rest % spec->box[dim];
      inside &= coordinate < spec->extents[dim];
      address += coordinate * spec->strides[dim - 1];
    }
    if (!inside)
      continue;
    uint8_t *global = step.global(address, (last - first) * bits / 8, 1);
    if (!global)
      return nullptr;
    box->rows[row] = {global, uint32_t((first - start[0]) * bits / 8),
                      uint32_t((last - start[0]) * bits / 8)};
  }
  return box;
}

static BoxOperand takeBox(Decoder &decoder) {
  decoder.take("tile");
  unsigned rank = decoder.need({"1d", "2d", "3d", "4d", "5d"}).front() - '0';
  BoxOperand box;
  box.map = decoder.address(box.coordinates, rank);
  return box;
}

static bool loadInto(Step &step, const std::shared_ptr<const Box> &box,
                     uint32_t address, uint32_t barrierAddress,
                     unsigned ctaGroup) {
  SharedRange target =
      step.shared(Space::SharedCluster, address, box->sharedBytes(), 128);
  Mbarrier *barrier = findMbarrier(step, Space::SharedCluster, barrierAddress);
  if (!target || !barrier)
    return false;
  if (target.cta->rank / ctaGroup != barrier->cta->rank / ctaGroup)
    return step.fail("under cta_group::{0}, data for rank {1} cannot signal an "
                     "mbarrier of rank {2}",
                     ctaGroup, target.cta->rank, barrier->cta->rank);
  if (!step.track(target, Effect::Write, barrier->completion(), true))
    return false;
  deliverLater(step, target, *barrier, box->rows.size() * box->denseRowBytes(),
               [=] { box->load(target); });
  return true;
}

static Action decodeLoad(Decoder &decoder, StringRef space) {
  decoder.checkLoadTarget(space);
  bool ownCta = space == "shared::cta";
  decoder.need({"global"});
  decoder.need({"mbarrier::complete_tx::bytes"});
  unsigned ctaGroup = decoder.ctaGroup();
  Address to = decoder.address();
  BoxOperand from = takeBox(decoder);
  Address signal = decoder.address();
  std::optional<Reg> multicast;
  if (decoder.take("multicast::cluster"))
    multicast = decoder.value();
  decoder.cacheHint();

  return [=](Step &step) {
    for (unsigned lane : step.lanes()) {
      std::shared_ptr<const Box> box = from.locate(step, lane, false);
      uint32_t address = step.at(to, lane), barrier = step.at(signal, lane);
      if (!box || (ownCta && !step.shared(Space::Shared, address, 1, 1)))
        return;
      if (!multicast) {
        loadInto(step, box, address, barrier, ctaGroup);
        continue;
      }
      uint16_t mask = step[*multicast][lane];
      if (!checkCtaMask(step, mask) || (ctaGroup == 2 && !step.peer()))
        return;
      for (unsigned rank : SetBits{mask}) {
        // In a pair, the barrier address says which member is signalled.
        unsigned signalled =
            rank - rank % ctaGroup + (barrier >> rankShift) % ctaGroup;
        loadInto(step, box, step.cluster.ctas[rank].address(address),
                 step.cluster.ctas[signalled].address(barrier), ctaGroup);
      }
    }
  };
}

static Action decodeStore(Decoder &decoder,
                          std::optional<Reduction> reduction) {
  decoder.need({"shared::cta"});
  decoder.need({"bulk_group"});
  BoxOperand to = takeBox(decoder);
  Address from = decoder.address();
  decoder.cacheHint();
  return [=](Step &step) {
    for (unsigned lane : step.lanes()) {
      std::shared_ptr<const Box> box = to.locate(step, lane, true);
      if (!box)
        return;
      SharedRange source = step.shared(Space::Shared, step.at(from, lane),
                                       box->sharedBytes(), 128);
      Queue &reads = step.queue(AgentKind::BulkRead, lane);
      Queue &writes = step.queue(AgentKind::BulkWrite, lane);
      if (!source || !step.track(source, Effect::Read, reads.next(), true))
        return;
      step.cluster.enqueue(reads, [=, &writes, &cluster = step.cluster] {
        cluster.enqueue(writes, [=, data = box->read(source)] {
          box->store(data, reduction);
        });
      });
    }
  };
}

static Action decodeCopy(Decoder &decoder) {
  StringRef to = decoder.need({"shared::cluster", "shared::cta", "global"});
  return to == "global" ? decodeStore(decoder, std::nullopt)
                        : decodeLoad(decoder, to);
}

static Action decodeReduce(Decoder &decoder) {
  decoder.need({"global"});
  return decodeStore(decoder, takeReduction(decoder));
}

static Action decodePrefetch(Decoder &decoder) {
  decoder.need({"L2"});
  decoder.need({"global"});
  BoxOperand box = takeBox(decoder);
  decoder.cacheHint();
  return [=](Step &step) {
    for (unsigned lane : step.lanes())
      box.locate(step, lane, false);
  };
}

std::vector<Opcode> tensorCopyOpcodes() {
  return {
      {"cp.async.bulk.tensor", decodeCopy},
      {"cp.reduce.async.bulk.tensor", decodeReduce},
      {"cp.async.bulk.prefetch.tensor", decodePrefetch},
  };
}

} // namespace scalemm::sim
