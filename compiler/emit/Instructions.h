// PTX instructions, one function each. Only their implementation sees the NVVM
// op header, which is slow to compile.
//
// Shared and tensor memory addresses are i32; global addresses are i64.

#ifndef SCALEMM_COMPILER_EMIT_INSTRUCTIONS_H
#define SCALEMM_COMPILER_EMIT_INSTRUCTIONS_H

#include "compiler/emit/Assembly.h"

namespace scalemm::ptx {

/// A register that can be assigned to. It starts undefined.
class Variable {
public:
  Variable(B &b, Type type);
  Value get(B &b) const;
  void set(B &b, Value value) const;

private:
  Type type;
  Value slot;
};

// Threads.
Int threadInCta(B &b);
Int threadCount(B &b);
Int ctaIndex(B &b);
Int lane(B &b);
/// In a form that lets ptxas keep the warp's part apart.
Int threadInTeam(B &b);
/// The warp's index in the CTA, in a form that ptxas knows to be uniform.
Int warpInCta(B &b);
Int rankInCluster(B &b);
Int clusterIndex(B &b);
Int clusterCount(B &b);
/// True in one lane of a converged warp, the same each time.
Int elect(B &b);
void syncWarp(B &b);
/// The largest of a converged warp's unsigned values.
Int maxInWarp(B &b, Int value);
Int sumInWarp(B &b, Int value);
/// A bit for each lane in which `condition` holds.
Int ballot(B &b, Int condition);
Int countBits(B &b, Int value);
/// That lane's value. With a constant lane, ptxas knows it to be uniform.
Int fromLane(B &b, Int value, Int lane);
/// The largest in a CTA. It uses a word of `scratch` for each warp, once.
Int maxInCta(B &b, Int value, Int scratch);
Value sumInCta(B &b, Value value, Int scratch);
/// The largest over the lanes whose indices differ only in the bits of `lanes`.
Int maxAcrossLanes(B &b, Int value, int lanes);
void syncCta(B &b);
/// A barrier of the CTA for so many threads, some of which need not wait.
void syncAt(B &b, Int barrier, int threads);
void arriveAt(B &b, Int barrier, int threads);
/// Relaxed: it orders no memory access, and so needs no GPU-wide fence.
void arriveAtCluster(B &b);
void awaitCluster(B &b);
void setRegisters(B &b, int count, bool increase);
void awaitPredecessor(B &b);
void launchDependents(B &b);
void exitThread(B &b);
/// Must open a loop's body.
void keepLoopRolled(B &b);

// Arithmetic.
Value undefined(B &b, Type type);
Value fma(B &b, Value x, Value y, Value z);
Value magnitude(B &b, Value x);
// These flush no subnormals, and are never fused.
/// NaN if either is.
Value maximum(B &b, Value x, Value y);
Value divide(B &b, Value x, Value y);
Value squareRoot(B &b, Value x);
Int isNan(B &b, Value x);
/// x * y + offset, clamped to [0, 1]. NaN gives 0.
Value fmaSaturating(B &b, Value x, Value y, float offset);
/// Both are good to 2 units in the last place, and flush subnormals to zero.
Value exp2(B &b, Value x);
Value reciprocal(B &b, Value x);
/// Runs a user's statements, which compute the register `output` from `input`.
Value mapByAssembly(B &b, llvm::StringRef statements, Value input);
Int bitsOf(B &b, Value value);
Value floatOf(B &b, Int bits);
/// The f32 value of `type` whose bits are in the integer `bits`.
Value decode(B &b, Int bits, Type type);
/// The bits of an f32 rounded to `type`. FP8 saturates.
Int encode(B &b, Value value, Type type);
/// Two f32 rounded to a narrower `type`, with `low` in the low half.
Int encodePair(B &b, Value low, Value high, Type type);
/// An i32 whose low byte has two E2M1. It needs `fp4Conversion`.
Int encodeFp4Pair(B &b, Value low, Value high);
/// Two FP8 codes in an i16 as two f16 in an i32.
Int widenFp8Pair(B &b, Int codes, Type type);
/// Two FP8 codes in an i16, or two 16-bit ones in an i32, as f32: low one
/// first.
std::array<Value, 2> decodePair(B &b, Int codes, Type type);
Int joinHalves(B &b, Int low, Int high);
/// `word` moved up by `count` bits, above the top `count` bits of `from`.
Int shiftIn(B &b, Int word, Int from, int count);
/// Two products or differences of bf16 or f16, each rounded to nearest.
Int multiplyPairs(B &b, Int x, Int y, Type type);
Int subtractPairs(B &b, Int x, Int y, Type type);
Value subtract(B &b, Value x, Value y);
/// The bits of `set` where `mask` has ones, and of `clear` elsewhere.
Int selectBits(B &b, int64_t mask, Int set, Int clear);
/// Byte i of the result is the byte of `high:low` that nibble i of `selector`
/// names.
Int permuteBytes(B &b, Int low, Int high, int selector);
Int permuteBytes(B &b, Int low, Int high, Int selector);

// Memory.
Int loadGlobal(B &b, Int address, unsigned bits);
/// A word from L2, since L1 is known to be fresh only after `awaitPredecessor`.
Int loadCoherent(B &b, Int address);
/// 16 aligned bytes, as four i32.
Values loadGlobalVector(B &b, Int address);
void storeGlobalVector(B &b, Int address, ValueRange words);
/// Up to 16 bytes as i32 words, or zeros where `condition` is false. One or two
/// bytes take the low end of a word.
Ints loadIf(B &b, Int condition, Int address, int bytes);
void storeIf(B &b, Int condition, Int address, llvm::ArrayRef<Int> words,
             int bytes);
/// An atomic, unsigned maximum in global memory.
void raiseIf(B &b, Int condition, Int address, Int value);
/// The same in shared memory.
void raiseSharedIf(B &b, Int condition, Int address, Int value);
void storeSharedByteIf(B &b, Int condition, Int address, Int value);
/// One aligned access to `count` consecutive values.
Values loadShared(B &b, Int address, Type type, int count);
void storeShared(B &b, Int address, ValueRange values);
/// One, two or four 8x8 matrices of 16-bit elements.
void storeMatrices(B &b, Int address, ValueRange registers, bool transpose);
/// Two or four of them. With 4 or 6 `bits`, each row is 16 packed elements,
/// which come to the low bits of a byte each.
Values loadMatrices(B &b, Int address, int count, int bits = 16);
/// Four of them, transposed.
Values loadTransposedMatrices(B &b, Int address);
/// The same shared address in another CTA of the cluster.
Int mapToCta(B &b, Int address, Int rank);
/// Four f32 to another CTA, counted on its barrier.
void storeRemote(B &b, Int address, ValueRange values, Int barrier);
void prefetchGlobal(B &b, Int address);
/// With `bytes`, it reads only that many and writes zeros for the rest.
void copyWordAsync(B &b, Int shared, Int global, Value bytes);
/// Fills 16 shared bytes: `bytes` from global memory, and then zeros.
void copyVectorAsync(B &b, Int shared, Int global, Int bytes);
void awaitVectorCopies(B &b);
/// Makes this thread's shared stores visible to the copy engine and tensor
/// core.
void fenceAsyncProxy(B &b);

// Barriers. A `remote` address comes from `mapToCta`.
// An arrival and a wait order memory within the CTA. With `clusterScope` they
// order shared memory across the cluster, the arrival only after a
// `releaseShared`: ordering all memory would cost a GPU-wide fence.
void initBarrier(B &b, Int barrier, int arrivals);
void fenceBarrierInit(B &b);
void releaseShared(B &b);
void arrive(B &b, Int barrier, bool remote, bool clusterScope = false);
/// A remote one has cluster scope.
void arriveExpecting(B &b, Int barrier, int bytes, bool remote);
/// Arrives once this thread's `copyWordAsync` are done.
void arriveAfterWordCopies(B &b, Int barrier);
/// Blocks until the phase with this parity has ended.
void waitBarrier(B &b, Int barrier, Int parity, bool clusterScope);
/// Whether it has ended. If so, this is as good as a wait within the CTA.
Int testBarrier(B &b, Int barrier, Int parity);

// The copy engine.
struct TensorLoad {
  Value map;
  ValueRange coordinates;
  Value shared;
  Value barrier;
  /// An i16 of CTA ranks, or null.
  Value multicastMask;
  /// The barrier may be in the other CTA of a pair.
  bool pair;
  /// An i1 that makes the data the first to leave L2, or null.
  Value evictFirst;
};
void prefetchTensorMap(B &b, Value map);
void loadTensor(B &b, const TensorLoad &load);
void prefetchTensor(B &b, Value map, ValueRange coordinates);
/// Starts a store, as a group of its own.
void storeTensor(B &b, Value map, ValueRange coordinates, Int shared);
/// Blocks until at most `pending` of this thread's stores still read their
/// source.
void awaitStoreReads(B &b, int pending);

// Tensor memory and the SM100 tensor core.
enum class MmaKind { F16, F8F6F4, MxF8F6F4, MxF4, NvF4 };
struct TensorMma {
  MmaKind kind;
  bool pair;
  /// It takes 96 elements of FP4.
  bool isLong;
  Value accumulator, lhs, rhs, instruction, accumulate;
  /// Null for F16 and F8F6F4.
  Value lhsScales, rhsScales;
};
void allocateTensorMemory(B &b, Int resultAddress, int columns, bool pair);
void freeTensorMemory(B &b, Int address, int columns, bool pair);
void copyScaleChunk(B &b, Int tensorAddress, Int descriptor, bool pair);
void tensorMma(B &b, const TensorMma &mma);
/// Arrives, in each CTA of the i16 `mask` or else in this one, once this
/// thread's MMAs and copies are done.
void arriveAfterMma(B &b, Int barrier, Value mask, bool pair);
/// 16 lanes by `columns` (8 times a power of two), in the wgmma layout.
Values loadTensorMemory(B &b, Int address, int columns);
void awaitTensorLoads(B &b);
void fenceBeforeSync(B &b);
void fenceAfterSync(B &b);

} // namespace scalemm::ptx

#endif // SCALEMM_COMPILER_EMIT_INSTRUCTIONS_H
