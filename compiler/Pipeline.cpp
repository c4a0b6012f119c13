#include "compiler/Pipeline.h"

#include "compiler/emit/KernelBuilder.h"
#include "compiler/passes/Passes.h"
#include "compiler/passes/build/Gemm.h"
#include "compiler/passes/lower/Lowering.h"
#include "compiler/ptx/Backend.h"
#include "compiler/target/Steps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;
using scalemm::tile::KernelOp;

namespace scalemm {

#define GEN_PASS_DECL
#define GEN_PASS_DEF_PLACESCALESPASS
#define GEN_PASS_DEF_SELECTSCHEDULEPASS
#define GEN_PASS_DEF_SPLITFOLDPASS
#define GEN_PASS_DEF_ORIENTPASS
#define GEN_PASS_DEF_BUILDPIPELINEPASS
#define GEN_PASS_DEF_SPLITQUANTIZEPASS
#define GEN_PASS_DEF_BUILDQUANTIZEPASS
#define GEN_PASS_DEF_APPLYSCALESPASS
#define GEN_PASS_DEF_CONVERTOPERANDSPASS
#define GEN_PASS_DEF_INLINEEPILOGUEPASS
#define GEN_PASS_DEF_SPLITKPASS
#define GEN_PASS_DEF_OFFLOADSTORESPASS
#define GEN_PASS_DEF_STAGEACCUMULATORSPASS
#define GEN_PASS_DEF_OVERLAPMMASPASS
#define GEN_PASS_DEF_ZEROSUMSPASS
#define GEN_PASS_DEF_ALTERNATETEAMSPASS
#define GEN_PASS_DEF_LISTGROUPSPASS
#define GEN_PASS_DEF_PREFETCHLEADPASS
#define GEN_PASS_DEF_LOWERLOOPSPASS
#define GEN_PASS_DEF_LOWERMMAPASS
#define GEN_PASS_DEF_LOWERCONVERSIONSPASS
#define GEN_PASS_DEF_LOWEREXPANSIONPASS
#define GEN_PASS_DEF_LOWERFOLDPASS
#define GEN_PASS_DEF_LOWERPROMOTIONPASS
#define GEN_PASS_DEF_LOWERSWEEPSPASS
#define GEN_PASS_DEF_LOWERSTORESPASS
#define GEN_PASS_DEF_LOWERSCALESPASS
#define GEN_PASS_DEF_ALLOCATEMEMORYPASS
#define GEN_PASS_DEF_LOWERCHANNELSPASS
#define GEN_PASS_DEF_LOWERGROUPSPASS
#define GEN_PASS_DEF_LOWERGATHERSPASS
#define GEN_PASS_DEF_LOWERTRANSFERSPASS
#define GEN_PASS_DEF_LOWERKERNELPASS
#define GEN_PASS_DEF_CONVERTTONVVMPASS
#include "compiler/passes/Passes.h.inc"

namespace {

/// Runs `runOn` on each `Op` at the top of the module.
template <typename Generated, typename Op>
struct ForEach : Generated {
  using Generated::Generated;
  virtual LogicalResult runOn(Op op) = 0;

  void getDependentDialects(DialectRegistry &registry) const override {
    registerDialects(registry);
  }
  void runOnOperation() override {
    for (Op op : llvm::to_vector(this->getOperation().template getOps<Op>()))
      if (failed(runOn(op)))
        this->signalPassFailure();
  }
};

template <template <typename> class Generated, typename Op, auto step>
struct Plain : ForEach<Generated<Plain<Generated, Op, step>>, Op> {
  LogicalResult runOn(Op op) override { return step(op); }
};

template <template <typename> class Generated,
          LogicalResult (*step)(smm::GemmOp, int)>
struct WithSms : ForEach<Generated<WithSms<Generated, step>>, smm::GemmOp> {
  using ForEach<Generated<WithSms>, smm::GemmOp>::ForEach;
  LogicalResult runOn(smm::GemmOp gemm) override {
    return step(gemm, this->multiprocessors);
  }
};

template <template <typename> class Generated, typename Op, auto step>
struct WithArch : ForEach<Generated<WithArch<Generated, Op, step>>, Op> {
  using ForEach<Generated<WithArch>, Op>::ForEach;
  LogicalResult runOn(Op op) override {
    FailureOr<Arch> arch = orDiagnose(op, parseArch(this->arch));
    return failed(arch) ? failure() : step(op, *arch);
  }
};

struct ConvertToNvvm : impl::ConvertToNvvmPassBase<ConvertToNvvm> {
  void getDependentDialects(DialectRegistry &registry) const override {
    registerBackendDialects(registry);
  }
  void runOnOperation() override {
    if (failed(convertToNvvm(getOperation())))
      signalPassFailure();
  }
};

struct KernelStep {
  StringRef name;
  std::unique_ptr<Pass> (*create)();
  LogicalResult (*run)(KernelOp);
  bool shapes;
  /// A list of passes may leave it out, and the next one then runs it.
  bool implied;
};

LogicalResult runSteps(KernelOp kernel, StringRef last);

template <template <typename> class Generated>
struct KernelPass : ForEach<Generated<KernelPass<Generated>>, KernelOp> {
  LogicalResult runOn(KernelOp kernel) override {
    return runSteps(kernel, this->getArgument());
  }
};

/// Steps that cannot fail return nothing.
template <auto function, typename... Args>
LogicalResult call(Args &...args) {
  if constexpr (std::is_void_v<decltype(function(args...))>)
    return function(args...), success();
  else
    return function(args...);
}

template <template <typename> class Generated, auto function>
KernelStep step(bool implied = false) {
  constexpr bool shapes = !std::is_invocable_v<decltype(function), KernelOp>;
  auto run = [](KernelOp kernel) -> LogicalResult {
    if constexpr (shapes) {
      FailureOr<Plan> plan = planOf(kernel);
      return failed(plan) ? failure() : call<function>(kernel, *plan);
    } else {
      return call<function>(kernel);
    }
  };
  return {KernelPass<Generated>::getArgumentName(),
          []() -> std::unique_ptr<Pass> {
            return std::make_unique<KernelPass<Generated>>();
          },
          run, shapes, implied};
}

/// After the last step that shapes it, a kernel stands alone.
void finishShaping(KernelOp kernel, const Plan &plan) {
  prefetchLead(kernel, plan);
  eraseGemmOf(kernel);
}

LogicalResult lowerMma(KernelOp kernel) {
  switch (targetOf(kernel).core) {
  case TensorCore::Wgmma:
    return lowerToWgmma(kernel);
  case TensorCore::Tcgen05:
    return lowerToTcgen05(kernel);
  case TensorCore::MmaSync:
    break;
  }
  return lowerToMmaSync(kernel);
}

ArrayRef<KernelStep> kernelSteps() {
  using namespace impl;
  constexpr bool implied = true;
  static const KernelStep steps[] = {
      step<ApplyScalesPassBase, applyScales>(),
      step<ConvertOperandsPassBase, convertOperands>(),
      step<InlineEpiloguePassBase, inlineEpilogue>(),
      step<SplitKPassBase, splitK>(),
      step<OffloadStoresPassBase, offloadStores>(implied),
      step<StageAccumulatorsPassBase, stageAccumulators>(),
      step<OverlapMmasPassBase, overlapMmas>(implied),
      step<ZeroSumsPassBase, zeroSums>(implied),
      step<AlternateTeamsPassBase, alternateTeams>(implied),
      step<ListGroupsPassBase, listGroups>(implied),
      step<PrefetchLeadPassBase, finishShaping>(implied),
      step<LowerLoopsPassBase, lowerLoops>(),
      step<LowerMmaPassBase, lowerMma>(),
      step<LowerConversionsPassBase, lowerConversions>(),
      step<LowerExpansionPassBase, lowerExpansion>(),
      step<LowerFoldPassBase, lowerFold>(implied),
      step<LowerPromotionPassBase, lowerPromotion>(),
      step<LowerSweepsPassBase, lowerSweeps>(implied),
      step<LowerStoresPassBase, lowerStores>(),
      step<LowerScalesPassBase, lowerScales>(implied),
      step<AllocateMemoryPassBase, allocateMemory>(),
      step<LowerChannelsPassBase, lowerChannels>(),
      step<LowerGroupsPassBase, lowerGroups>(implied),
      step<LowerGathersPassBase, lowerGathers>(implied),
      step<LowerTransfersPassBase, lowerTransfers>(),
      step<LowerKernelPassBase, lowerKernel>()};
  return steps;
}

LogicalResult runSteps(KernelOp kernel, StringRef last) {
  if (failed(orDiagnose(kernel, parseArch(kernel.getArch()))))
    return failure();
  ArrayRef<KernelStep> all = kernelSteps();
  const KernelStep *end =
      find_if(all, [&](const KernelStep &step) { return step.name == last; });
  auto nameBefore = [&](const KernelStep *step) {
    return step == all.begin() ? StringRef(buildPipelineName) : step[-1].name;
  };
  std::optional<StringRef> after = kernel.getAfter();
  const KernelStep *first = end++;
  while (first != all.begin() && after != nameBefore(first) &&
         first[-1].implied)
    --first;
  // A skipped step would leave a kernel that runs and is wrong.
  if (after && after != nameBefore(first))
    return kernel.emitOpError()
           << "is the output of " << *after << ", but " << last
           << " takes that of " << nameBefore(first);
  if (after)
    kernel.setAfter(last);
  for (const KernelStep &step : ArrayRef(first, end))
    if ((after || !step.shapes) && failed(step.run(kernel)))
      return failure();
  return success();
}

using Passes = SmallVector<std::unique_ptr<Pass>, 32>;

Passes createPasses(const std::string &arch = "sm_100a", unsigned sms = 0) {
  using namespace impl;
  using smm::GemmOp;
  constexpr LogicalResult (*place)(GemmOp, Arch) = placeScales;
  Passes passes;
  auto add = [&](auto pass) { passes.push_back(std::move(pass)); };
  add(std::make_unique<WithArch<PlaceScalesPassBase, GemmOp, place>>(
      PlaceScalesPassOptions{arch}));
  add(std::make_unique<WithSms<SelectSchedulePassBase, selectSchedule>>(
      SelectSchedulePassOptions{sms}));
  add(std::make_unique<WithSms<SplitFoldPassBase, splitFold>>(
      SplitFoldPassOptions{sms}));
  add(std::make_unique<Plain<OrientPassBase, GemmOp, orient>>());
  add(std::make_unique<Plain<BuildPipelinePassBase, GemmOp, buildPipeline>>());
  add(std::make_unique<
      Plain<SplitQuantizePassBase, smm::QuantizeOp, splitQuantize>>());
  add(std::make_unique<
      WithArch<BuildQuantizePassBase, SymbolOpInterface, buildQuantizer>>(
      BuildQuantizePassOptions{arch}));
  for (const KernelStep &step : kernelSteps())
    add(step.create());
  add(std::make_unique<ConvertToNvvm>());
  return passes;
}

/// Adds the passes from `first` to `last`. False if there is no `last`.
bool addPasses(OpPassManager &manager, Passes passes, StringRef first,
               StringRef last) {
  bool started = false;
  for (std::unique_ptr<Pass> &pass : passes) {
    StringRef name = pass->getArgument();
    started |= name == first;
    if (started)
      manager.addPass(std::move(pass));
    if (started && name == last)
      return true;
  }
  return false;
}

void registerPipeline(StringRef name, StringRef summary, StringRef first,
                      StringRef last) {
  struct Options : PassPipelineOptions<Options> {
    Option<std::string> arch{*this, "arch", llvm::cl::desc("The target"),
                             llvm::cl::init("sm_100a")};
    Option<std::string> through{*this, "through",
                                llvm::cl::desc("The last pass to run")};
  };
  registerPassPipeline(
      name, summary,
      [=](OpPassManager &manager, StringRef text,
          function_ref<LogicalResult(const Twine &)> fail) {
        Options options;
        if (failed(options.parseFromString(text)))
          return failure();
        if (!addPasses(manager, createPasses(options.arch), first,
                       options.through.empty() ? last : options.through))
          return fail("through is '" + options.through +
                      "', but must name a pass; see --help");
        return success();
      },
      [](function_ref<void(const detail::PassOptions &)> show) {
        show(Options());
      });
}

} // namespace

void registerDialects(DialectRegistry &registry) {
  registry.insert<smm::SmmDialect, tile::TileDialect>();
  registerBackendDialects(registry);
}

void registerPasses() {
  for (size_t i = 0, count = createPasses().size(); i < count; ++i)
    registerPass([i] { return std::move(createPasses()[i]); });
  registerPipeline("smm-lower", "Run all passes in order", "smm-place-scales",
                   "tile-convert-to-nvvm");
  registerPipeline("smm-lower-quantize",
                   "Turn quantising, dequantising and swizzling into functions",
                   "smm-build-quantize", "tile-lower-kernel");
}

LogicalResult runPasses(ModuleOp module, Target target, Stage stage,
                        LaunchDescription &launch) {
  auto run = [&](StringRef first, StringRef last) {
    PassManager manager(module.getContext());
    // The lit tests verify each pass's output; here it would only cost time.
    manager.enableVerifier(false);
    addPasses(manager,
              createPasses(toString(target.arch).str(), target.multiprocessors),
              first, last);
    return manager.run(module);
  };
  if (stage < Stage::Nvvm)
    return run("smm-place-scales", stage == Stage::Smm ? "smm-select-schedule"
                                                       : "tile-prefetch-lead");
  if (failed(run("smm-place-scales", "tile-lower-transfers")))
    return failure();
  for (KernelOp kernel : module.getOps<KernelOp>())
    if (failed(addLaunch(kernel, launch)))
      return failure();
  return run("tile-lower-kernel", "tile-convert-to-nvvm");
}

} // namespace scalemm
