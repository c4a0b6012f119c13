// The passes, in the order in which they run. The file that holds each one says
// what it expects and what it leaves.

include "mlir/Pass/PassBase.td"

class Step<string name, string text, list<Option> given = []>
    : Pass<name, "::mlir::ModuleOp"> {
  let summary = text;
  let options = given;
}

def ArchOption : Option<"arch", "arch", "std::string", "\"sm_100a\"", "The target">;
def SmsOption : Option<"multiprocessors", "multiprocessors", "unsigned", "0",
                       "The GPU's SM count; 0 for the usual one">;

// passes/build: from a problem to a kernel.
def PlaceScalesPass : Step<"smm-place-scales", "Decide where each operand's scale is applied", [ArchOption]>;
def SelectSchedulePass : Step<"smm-select-schedule", "Complete the schedule with the cost model's best", [SmsOption]>;
def SplitFoldPass : Step<"smm-split-fold", "Turn a gemm that folds into an FP8 one and its fallback", [SmsOption]>;
def OrientPass : Step<"smm-orient", "Put the operand that supplies the MMA's rows on the left">;
def BuildPipelinePass : Step<"smm-build-pipeline", "Build a gemm's skeleton of roles and channels">;
def SplitQuantizePass : Step<"smm-split-quantize", "Give each kernel of a quantiser an op of its own">;
def BuildQuantizePass : Step<"smm-build-quantize", "Build the kernels that quantise, dequantise, swizzle and route", [ArchOption]>;

// passes/shape and target: a plan's choices are written into its kernel.
def ApplyScalesPass : Step<"tile-apply-scales", "Apply each scale at its site">;
def ConvertOperandsPass : Step<"tile-convert-operands", "Decode or transpose what the MMA cannot read">;
def InlineEpiloguePass : Step<"tile-inline-epilogue", "Add the rest of the epilogue to the store">;
def SplitKPass : Step<"tile-split-k", "Reduce partial sums across a cluster">;
def OffloadStoresPass : Step<"tile-offload-stores", "Leave the stores of D to a helper">;
def StageAccumulatorsPass : Step<"tile-stage-accumulators", "Pass accumulators through tensor memory">;
def OverlapMmasPass : Step<"tile-overlap-mmas", "Start a warpgroup's MMAs before its last have landed">;
def ZeroSumsPass : Step<"tile-zero-sums", "Start sums as zeros, where an MMA cannot overwrite them">;
def AlternateTeamsPass : Step<"tile-alternate-teams", "Have two teams of math warps take tiles in turn">;
def ListGroupsPass : Step<"tile-list-groups", "Give each work item a group, and its part of every tensor">;
def PrefetchLeadPass : Step<"tile-prefetch-lead", "Fill L2 while the previous kernel still runs">;

// passes/lower, target and ptx: from any kernel to instructions.
def LowerLoopsPass : Step<"tile-lower-loops", "Make the tile and K loops explicit">;
def LowerMmaPass : Step<"tile-lower-mma", "Lower MMAs to wgmma, tcgen05 or mma.sync">;
def LowerConversionsPass : Step<"tile-lower-conversions", "Lower decoding and transposing">;
def LowerExpansionPass : Step<"tile-lower-expansion", "Lower the decoding of a whole operand">;
def LowerFoldPass : Step<"tile-lower-fold", "Lower folding, and the choice of GEMM after it">;
def LowerPromotionPass : Step<"tile-lower-promotion", "Lower promotion to multiply-adds">;
def LowerSweepsPass : Step<"tile-lower-sweeps", "Unroll sweeps over each thread's runs">;
def LowerStoresPass : Step<"tile-lower-stores", "Unroll epilogues over each thread's sums">;
def LowerScalesPass : Step<"tile-lower-scales", "Lower the rules that give a block its scale">;
def AllocateMemoryPass : Step<"tile-allocate-memory", "Assign shared and tensor memory">;
def LowerChannelsPass : Step<"tile-lower-channels", "Lower channels to mbarriers">;
def LowerGroupsPass : Step<"tile-lower-groups", "Lower the table of groups, and the sorting of slots">;
def LowerGathersPass : Step<"tile-lower-gathers", "Lower the copies that threads make">;
def LowerTransfersPass : Step<"tile-lower-transfers", "Lower the copy engine's copies, and sends">;
def LowerKernelPass : Step<"tile-lower-kernel", "Turn the kernel and its roles into a function">;
def ConvertToNvvmPass : Step<"tile-convert-to-nvvm", "Lower the remaining arithmetic and control flow">;
