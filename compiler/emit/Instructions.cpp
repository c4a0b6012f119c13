#include "compiler/emit/Instructions.h"

#include "compiler/problem/Hardware.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using llvm::formatv;

namespace scalemm::ptx {
namespace {

enum Space { Generic = 0, Global = 1, Shared = 3, Tensor = 6, Cluster = 7 };

Value pointer(B &b, Value address, Space space) {
  return LLVM::IntToPtrOp::create(
      b, LLVM::LLVMPointerType::get(b.getContext(), space), address);
}

template <typename Op>
Int specialRegister(B &b) {
  return b(Op::create(b, b.getI32Type()));
}

NVVM::MemScopeKind scope(bool cluster) {
  return cluster ? NVVM::MemScopeKind::CLUSTER : NVVM::MemScopeKind::CTA;
}

NVVM::CTAGroupKind group(bool pair) {
  return pair ? NVVM::CTAGroupKind::CTA_2 : NVVM::CTAGroupKind::CTA_1;
}

} // namespace

Variable::Variable(B &b, Type type) : type(type) {
  // LLVM turns only the entry block's allocas into registers.
  Operation *top = b.getInsertionBlock()->getParentOp();
  while (!top->hasTrait<OpTrait::IsIsolatedFromAbove>())
    top = top->getParentOp();
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(&top->getRegion(0).front());
  slot = LLVM::AllocaOp::create(b, LLVM::LLVMPointerType::get(b.getContext()),
                                type, b.i32(1));
}

Value Variable::get(B &b) const { return LLVM::LoadOp::create(b, type, slot); }
void Variable::set(B &b, Value value) const {
  LLVM::StoreOp::create(b, value, slot);
}

Int threadInCta(B &b) { return specialRegister<NVVM::ThreadIdXOp>(b); }
Int threadCount(B &b) { return specialRegister<NVVM::BlockDimXOp>(b); }
Int ctaIndex(B &b) { return specialRegister<NVVM::BlockIdXOp>(b); }
Int lane(B &b) { return threadInCta(b) % hardware::warpThreads; }

Int threadInTeam(B &b) {
  Int first = b.warp() * hardware::warpThreads;
  return first + lane(b);
}

Int warpInCta(B &b) {
  Int warp = threadInCta(b) / hardware::warpThreads;
  Int everyLane = b.i32(-1), source = b.i32(0), clamp = b.i32(31);
  return b(NVVM::ShflOp::create(b, b.getI32Type(), everyLane, warp, source,
                                clamp, NVVM::ShflKind::idx, UnitAttr()));
}

Int rankInCluster(B &b) { return specialRegister<NVVM::ClusterId>(b); }
Int clusterIndex(B &b) { return specialRegister<NVVM::ClusterIdXOp>(b); }
Int clusterCount(B &b) { return specialRegister<NVVM::ClusterDimXOp>(b); }

Int elect(B &b) {
  return b(NVVM::ElectSyncOp::create(b, b.getI1Type(), Value()));
}

void syncWarp(B &b) { NVVM::SyncWarpOp::create(b, b.i32(-1)); }
Int maxInWarp(B &b, Int value) {
  return b(
      ordered(b, "redux.sync.max.u32 $0, $1, -1;", b.getI32Type(), {value}));
}

Int sumInWarp(B &b, Int value) {
  return b(
      ordered(b, "redux.sync.add.u32 $0, $1, -1;", b.getI32Type(), {value}));
}

Int ballot(B &b, Int condition) {
  return b(ordered(b, "vote.sync.ballot.b32 $0, $1, -1;", b.getI32Type(),
                   {condition}));
}

Int countBits(B &b, Int value) {
  return b(pure(b, "popc.b32 $0, $1;", b.getI32Type(), {value}));
}

Int fromLane(B &b, Int value, Int lane) {
  return b(ordered(b, "shfl.sync.idx.b32 $0, $1, $2, 31, -1;", b.getI32Type(),
                   {value, lane}));
}

Int maxInCta(B &b, Int value, Int scratch) {
  Int warp = threadInCta(b) / hardware::warpThreads;
  Int inWarp = maxInWarp(b, value);
  b.when(lane(b).equals(0),
         [&] { storeShared(b, scratch + warp * 4, {inWarp}); });
  syncCta(b);
  Int last = threadCount(b) / hardware::warpThreads - 1;
  Int word = scratch + lane(b).min(last) * 4;
  return maxInWarp(b, b(loadShared(b, word, b.getI32Type(), 1)[0]));
}

/// From the lane whose index differs in `bit`.
static Int exchange(B &b, Int value, int bit) {
  std::string text = formatv("shfl.sync.bfly.b32 $0, $1, {0}, 31, -1;", bit);
  return b(ordered(b, text, b.getI32Type(), {value}));
}

static Value sumOfFloats(B &b, Value value) {
  for (int bit = 1; bit < hardware::warpThreads; bit *= 2)
    value = b.add(value, floatOf(b, exchange(b, bitsOf(b, value), bit)));
  return value;
}

Value sumInCta(B &b, Value value, Int scratch) {
  Int warp = threadInCta(b) / hardware::warpThreads;
  Int inWarp = bitsOf(b, sumOfFloats(b, value));
  b.when(lane(b).equals(0),
         [&] { storeShared(b, scratch + warp * 4, {inWarp}); });
  syncCta(b);
  Int warps = threadCount(b) / hardware::warpThreads;
  Int word = scratch + lane(b).min(warps - 1) * 4;
  Int sum = b(loadShared(b, word, b.getI32Type(), 1)[0]);
  return sumOfFloats(b, floatOf(b, b.select(lane(b) < warps, sum, b.i32(0))));
}

Int maxAcrossLanes(B &b, Int value, int lanes) {
  for (int bit = 1; bit <= lanes; bit *= 2)
    if (lanes & bit)
      value = larger(b, value, exchange(b, value, bit));
  return value;
}

void syncCta(B &b) { NVVM::Barrier0Op::create(b); }

void syncAt(B &b, Int barrier, int threads) {
  ordered(b, formatv("bar.sync $0, {0};", threads).str(), {}, {barrier});
}

void arriveAt(B &b, Int barrier, int threads) {
  ordered(b, formatv("bar.arrive $0, {0};", threads).str(), {}, {barrier});
}

void arriveAtCluster(B &b) {
  NVVM::ClusterArriveRelaxedOp::create(b, b.getUnitAttr());
}

void awaitCluster(B &b) { NVVM::ClusterWaitOp::create(b, b.getUnitAttr()); }

void setRegisters(B &b, int count, bool increase) {
  NVVM::SetMaxRegisterOp::create(b, count,
                                 increase
                                     ? NVVM::SetMaxRegisterAction::increase
                                     : NVVM::SetMaxRegisterAction::decrease);
}

void awaitPredecessor(B &b) {
  NVVM::GriddepcontrolOp::create(b, NVVM::GridDepActionKind::wait);
}

void launchDependents(B &b) {
  NVVM::GriddepcontrolOp::create(b, NVVM::GridDepActionKind::launch_dependents);
}

void exitThread(B &b) { NVVM::Exit::create(b); }

void keepLoopRolled(B &b) { ordered(b, ".pragma \"nounroll\";", {}); }

Int loadGlobal(B &b, Int address, unsigned bits) {
  return b(LLVM::LoadOp::create(b, b.getIntegerType(bits),
                                pointer(b, address, Global), bits / 8));
}

Int loadCoherent(B &b, Int address) {
  return b(ordered(b, "ld.relaxed.gpu.global.u32 $0, [$1];", b.getI32Type(),
                   {address}));
}

Values loadGlobalVector(B &b, Int address) {
  return unpack(b, LLVM::LoadOp::create(b, VectorType::get(4, b.getI32Type()),
                                        pointer(b, address, Global), 16));
}

void storeGlobalVector(B &b, Int address, ValueRange words) {
  Value packed = pack(b, words);
  LLVM::StoreOp::create(b, packed, pointer(b, address, Global), 16);
}

static std::string accessType(int bytes) {
  return bytes <= 4 ? formatv("u{0}", 8 * bytes).str()
                    : formatv("v{0}.u32", bytes / 4).str();
}

Ints loadIf(B &b, Int condition, Int address, int bytes) {
  int words = std::max(bytes / 4, 1);
  std::string text =
      formatv("@${0} ld.global.{1} {2}, [${3}];", words, accessType(bytes),
              operandList(0, words), words + 1);
  Values zeros(words, b.i32(0));
  return llvm::map_to_vector(
      updateRegisters(b, text, zeros, {condition, address}),
      [&](Value word) { return b(word); });
}

void storeIf(B &b, Int condition, Int address, ArrayRef<Int> words, int bytes) {
  Values operands = {condition, address};
  // No register is narrower than 16 bits.
  for (Int word : words)
    operands.push_back(Value(word).getType().isInteger(8) ? word.toWidth(16)
                                                          : word);
  std::string text = formatv("@$0 st.global.{0} [$1], {1};", accessType(bytes),
                             operandList(2, words.size()));
  ordered(b, text, {}, operands);
}

void storeSharedByteIf(B &b, Int condition, Int address, Int value) {
  ordered(b, "@$0 st.shared.u8 [$1], $2;", {}, {condition, address, value});
}

void raiseIf(B &b, Int condition, Int address, Int value) {
  ordered(b, "@$0 red.global.max.u32 [$1], $2;", {},
          {condition, address, value});
}

void raiseSharedIf(B &b, Int condition, Int address, Int value) {
  ordered(b, "@$0 red.shared.max.u32 [$1], $2;", {},
          {condition, address, value});
}

void copyVectorAsync(B &b, Int shared, Int global, Int bytes) {
  ordered(b, "cp.async.cg.shared.global [$0], [$1], 16, $2;", {},
          {shared, global, bytes});
}

void awaitVectorCopies(B &b) { ordered(b, "cp.async.wait_all;", {}); }

Values loadShared(B &b, Int address, Type type, int count) {
  unsigned bytes = type.getIntOrFloatBitWidth() / 8 * count;
  if (count > 1)
    type = VectorType::get(count, type);
  return unpack(
      b, LLVM::LoadOp::create(b, type, pointer(b, address, Shared), bytes));
}

void storeShared(B &b, Int address, ValueRange values) {
  Value packed = pack(b, values);
  LLVM::StoreOp::create(b, packed, pointer(b, address, Shared),
                        values[0].getType().getIntOrFloatBitWidth() / 8 *
                            values.size());
}

void storeMatrices(B &b, Int address, ValueRange registers, bool transpose) {
  NVVM::StMatrixOp::create(b, pointer(b, address, Shared), registers,
                           transpose ? NVVM::MMALayout::col
                                     : NVVM::MMALayout::row,
                           NVVM::LdStMatrixShapeAttr::get(b.getContext(), 8, 8),
                           NVVM::LdStMatrixEltType::B16);
}

static Values loadMatrices(B &b, Int address, int count, int bits,
                           NVVM::MMALayout layout) {
  using Element = NVVM::LdStMatrixEltType;
  Value all = NVVM::LdMatrixOp::create(
      b,
      LLVM::LLVMStructType::getLiteral(
          b.getContext(), SmallVector<Type>(count, b.getI32Type())),
      pointer(b, address, Shared), count, layout,
      NVVM::LdStMatrixShapeAttr::get(b.getContext(), 8, bits == 16 ? 8 : 16),
      bits == 4   ? Element::B8X16_B4X16_P64
      : bits == 6 ? Element::B8X16_B6X16_P32
                  : Element::B16);
  Values registers;
  for (int i = 0; i < count; ++i)
    registers.push_back(LLVM::ExtractValueOp::create(b, all, i));
  return registers;
}

Values loadMatrices(B &b, Int address, int count, int bits) {
  return loadMatrices(b, address, count, bits, NVVM::MMALayout::row);
}

Values loadTransposedMatrices(B &b, Int address) {
  return loadMatrices(b, address, 4, 16, NVVM::MMALayout::col);
}

Int mapToCta(B &b, Int address, Int rank) {
  Value mapped = NVVM::MapaOp::create(
      b, LLVM::LLVMPointerType::get(b.getContext(), Cluster),
      pointer(b, address, Shared), rank);
  return b(LLVM::PtrToIntOp::create(b, b.getI32Type(), mapped));
}

void storeRemote(B &b, Int address, ValueRange values, Int barrier) {
  ordered(b,
          "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 "
          "[$0], {$1, $2, $3, $4}, [$5];",
          {}, {address, values[0], values[1], values[2], values[3], barrier});
}

void prefetchGlobal(B &b, Int address) {
  ordered(b, "prefetch.global.L2 [$0];", {}, {address});
}

void copyWordAsync(B &b, Int shared, Int global, Value bytes) {
  Value to = pointer(b, shared, Shared), from = pointer(b, global, Global);
  NVVM::CpAsyncOp::create(b, to, from, 4, NVVM::LoadCacheModifierKind::CA,
                          bytes);
}

void fenceAsyncProxy(B &b) {
  NVVM::FenceProxyOp::create(
      b, NVVM::ProxyKind::async_shared,
      NVVM::SharedSpaceAttr::get(b.getContext(),
                                 NVVM::SharedSpace::shared_cta));
}

void initBarrier(B &b, Int barrier, int arrivals) {
  Value count = b.i32(arrivals);
  NVVM::MBarrierInitOp::create(b, pointer(b, barrier, Shared), count, Value());
}

void fenceBarrierInit(B &b) { NVVM::FenceMbarrierInitOp::create(b); }

void releaseShared(B &b) {
  ordered(b, "fence.release.sync_restrict::shared::cta.cluster;", {});
}

void arrive(B &b, Int barrier, bool remote, bool clusterScope) {
  NVVM::MBarrierArriveOp::create(
      b, Type(), pointer(b, barrier, remote ? Cluster : Shared), Value(),
      scope(clusterScope), /*relaxed=*/clusterScope);
}

void arriveExpecting(B &b, Int barrier, int bytes, bool remote) {
  Value count = b.i32(bytes);
  NVVM::MBarrierArriveExpectTxOp::create(
      b, Type(), pointer(b, barrier, remote ? Cluster : Shared), count,
      scope(remote), /*relaxed=*/remote, Value());
}

void arriveAfterWordCopies(B &b, Int barrier) {
  NVVM::CpAsyncMBarrierArriveOp::create(b, pointer(b, barrier, Shared),
                                        /*noinc=*/true);
}

// NVVM's looping form has no memory clobber, so loads could rise above it.
void waitBarrier(B &b, Int barrier, Int parity, bool clusterScope) {
  std::string text =
      "{\n\t.reg .pred done;\n\tretry:\n\tmbarrier.try_wait.parity";
  text += clusterScope ? ".relaxed.cluster" : "";
  text += ".shared::cta.b64 done, [$0], $1;\n\t@!done bra retry;\n\t}";
  if (clusterScope)
    text += "\n\tfence.acquire.sync_restrict::shared::cluster.cluster;";
  ordered(b, text, {}, {barrier, parity});
}

Int testBarrier(B &b, Int barrier, Int parity) {
  return b(ordered(b, "mbarrier.test_wait.parity.shared::cta.b64 $0, [$1], $2;",
                   b.getI1Type(), {barrier, parity}));
}

void prefetchTensorMap(B &b, Value map) {
  NVVM::PrefetchOp::create(b, NVVM::PrefetchCacheLevelAttr(),
                           NVVM::CacheEvictionPriorityAttr(),
                           pointer(b, map, Generic), Value(),
                           /*tensormap=*/true);
}

void loadTensor(B &b, const TensorLoad &load) {
  // Without multicast, ptxas turns the cluster's form into a call of the
  // driver.
  bool ownCta = !targetOf(b.kernel()).multicast;
  Value to = pointer(b, load.shared, ownCta ? Shared : Cluster);
  Value map = pointer(b, load.map, Generic);
  Value barrier = pointer(b, load.barrier, Shared);
  Value policy;
  if (load.evictFirst) {
    // What `createpolicy` gives for evict_first and evict_normal.
    Int first = b.integer(0x12F0000000000000, 64);
    Int normal = b.integer(0x1000000000000000, 64);
    policy = b.select(b(load.evictFirst), first, normal);
  }
  NVVM::CpAsyncBulkTensorGlobalToSharedClusterOp::create(
      b, to, map, load.coordinates, barrier, ValueRange(), load.multicastMask,
      policy, NVVM::TMALoadMode::TILE, ownCta,
      load.pair ? NVVM::CTAGroupKindAttr::get(b.getContext(), group(true))
                : nullptr,
      Value());
}

void prefetchTensor(B &b, Value map, ValueRange coordinates) {
  NVVM::CpAsyncBulkTensorPrefetchOp::create(b, pointer(b, map, Generic),
                                            coordinates, ValueRange(),
                                            NVVM::TMALoadMode::TILE, Value());
}

void storeTensor(B &b, Value map, ValueRange coordinates, Int shared) {
  Value to = pointer(b, map, Generic), from = pointer(b, shared, Shared);
  NVVM::CpAsyncBulkTensorSharedCTAToGlobalOp::create(
      b, to, from, coordinates, Value(), NVVM::TMAStoreMode::TILE, Value());
  NVVM::CpAsyncBulkCommitGroupOp::create(b);
}

void awaitStoreReads(B &b, int pending) {
  NVVM::CpAsyncBulkWaitGroupOp::create(b, pending, b.getUnitAttr());
}

void allocateTensorMemory(B &b, Int resultAddress, int columns, bool pair) {
  Value count = b.i32(columns);
  NVVM::Tcgen05AllocOp::create(b, pointer(b, resultAddress, Shared), count,
                               group(pair));
  NVVM::Tcgen05RelinquishAllocPermitOp::create(b, group(pair));
}

void freeTensorMemory(B &b, Int address, int columns, bool pair) {
  Value count = b.i32(columns);
  NVVM::Tcgen05DeallocOp::create(b, pointer(b, address, Tensor), count,
                                 group(pair));
}

void copyScaleChunk(B &b, Int tensorAddress, Int descriptor, bool pair) {
  NVVM::Tcgen05CpOp::create(b, NVVM::Tcgen05CpShape::SHAPE_32x128b, group(pair),
                            NVVM::Tcgen05CpMulticast::WARPX4, nullptr,
                            pointer(b, tensorAddress, Tensor), descriptor);
}

void tensorMma(B &b, const TensorMma &mma) {
  Value accumulator = pointer(b, mma.accumulator, Tensor);
  auto collector = NVVM::Tcgen05MMACollectorOp::DISCARD;
  if (!mma.lhsScales) {
    NVVM::Tcgen05MMAOp::create(
        b,
        mma.kind == MmaKind::F16 ? NVVM::Tcgen05MMAKind::F16
                                 : NVVM::Tcgen05MMAKind::F8F6F4,
        group(mma.pair), collector, /*aShift=*/false, accumulator, mma.lhs,
        mma.rhs, mma.instruction, mma.accumulate, Value(), Value());
    return;
  }
  using Kind = NVVM::MMABlockScaleKind;
  using Block = NVVM::Tcgen05MMABlockScale;
  Kind kind = mma.kind == MmaKind::MxF8F6F4              ? Kind::MXF8F6F4
              : mma.kind == MmaKind::MxF4 && !mma.isLong ? Kind::MXF4
                                                         : Kind::MXF4NVF4;
  Value lhsScales = pointer(b, mma.lhsScales, Tensor);
  Value rhsScales = pointer(b, mma.rhsScales, Tensor);
  NVVM::Tcgen05MMABlockScaleOp::create(
      b, kind, group(mma.pair),
      mma.kind == MmaKind::NvF4 ? Block::BLOCK16 : Block::BLOCK32, collector,
      accumulator, mma.lhs, mma.rhs, mma.instruction, mma.accumulate, lhsScales,
      rhsScales);
}

void arriveAfterMma(B &b, Int barrier, Value mask, bool pair) {
  NVVM::Tcgen05CommitOp::create(b, pointer(b, barrier, Shared), mask,
                                group(pair));
}

Values loadTensorMemory(B &b, Int address, int columns) {
  Values values =
      unpack(b, NVVM::Tcgen05LdOp::create(
                    b, VectorType::get(columns / 2, b.getI32Type()),
                    /*pack=*/false, NVVM::Tcgen05LdStShape::SHAPE_16X256B,
                    pointer(b, address, Tensor), Value()));
  for (Value &value : values)
    value = floatOf(b, b(value));
  return values;
}

void awaitTensorLoads(B &b) {
  NVVM::Tcgen05WaitOp::create(b, NVVM::Tcgen05WaitKind::LOAD);
}

void fenceBeforeSync(B &b) {
  NVVM::Tcgen05FenceOp::create(b, NVVM::Tcgen05FenceKind::BEFORE_THREAD_SYNC);
}

void fenceAfterSync(B &b) {
  NVVM::Tcgen05FenceOp::create(b, NVVM::Tcgen05FenceKind::AFTER_THREAD_SYNC);
}

} // namespace scalemm::ptx
