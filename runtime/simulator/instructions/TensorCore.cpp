// The tcgen05 instructions that one thread issues: mma, cp and commit. They
// run later, in the order of their issue.

#include "runtime/simulator/instructions/Decoder.h"
#include "runtime/simulator/instructions/MmaDescriptor.h"
#include "runtime/simulator/instructions/MultiplyAdd.h"
#include "runtime/simulator/instructions/SharedMatrix.h"
#include "runtime/simulator/machine/Mbarrier.h"

#include <cmath>
#include <cstring>

using namespace llvm;

namespace scalemm::sim {
namespace {

constexpr unsigned ctaRows = TensorMemory::lanes;
constexpr StringRef kindNames[] = {"kind::f16", "kind::f8f6f4",
                                   "kind::mxf8f6f4", "kind::mxf4",
                                   "kind::mxf4nvf4"};

/// An MMA in flight.
struct Product {
  /// What one CTA contributes: its rows of A, and its part of B's.
  struct Share {
    Cta *cta;
    SharedMatrix a, b;
  };

  MmaForm form;
  MmaDescriptor descriptor;
  bool accumulates = false;
  /// Columns of tensor memory.
  unsigned result = 0, aScales = 0, bScales = 0;
  /// 64 rows take either half of each 32 lanes.
  unsigned firstLane = 0;
  SmallVector<Share, 2> shares = {};

  unsigned laneOf(unsigned row) const {
    return descriptor.m == ctaRows ? row : firstLane + row / 16 * 32 + row % 16;
  }
  bool addShare(Step &step, Cta &cta, uint64_t a, uint64_t b, Stamp stamp);
  void noteForms(Step &step) const;
  /// The columns that hold a row's scales, for a first row's at `first`.
  SmallVector<unsigned, 2> scaleColumns(const MmaOperand &operand,
                                        unsigned first, unsigned rows) const;
  void scaleRow(const uint32_t *words, ArrayRef<unsigned> columns,
                const MmaOperand &operand, double *values, size_t stride) const;
  /// False if the copies of B's scales differ.
  bool compute(const Share &share) const;
};

struct Mma {
  MmaForm form;
  Address result, aScales, bScales;
  Reg a = 0, b = 0, descriptor = 0, accumulates = 0;
  Regs disabledLanes;
  /// It says how many scales a row has, which fixes K.
  bool countsScales = false;

  void issue(Step &step, unsigned lane) const;
};

} // namespace

/// The CTAs that an instruction works on, the even one first.
static SmallVector<Cta *, 2> groupCtas(Step &step, unsigned ctaGroup) {
  if (ctaGroup == 1)
    return {&step.cta};
  Cta *peer = step.peer();
  if (!peer)
    return {};
  if (step.cta.rank % 2)
    return {peer, &step.cta};
  return {&step.cta, peer};
}

/// The column of an address that stands for all 128 lanes.
static unsigned wholeColumn(Step &step, uint32_t address) {
  if (address >> 16)
    step.fail("the tensor-memory address {0:x} must name lane 0", address);
  return address & 0xFFFF;
}

SmallVector<unsigned, 2> Product::scaleColumns(const MmaOperand &operand,
                                               unsigned first,
                                               unsigned rows) const {
  if (!form.scaleBlock)
    return {};
  if (operand.scaleId + descriptor.k / form.scaleBlock <= 4)
    return {first};
  // The next 4 scales follow those of whole chunks of 128 rows.
  return {first, first + 4 * divideCeil(rows, 128)};
}

bool Product::addShare(Step &step, Cta &cta, uint64_t a, uint64_t b,
                       Stamp stamp) {
  unsigned n = descriptor.n, rowBytes = descriptor.k == 96 ? 48 : 32;
  auto left = SharedMatrix::open(
      step, cta, a, {descriptor.m, rowBytes, descriptor.a.mnMajor}, stamp);
  auto right = SharedMatrix::open(
      step, cta, b, {n / form.ctaGroup, rowBytes, descriptor.b.mnMajor}, stamp);
  if (!left || !right)
    return false;
  shares.push_back({&cta, std::move(*left), std::move(*right)});
  auto track = [&](unsigned column, unsigned columns, Effect effect) {
    return step.track({&cta, 0, ctaRows, column, columns}, effect, stamp);
  };
  auto trackScales = [&](const MmaOperand &operand, unsigned first,
                         unsigned rows) {
    return all_of(scaleColumns(operand, first, rows), [&](unsigned column) {
      return track(column, divideCeil(rows, 32), Effect::Read);
    });
  };
  for (unsigned row = 0; row < descriptor.m; row += 16)
    if (!step.track({&cta, laneOf(row), 16, result, n}, Effect::Write, stamp))
      return false;
  return trackScales(descriptor.a, aScales, ctaRows) &&
         trackScales(descriptor.b, bScales, n);
}

void Product::noteForms(Step &step) const {
  if (!step.cluster.grid.options.onTensorCoreForm)
    return;
  std::string kind = kindNames[int(form.kind)].str();
  if (form.scaleBlock)
    kind += formatv(".block{0} {1}", form.scaleBlock,
                    descriptor.scaleFormat == ue8m0 ? "ue8m0" : "ue4m3");
  if (descriptor.k == 96)
    kind += " with K = 96";
  step.noteForm("tcgen05.mma.cta_group::{0}.{1}", form.ctaGroup, kind);
  if (descriptor.m < ctaRows)
    step.noteForm("{0} with M = 64 at lane {1}", kind, firstLane);
  for (auto [name, operand, matrix] :
       {std::tuple{"A", &descriptor.a, &shares.front().a},
        {"B", &descriptor.b, &shares.front().b}}) {
    step.noteForm("{0}: {1} is {2}", kind, name, operand->formatName);
    step.noteForm("tcgen05.mma: {0} {1} swizzle {2}", name,
                  operand->mnMajor ? "is MN-major with" : "has",
                  matrix->swizzleBytes);
    if (operand->mnMajor)
      step.noteForm("tcgen05.mma.cta_group::{0}: {1} is MN-major",
                    form.ctaGroup, name);
    if (descriptor.k == 96)
      step.noteForm("K = 96: {0}'s leading field is an {1}", name,
                    matrix->absolute ? "address" : "offset");
    if (matrix->spansSwizzles)
      step.noteForm("tcgen05.mma: {0} {1} is wider than its swizzle",
                    operand->mnMajor ? "MN-major" : "K-major", name);
    if (form.scaleBlock)
      step.noteForm("{0}: {1} has scale id {2}", kind, name, operand->scaleId);
  }
  if (form.scaleBlock)
    step.noteForm("tcgen05.mma: B's scales start {0} columns into a chunk",
                  bScales % 4);
  if (auto columns = scaleColumns(descriptor.b, 0, descriptor.n);
      columns.size() > 1)
    step.noteForm("K = 96: B's scales go on {0} columns later", columns.back());
}

void Product::scaleRow(const uint32_t *words, ArrayRef<unsigned> columns,
                       const MmaOperand &operand, double *values,
                       size_t stride) const {
  if (!form.scaleBlock)
    return;
  for (unsigned block = 0; block < descriptor.k / form.scaleBlock; ++block) {
    unsigned byte = operand.scaleId + block;
    uint8_t bits = words[columns[byte / 4]] >> 8 * (byte % 4);
    double scale = std::fabs(descriptor.scaleFormat.decode(bits));
    for (unsigned i = 0; i < form.scaleBlock; ++i, values += stride)
      *values *= scale;
  }
}

bool Product::compute(const Share &share) const {
  TensorMemory &memory = share.cta->tensorMemory;
  unsigned n = descriptor.n, k = descriptor.k, part = n / form.ctaGroup;
  MultiplyAdd mma(descriptor.m, n, k);
  auto columns = scaleColumns(descriptor.a, aScales, ctaRows);
  for (unsigned row = 0; row < mma.m; ++row) {
    share.a.decodeRow(row, descriptor.a.format, k, &mma.a[row * k], 1);
    scaleRow(memory.row(row) + row / 32, columns, descriptor.a, &mma.a[row * k],
             1);
    if (accumulates)
      std::memcpy(&mma.d[row * n], memory.row(laneOf(row)) + result,
                  n * sizeof(float));
  }
  columns = scaleColumns(descriptor.b, bScales, n);
  for (unsigned row = 0; row < n; ++row) {
    shares[row / part].b.decodeRow(row % part, descriptor.b.format, k,
                                   &mma.b[row], n);
    const uint32_t *words = memory.row(row % 32) + row / 32;
    for (unsigned column : columns)
      for (unsigned lane = row % 32; lane < ctaRows; lane += 32)
        if (memory.row(lane)[column + row / 32] != words[column])
          return false;
    scaleRow(words, columns, descriptor.b, &mma.b[row], n);
  }
  if (descriptor.a.negated != descriptor.b.negated)
    for (double &value : mma.a)
      value = -value;
  mma.runWide();
  for (unsigned row = 0; row < mma.m; ++row)
    std::memcpy(memory.row(laneOf(row)) + result, &mma.d[row * n],
                n * sizeof(float));
  return true;
}

void Mma::issue(Step &step, unsigned lane) const {
  uint32_t bits = step[descriptor][lane];
  Expected<MmaDescriptor> decoded =
      decodeMmaDescriptor(bits, form, step.cluster.grid.chip);
  if (!decoded) {
    step.fail("illegal instruction descriptor {0:x}: {1}", bits,
              toString(decoded.takeError()));
    return;
  }
  for (Reg reg : disabledLanes)
    if (uint32_t(step[reg][lane]))
      step.fail("disabled output lanes are not modelled");

  if (decoded->k == 96 && countsScales)
    step.fail("K = 96 needs .block16 or .block32, and not .scale_vec");

  Product product = {form, *decoded, bool(step[accumulates][lane] & 1)};
  uint32_t address = step.at(result, lane);
  if (decoded->m < ctaRows && address >> 16 == 16)
    product.firstLane = 16;
  product.result = wholeColumn(step, address - (product.firstLane << 16));
  if (form.scaleBlock) {
    // CUTLASS leaves the scale id in the top two bits.
    constexpr uint32_t addressBits = 0x3FFFFFFF;
    product.aScales = wholeColumn(step, step.at(aScales, lane) & addressBits);
    product.bScales = wholeColumn(step, step.at(bScales, lane) & addressBits);
    if (product.aScales % 4 || product.bScales % 2)
      step.fail("misaligned: scales at columns {0} and {1}, but only multiples "
                "of 4 for A and of 2 for B are modelled",
                product.aScales, product.bScales);
  }
  Queue &queue = step.queue(AgentKind::TensorCore, lane);
  for (Cta *cta : groupCtas(step, form.ctaGroup))
    product.addShare(step, *cta, step[a][lane], step[b][lane], queue.next());
  if (step.cluster.failed())
    return;
  product.noteForms(step);
  step.cluster.enqueue(queue, [product = std::move(product), site = step.site,
                               &cluster = step.cluster] {
    for (const Product::Share &share : product.shares)
      if (!product.compute(share))
        cluster.fail(site, "B's scales differ between the four groups of 32 "
                           "lanes of tensor memory");
  });
}

static MmaForm takeMmaForm(Decoder &decoder) {
  MmaForm form;
  form.ctaGroup = decoder.ctaGroup();
  form.kind =
      MmaKind(find(kindNames, decoder.need(kindNames)) - std::begin(kindNames));
  decoder.take("collector::a::discard");
  if (form.kind < MmaKind::MxF8F6F4)
    return form;
  decoder.need({"block_scale"});
  StringRef block32 = form.packsFp4() ? "scale_vec::2X" : "scale_vec::1X";
  form.scaleBlock = 32;
  if (form.kind != MmaKind::MxF4NvF4)
    decoder.takeAny({"block32", block32});
  else if (decoder.takeAny({"block16", "scale_vec::4X"}).empty())
    decoder.need({"block32", block32});
  else
    form.scaleBlock = 16;
  return form;
}

static Action decodeMma(Decoder &decoder) {
  Mma mma;
  mma.form = takeMmaForm(decoder);
  mma.countsScales =
      StringRef(decoder.statement.mnemonic).contains("scale_vec");
  mma.result = decoder.address();
  if (decoder.nextIs(Operand::Kind::Address))
    decoder.fail("A in tensor memory is not modelled");
  mma.a = decoder.value();
  mma.b = decoder.value();
  mma.descriptor = decoder.value();
  if (mma.form.scaleBlock) {
    mma.aScales = decoder.address();
    mma.bScales = decoder.address();
  } else if (decoder.nextIs(Operand::Kind::Vector)) {
    mma.disabledLanes = decoder.values(4 * mma.form.ctaGroup);
  }
  mma.accumulates = decoder.value();
  return [=](Step &step) {
    for (unsigned lane : step.lanes())
      mma.issue(step, lane);
  };
}

/// Copies 32 rows of 16 bytes into 4 columns, once for each 32 lanes.
static Action decodeCopy(Decoder &decoder) {
  unsigned ctaGroup = decoder.ctaGroup();
  decoder.need({"32x128b"});
  decoder.need({"warpx4"});
  Address address = decoder.address();
  Reg descriptor = decoder.value();
  return [=](Step &step) {
    for (unsigned lane : step.lanes()) {
      unsigned column = wholeColumn(step, step.at(address, lane));
      Queue &queue = step.queue(AgentKind::TensorCore, lane);
      for (Cta *cta : groupCtas(step, ctaGroup)) {
        auto source = SharedMatrix::open(step, *cta, step[descriptor][lane],
                                         {32, 16}, queue.next());
        if (!source || !step.track({cta, 0, ctaRows, column, 4}, Effect::Write,
                                   queue.next()))
          return;
        step.noteForm("tcgen05.cp.cta_group::{0}.32x128b.warpx4 with swizzle "
                      "{1}",
                      ctaGroup, source->swizzleBytes);
        step.cluster.enqueue(queue, [=, source = std::move(*source)] {
          for (unsigned row = 0; row < ctaRows; ++row)
            std::memcpy(cta->tensorMemory.row(row) + column,
                        source.chunk(row % 32, 0), 16);
        });
      }
    }
  };
}

static Action decodeCommit(Decoder &decoder) {
  unsigned ctaGroup = decoder.ctaGroup();
  decoder.need({"mbarrier::arrive::one"});
  decoder.need({"b64"});
  Space space = decoder.space();
  Address address = decoder.address();
  std::optional<Reg> multicast;
  if (decoder.take("multicast::cluster"))
    multicast = decoder.value();
  return [=](Step &step) {
    step.noteForm("tcgen05.commit.cta_group::{0}{1}", ctaGroup,
                  multicast ? ".multicast" : "");
    for (unsigned lane : step.lanes()) {
      uint64_t at = step.at(address, lane);
      // Triton passes a shared address where the ISA asks for a generic one.
      bool lax = !step.strict() && !(at >> 32);
      Mbarrier *named =
          findMbarrier(step, lax ? Space::SharedCluster : space, at);
      SmallVector<Mbarrier *> barriers;
      if (!multicast)
        barriers.push_back(named);
      else if (uint16_t mask = step[*multicast][lane]; checkCtaMask(step, mask))
        for (unsigned rank : SetBits{mask})
          barriers.push_back(findMbarrier(step, Space::SharedCluster,
                                          step.cluster.ctas[rank].address(at)));
      if (step.cluster.failed())
        return;
      arriveAfter(step, step.queue(AgentKind::TensorCore, lane), barriers);
    }
  };
}

std::vector<Opcode> tensorCoreOpcodes() {
  return {
      {"tcgen05.mma", decodeMma},
      {"tcgen05.cp", decodeCopy},
      {"tcgen05.commit", decodeCommit},
  };
}

} // namespace scalemm::sim
