#include "compiler/passes/Pipeline.h"

#include "compiler/passes/Gemm.h"
#include "compiler/passes/Passes.h"
#include "compiler/ptx/Backend.h"
#include "compiler/quantize/Passes.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;

namespace scalemm {
namespace {

struct KernelStep {
  StringLiteral name;
  StringLiteral description;
  void (*run)(tile::KernelOp, const Plan &);
  /// A list of passes may leave it out, and the next one then runs it.
  bool implied = false;
};

constexpr KernelStep kernelSteps[] = {
    {"tile-apply-scales", "Apply each scale at its site", applyScales},
    {"tile-convert-operands", "Decode or transpose what the MMA cannot read",
     convertOperands},
    {"tile-inline-epilogue", "Add the rest of the epilogue to the stores",
     inlineEpilogue},
    {"tile-split-k", "Reduce partial sums across a cluster", splitK},
    {"tile-offload-stores", "Leave the stores of D to a helper", offloadStores,
     true},
    {"tile-stage-accumulators", "Pass accumulators through tensor memory",
     stageAccumulators},
    {"tile-overlap-mmas",
     "Start a warpgroup's MMAs before its last have landed", overlapMmas, true},
    {"tile-alternate-teams", "Have two teams of math warps take tiles in turn",
     alternateTeams, true},
    {"tile-prefetch-lead", "Fill L2 while the previous kernel still runs",
     prefetchLead, true},
    {"tile-lower-loops", "Make the tile and K loops explicit", lowerLoops},
    {"tile-lower-mma", "Lower MMAs to wgmma or tcgen05", lowerMma},
    {"tile-lower-conversions", "Lower decoding and transposing",
     lowerConversions},
    {"tile-lower-expansion", "Lower the launch that fills the workspace",
     lowerExpansion},
    {"tile-lower-fold",
     "Lower the launch that folds, and the choice of GEMM after it", lowerFold,
     true},
    {"tile-lower-promotion", "Lower promotion to multiply-adds",
     lowerPromotion},
    {"tile-lower-stores", "Unroll the epilogue and write D", lowerStores},
    {"tile-allocate-memory", "Assign shared and tensor memory", allocateMemory},
    {"tile-lower-channels", "Lower channels to mbarriers", lowerChannels},
    {"tile-lower-transfers", "Lower copies, gathers and sends", lowerTransfers},
    {"tile-lower-kernel", "Turn the kernel and its roles into a function",
     lowerKernel}};

/// The kernel is whole, and still readable, after this many steps.
constexpr size_t shapingSteps = 9;

/// Runs `Derived::runOn` on each `Op` of the module.
template <typename Derived, typename Op>
class EachOpPass : public PassWrapper<Derived, OperationPass<ModuleOp>> {
public:
  void getDependentDialects(DialectRegistry &registry) const override {
    registerDialects(registry);
  }

  void runOnOperation() override {
    for (Op op : llvm::to_vector(this->getOperation().template getOps<Op>()))
      if (failed(static_cast<Derived *>(this)->runOn(op)))
        this->signalPassFailure();
  }

private:
  EachOpPass() = default;
  EachOpPass(const EachOpPass &) = default;
  friend Derived;
};

struct PlaceScalesPass : EachOpPass<PlaceScalesPass, smm::GemmOp> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(PlaceScalesPass)
  explicit PlaceScalesPass(StringRef name = "sm_100a") { arch = name.str(); }
  PlaceScalesPass(const PlaceScalesPass &other) : EachOpPass(other) {}
  StringRef getArgument() const override { return "smm-place-scales"; }
  StringRef getDescription() const override {
    return "Decide where each operand's scale is applied";
  }

  LogicalResult runOn(smm::GemmOp gemm) {
    FailureOr<Arch> parsed = orDiagnose(gemm, parseArch(arch));
    return failed(parsed) ? failure() : placeScales(gemm, *parsed);
  }

  Option<std::string> arch{*this, "arch", llvm::cl::desc("The target")};
};

struct SelectSchedulePass : EachOpPass<SelectSchedulePass, smm::GemmOp> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(SelectSchedulePass)
  explicit SelectSchedulePass(unsigned count = 0) { multiprocessors = count; }
  SelectSchedulePass(const SelectSchedulePass &other) : EachOpPass(other) {}
  StringRef getArgument() const override { return "smm-select-schedule"; }
  StringRef getDescription() const override {
    return "Complete the schedule with the cost model's best";
  }

  LogicalResult runOn(smm::GemmOp gemm) {
    return selectSchedule(gemm, multiprocessors);
  }

  Option<unsigned> multiprocessors{
      *this, "multiprocessors",
      llvm::cl::desc("The GPU's SM count; 0 for the usual one")};
};

struct SplitFoldPass : EachOpPass<SplitFoldPass, smm::GemmOp> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(SplitFoldPass)
  explicit SplitFoldPass(int count = 0) : multiprocessors(count) {}
  StringRef getArgument() const override { return "smm-split-fold"; }
  StringRef getDescription() const override {
    return "Turn a gemm that folds into an FP8 one and its fallback";
  }
  LogicalResult runOn(smm::GemmOp gemm) {
    return splitFold(gemm, multiprocessors);
  }

  int multiprocessors;
};

struct OrientPass : EachOpPass<OrientPass, smm::GemmOp> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(OrientPass)
  OrientPass() {
  } // NOLINT: not an aggregate, for the base's private constructor
  StringRef getArgument() const override { return "smm-orient"; }
  StringRef getDescription() const override {
    return "Put the operand that supplies the MMA's rows on the left";
  }
  LogicalResult runOn(smm::GemmOp gemm) { return orient(gemm); }
};

struct BuildPipelinePass : EachOpPass<BuildPipelinePass, smm::GemmOp> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(BuildPipelinePass)
  BuildPipelinePass() {} // NOLINT: as above
  StringRef getArgument() const override { return buildPipelineName; }
  StringRef getDescription() const override {
    return "Build the kernel's skeleton of roles and channels";
  }
  LogicalResult runOn(smm::GemmOp gemm) { return buildPipeline(gemm); }
};

template <size_t Index>
struct KernelPass : EachOpPass<KernelPass<Index>, tile::KernelOp> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(KernelPass)
  explicit KernelPass(LaunchDescription *launch = nullptr) : launch(launch) {}
  StringRef getArgument() const override { return kernelSteps[Index].name; }
  StringRef getName() const override { return getArgument(); }
  StringRef getDescription() const override {
    return kernelSteps[Index].description;
  }

  LogicalResult runOn(tile::KernelOp kernel) {
    // A skipped step would leave a kernel that runs and is wrong.
    auto nameBefore = [](size_t index) {
      return index ? kernelSteps[index - 1].name : buildPipelineName;
    };
    size_t first = Index;
    while (first && kernel.getAfter() != nameBefore(first) &&
           kernelSteps[first - 1].implied)
      --first;
    if (kernel.getAfter() != nameBefore(first))
      return kernel.emitOpError()
             << "is the output of " << kernel.getAfter() << ", but "
             << getArgument() << " takes that of " << nameBefore(first);
    smm::GemmOp gemm = gemmOf(kernel);
    if (!gemm)
      return kernel.emitOpError()
             << "computes " << kernel.getGemmAttr()
             << ", but the module has no smm.gemm of that name";
    FailureOr<Plan> plan = planOf(gemm);
    if (failed(plan))
      return failure();
    if (launch && Index + 1 == std::size(kernelSteps))
      *launch = describeLaunch(kernel, *plan, *launch);
    kernel.setAfter(getArgument());
    for (size_t index = first; index <= Index; ++index)
      kernelSteps[index].run(kernel, *plan);
    return success();
  }

  LaunchDescription *launch;
};

template <size_t... Index>
auto createKernelPasses(LaunchDescription *launch,
                        std::index_sequence<Index...>) {
  return std::array<std::unique_ptr<Pass>, sizeof...(Index)>{
      std::make_unique<KernelPass<Index>>(launch)...};
}

auto createKernelPasses(LaunchDescription *launch) {
  return createKernelPasses(launch,
                            std::make_index_sequence<std::size(kernelSteps)>());
}

struct PipelineOptions : PassPipelineOptions<PipelineOptions> {
  Option<std::string> arch{*this, "arch", llvm::cl::desc("The target"),
                           llvm::cl::init("sm_100a")};
  Option<std::string> through{*this, "through",
                              llvm::cl::desc("The last pass to run")};
};

SmallVector<std::unique_ptr<Pass>>
createPasses(StringRef arch, int multiprocessors, LaunchDescription *launch) {
  SmallVector<std::unique_ptr<Pass>> passes;
  passes.push_back(std::make_unique<PlaceScalesPass>(arch));
  passes.push_back(std::make_unique<SelectSchedulePass>(multiprocessors));
  passes.push_back(std::make_unique<SplitFoldPass>(multiprocessors));
  passes.push_back(std::make_unique<OrientPass>());
  passes.push_back(std::make_unique<BuildPipelinePass>());
  for (std::unique_ptr<Pass> &pass : createKernelPasses(launch))
    passes.push_back(std::move(pass));
  passes.push_back(createConvertToNvvmPass());
  return passes;
}

/// False if no pass has the name `last`.
bool addPassesThrough(OpPassManager &manager, StringRef arch,
                      int multiprocessors, StringRef last,
                      LaunchDescription *launch) {
  for (auto &pass : createPasses(arch, multiprocessors, launch)) {
    bool done = pass->getArgument() == last;
    manager.addPass(std::move(pass));
    if (done)
      return true;
  }
  return last.empty();
}

} // namespace

void registerDialects(DialectRegistry &registry) {
  registry.insert<smm::SmmDialect, tile::TileDialect>();
  registerBackendDialects(registry);
}

void registerPasses() {
  for (size_t i = 0, count = createPasses("", 0, nullptr).size(); i < count;
       ++i)
    registerPass(
        [i] { return std::move(createPasses("sm_100a", 0, nullptr)[i]); });
  registerPass(quant::createSplitPass);
  registerPass([] { return quant::createLowerPass(Arch::Sm100a); });
  registerPassPipeline(
      "smm-lower", "Run the passes in order, from a bare smm.gemm",
      [](OpPassManager &manager, StringRef text,
         function_ref<LogicalResult(const Twine &)> fail) {
        PipelineOptions options;
        if (failed(options.parseFromString(text)))
          return failure();
        if (!addPassesThrough(manager, options.arch, 0, options.through,
                              nullptr))
          return fail("through is '" + options.through +
                      "', but must name a pass; see --help");
        return success();
      },
      [](function_ref<void(const detail::PassOptions &)> show) {
        show(PipelineOptions());
      });
}

void addPasses(OpPassManager &manager, Target target, Stage stage,
               LaunchDescription *launch) {
  StringRef last;
  if (stage == Stage::Smm)
    last = "smm-select-schedule";
  else if (stage == Stage::Tile)
    last = kernelSteps[shapingSteps - 1].name;
  addPassesThrough(manager, toString(target.arch), target.multiprocessors, last,
                   launch);
}

} // namespace scalemm
