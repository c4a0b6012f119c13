// Everything that follows from a problem and a schedule: the geometry of the
// kernel and the buffers it needs. The scheduler ranks plans, and the passes
// that build and shape a kernel write the best one into its IR.

#ifndef SCALEMM_COMPILER_SCHEDULE_PLAN_H
#define SCALEMM_COMPILER_SCHEDULE_PLAN_H

#include "compiler/problem/Formats.h"
#include "compiler/problem/Groups.h"
#include "compiler/problem/Inputs.h"
#include "compiler/problem/Launch.h"
#include "compiler/problem/Legality.h"
#include "compiler/problem/Memory.h"
#include "compiler/problem/Targets.h"
#include "compiler/schedule/Schedule.h"

namespace scalemm {

/// How an operand gets from its stage in shared memory to the tensor core.
enum class Route {
  Direct,    ///< The tensor core reads the stage.
  Registers, ///< The math warps decode it for their own MMAs.
  LookedUp,  ///< The same, but from MXFP4 to FP8.
  Converted, ///< A role decodes or transposes it into a second buffer.
  Permuted,  ///< A role puts its stage in the order in which the rows decode.
  Expanded,  ///< It has no stage, and is copied from the workspace as bf16.
  Copied,    ///< The same, but it has 16 bits already, and is read as it is.
};

/// The operand that supplies the MMA's rows, or its columns.
struct Side {
  Operand operand;
  ScaleBlock block;
  Site site;
  Route route;
  Argument data, scale;
  /// M or N.
  Extent extent;
  /// Its length in a CTA's tile.
  int tile;
  /// The rows of it that one CTA keeps in shared memory.
  int held;
  /// The CTAs that each copy a slice of those rows and multicast it.
  int sharers;
  /// Native scales that warps fetch, where the copy engine cannot.
  bool gathered;
  /// The CTAs that each copy a slice of the native scales and multicast it.
  int scaleSharers;
  /// Each decoded value is the sum of this many, where one would be rounded.
  int terms;
  /// Each group has its own part of the extent.
  bool cut;
  /// With a gate, so many of its rows and of the up projection's take turns.
  int pairs = 0;

  bool mnMajor() const { return operand.order == Order::MNMajor; }
  bool inRegisters() const {
    return route == Route::Registers || route == Route::LookedUp;
  }
  /// The copy engine fills its second buffer.
  bool skipsStage() const {
    return route == Route::Expanded || route == Route::Copied;
  }
  /// Promotion applies another scale to each of its rows.
  bool promotesEachRow() const {
    return site == Site::Promote && block.rows == 1;
  }
};

/// Values that vary along one side of the tile, staged in shared memory as f32.
struct VectorInput {
  bool alongRows;
  /// Rows or columns of the tile that share a staged value.
  int granule;
  int count;

  BufferShape buffer(int slots) const {
    return {slots, count, 1, 32, tile::Layout::Plain, granule};
  }
};

/// A CTA's share of D, with the MMA's rows as its rows. A gate halves one side.
struct OutputTile {
  int rows, columns;
  int partRows;
  /// What a warp has of a part, in strips of so many rows.
  int warpWidth, stripRows;
};

/// Registers per thread once warpgroups have traded them with `setmaxnreg`.
struct RegisterSplit {
  int helper;
  int math;
};

struct Plan {
  /// With the K that the schedule is chosen for.
  Problem problem;
  Arch arch;
  Schedule schedule;
  Side rows, columns;

  /// K, as the kernel has it.
  Extent k;
  /// Elements of K in a stage, and their bytes in a row that an MMA reads
  /// there.
  int blockK;
  int rowBytes;
  int kBlocks;
  /// Each K block's product is added to an f32 total in registers.
  bool promotes;
  /// The MMA multiplies 16-bit values, of the type `decoded`.
  bool decodes;
  Element decoded;

  /// A fold has left the operands in the workspace.
  bool folded = false;

  /// A team of math warps forms a grid over each part of the tile. A part is
  /// what one MMA instruction computes.
  int warpRows, warpColumns;
  int partRows, partColumns;
  /// Two K blocks are multiplied at a time, each into a partial sum of its own.
  bool pairsBlocks = false;

  /// Accumulators in tensor memory that can be in use at once.
  int accumulatorSlots = 0;
  /// Where only one can, two take turns that share this many columns, so that
  /// the next MMAs wait only until those have been read.
  int accumulatorOverlap = 0;

  OutputTile output;
  /// The width of the pieces in which a warp hands its output to the copy
  /// engine, or 0 if D's pitch forces plain stores.
  int storeColumns = 0;
  int stagingBytesPerWarp = 0;
  /// The elements along N in one box of the staged output.
  int storeWidth = 0;

  int sharedBytes = 0;
  int tensorColumns = 0;

  /// Fails, with the reason, if the schedule is not legal for the problem. With
  /// `fold`, it is the plan of the folded problem.
  static llvm::Expected<Plan> make(const Problem &problem, Arch arch,
                                   Placement placement,
                                   const Schedule &schedule);
  /// The most stages that fit in shared memory; below 2 if none do.
  static int maxStages(const Problem &problem, Arch arch, Placement placement,
                       const Schedule &schedule);

  const Capabilities &target() const { return capabilitiesOf(arch); }
  bool native() const { return rows.site == Site::Native; }
  bool gathers() const { return rows.gathered || columns.gathered; }
  /// It does so asynchronously, so that the stages hide their latency.
  bool gathersAhead() const;
  bool converts() const {
    return rows.route == Route::Converted ||
           columns.route == Route::Converted ||
           columns.route == Route::Permuted;
  }
  /// The columns reach the MMA untouched, so decoding must keep K's order.
  bool decodesInOrder() const {
    return isWide(columns.operand) && columns.route != Route::Converted &&
           columns.route != Route::Permuted;
  }
  /// A split's sums pass from CTA to CTA, and not straight to the leader.
  bool chainsSums() const;
  /// Warpgroups leave out the parts of a tile that lie past its group's end.
  bool skipsStrips() const;
  /// Into how many slots of the columns' second buffer a K block is cut.
  int slotsPerBlock() const;
  /// The bytes of one row's K block: in a stage, and as the MMA reads it.
  int stageRowBytes(const Side &side) const;
  int mmaBlockBytes() const;
  /// FP4 elements take a byte each in shared memory, to match FP8 ones.
  bool padded(const Side &side) const;
  /// The side's rows of scales or zero points start at whole words.
  bool hasWholeWords(const Side &side, int bytesEach) const;
  /// The promoting warps also issue the MMA, so one channel serves both.
  bool scalesShareOperandChannel() const;
  /// Each K block's scales are read before its MMAs, and not after them.
  bool readsScalesEarly() const;
  /// The columns that a warp stores at a time.
  int epilogueWidth() const;
  int teams() const { return schedule.pingpong ? 2 : 1; }
  int teamWarps() const { return warpRows * warpColumns; }
  int mathWarps() const { return teams() * teamWarps(); }
  int threads() const;
  int clusterSize() const;
  /// Equal if the warpgroups need not trade.
  RegisterSplit registers() const;
  int accumulatorRegisters() const;
  /// Registers that a math thread has beyond its accumulators.
  int spareRegisters() const;

  VectorInput scaleVector(const Side &side) const;
  VectorInput inputVector(const EpilogueInput &input) const;

  BufferShape operandBuffer(const Side &side) const;
  int convertedSlots() const;
  BufferShape convertedBuffer(const Side &side) const;
  /// For scales at the operand site, and for zero points: each row's words
  /// that hold those of a K block.
  BufferShape wordsBuffer(const Side &side, int bytesEach) const;
  /// For scales at the native site.
  BufferShape nativeScaleBuffer(const Side &side) const;
  BufferShape groupTable() const;
  BufferShape partialsBuffer() const;
  BufferShape stagingBuffer() const;
  BufferShape accumulatorBuffer() const;
  BufferShape tensorScaleBuffer(const Side &side) const;
};

} // namespace scalemm

#endif // SCALEMM_COMPILER_SCHEDULE_PLAN_H
