// Expects a kernel whose roles hold only instructions. Leaves an llvm.func in
// which each role is a branch on the warp's index, and no tile or smm op.

#include "compiler/emit/Cluster.h"
#include "compiler/emit/Instructions.h"
#include "compiler/passes/Passes.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;
using namespace scalemm::tile;

namespace scalemm {
namespace {

constexpr unsigned sharedSpace = 3;
constexpr int tensorMapBytes = 128;

void lowerFragments(KernelOp kernel) {
  for (FragmentOp fragment : findAll<FragmentOp>(kernel)) {
    KernelBuilder b(fragment);
    Value initial =
        fragment.getZeroed() ? b.f32(0) : ptx::undefined(b, b.getF32Type());
    SmallVector<ptx::Variable> registers;
    for (int i = 0; i < fragment.getType().getRegisters(); ++i)
      registers.emplace_back(b, b.getF32Type()).set(b, initial);
    for (Operation *user : llvm::to_vector(fragment->getUsers())) {
      b.setInsertionPoint(user);
      if (auto write = dyn_cast<WriteOp>(user))
        for (auto [variable, value] : llvm::zip(registers, write.getValues()))
          variable.set(b, value);
      for (auto [variable, value] : llvm::zip(registers, user->getResults()))
        value.replaceAllUsesWith(variable.get(b));
      user->erase();
    }
    fragment.erase();
  }
}

class KernelLowering {
public:
  KernelLowering(KernelOp kernel, const Plan &plan)
      : kernel(kernel), plan(plan), b(kernel),
        roles(llvm::to_vector(kernel.getOps<RoleOp>())),
        signature(signatureOf(kernel)) {}

  void run() {
    lowerFragments(kernel);
    lowerDependencies();
    declareSharedMemory();
    b.setInsertionPoint(roles.front());
    prefetchMaps();
    allocateTensorMemory();
    lowerAddresses();
    dispatchRoles();
    freeTensorMemory();
    moveIntoFunction();
  }

private:
  /// The load role lets the next kernel start only after its own wait. That
  /// kernel so finds all but this one ended, and tensor memory already taken.
  void lowerDependencies() {
    lowerEach<AwaitPredecessorOp>(kernel, [&](KernelBuilder &b, Operation *op) {
      ptx::awaitPredecessor(b);
      if (roles.front()->isAncestor(op))
        ptx::launchDependents(b);
    });
  }

  void declareSharedMemory() {
    auto global = LLVM::GlobalOp::create(
        b, LLVM::LLVMArrayType::get(b.getI8Type(), 0), /*isConstant=*/false,
        LLVM::Linkage::External, (kernel.getGemm() + "_shared").str(),
        Attribute(), /*alignment=*/1024, sharedSpace);
    b.setInsertionPointToStart(kernel.getBody());
    shared = LLVM::PtrToIntOp::create(b, b.getI32Type(),
                                      LLVM::AddressOfOp::create(b, global));
    warp = ptx::warpInCta(b);
  }

  /// The second warp does this while the first initialises the barriers.
  void prefetchMaps() {
    SmallVector<TensorMapOp> maps = findAll<TensorMapOp>(kernel);
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointAfter(maps.back());
    b.when(b(warp).equals(1), [&] {
      b.when(ptx::elect(b), [&] {
        for (TensorMapOp map : maps)
          ptx::prefetchTensorMap(b, map);
      });
    });
  }

  void allocateTensorMemory() {
    if (!kernel.getTensorColumns())
      return;
    Int word = b(shared) + *kernel.getTensorAddressOffset();
    b.when(b(warp).equals(0), [&] {
      ptx::allocateTensorMemory(b, word, *kernel.getTensorColumns(),
                                plan.schedule.pair);
    });
    ptx::fenceBeforeSync(b);
    ptx::syncCta(b);
    ptx::fenceAfterSync(b);
    tensor = ptx::loadShared(b, word, b.getI32Type(), 1).front();
  }

  void freeTensorMemory() {
    if (!tensor)
      return;
    ptx::syncWarp(b);
    ptx::fenceBeforeSync(b);
    // Neither CTA of a pair may free while the other still works.
    if (plan.schedule.pair) {
      ptx::arriveAtCluster(b);
      ptx::awaitCluster(b);
    } else {
      ptx::syncCta(b);
    }
    b.when(b(warp).equals(0), [&] {
      ptx::fenceAfterSync(b);
      ptx::freeTensorMemory(b, b(tensor), *kernel.getTensorColumns(),
                            plan.schedule.pair);
    });
  }

  void lowerAddresses() {
    lowerEach<AddressOp>(kernel, [&](KernelBuilder &b, AddressOp op) {
      auto buffer = op.getOf().getDefiningOp<BufferOp>();
      int offset = buffer ? *buffer.getOffset()
                          : *op.getOf().getDefiningOp<ChannelOp>().getOffset();
      Value base = buffer && buffer.getTensor() ? tensor : shared;
      op.replaceAllUsesWith(Value(b(base) + offset));
    });
    for (Operation &op : llvm::make_early_inc_range(*kernel.getBody()))
      if (isa<BufferOp, ChannelOp>(op))
        op.erase();
  }

  void inlineRole(RoleOp role, int firstWarp) {
    Int index = role.getWarps() == 1 ? b.i32(0) : b(warp) - firstWarp;
    Int team = b.i32(0);
    if (role.getTeams() > 1) {
      team = index / (role.getWarps() / role.getTeams());
      index = index % (role.getWarps() / role.getTeams());
    }
    lowerEach<WarpOp>(role, [&](KernelBuilder &, WarpOp op) {
      op.replaceAllUsesWith(Value(index));
    });
    lowerEach<TeamOp>(role, [&](KernelBuilder &, TeamOp op) {
      op.replaceAllUsesWith(Value(team));
    });
    Int here = role.getOnly() ? Cluster(b, plan.schedule).is(*role.getOnly())
                              : b.boolean(true);
    b.when(here, [&] {
      b.when(role.getElected() ? ptx::elect(b) : b.boolean(true), [&] {
        b.getInsertionBlock()->getOperations().splice(
            b.getInsertionPoint(), role.getBody()->getOperations());
      });
    });
  }

  void chainRoles(ArrayRef<RoleOp> rest, int firstWarp) {
    if (rest.empty())
      return;
    RoleOp role = rest.front();
    int end = firstWarp + role.getWarps();
    b.when(
        b(warp) < end, [&] { inlineRole(role, firstWarp); },
        [&] { chainRoles(rest.drop_front(), end); });
  }

  /// The widest role comes first, so roles of whole warpgroups stay aligned. It
  /// is the math role, and the others give it their registers.
  void dispatchRoles() {
    SmallVector<RoleOp> ordered;
    for (int warps = plan.mathWarps(); warps > 0; --warps)
      llvm::copy_if(roles, std::back_inserter(ordered),
                    [&](RoleOp role) { return int(role.getWarps()) == warps; });
    RegisterSplit split = plan.registers();
    bool trade = split.math != split.helper;
    b.when(
        b(warp) < plan.mathWarps(),
        [&] {
          if (trade)
            ptx::setRegisters(b, split.math, true);
          inlineRole(ordered.front(), 0);
        },
        [&] {
          if (trade)
            ptx::setRegisters(b, split.helper, false);
          chainRoles(ArrayRef(ordered).drop_front(), plan.mathWarps());
        });
  }

  void moveIntoFunction() {
    SmallVector<Type> types(signature.parameters.size());
    for (auto [op, index] : signature.uses)
      types[index] = isa<TensorMapOp>(op)
                         ? LLVM::LLVMPointerType::get(b.getContext())
                         : op->getResult(0).getType();
    b.setInsertionPoint(kernel);
    auto function = LLVM::LLVMFuncOp::create(
        b, kernel.getGemm(),
        LLVM::LLVMFunctionType::get(LLVM::LLVMVoidType::get(b.getContext()),
                                    types));
    function->setAttr("nvvm.kernel", b.getUnitAttr());
    // Without both bounds, ptxas drops setmaxnreg.
    function->setAttr("nvvm.reqntid", b.getDenseI32ArrayAttr(plan.threads()));
    function->setAttr("nvvm.minctasm", b.getI32IntegerAttr(1));
    Block *entry = function.addEntryBlock(b);
    entry->getOperations().splice(entry->end(),
                                  kernel.getBody()->getOperations());
    b.appendTo(entry, [&] { LLVM::ReturnOp::create(b, ValueRange()); });

    for (auto [op, index] : signature.uses) {
      Value value = entry->getArgument(index);
      if (isa<TensorMapOp>(op)) {
        Type bytes = LLVM::LLVMArrayType::get(b.getI8Type(), tensorMapBytes);
        function.setArgAttr(index, "llvm.byval", TypeAttr::get(bytes));
        function.setArgAttr(index, "llvm.align", b.getI64IntegerAttr(64));
        // Otherwise the map is silently copied to local memory.
        function.setArgAttr(index, "nvvm.grid_constant", b.getUnitAttr());
        b.setInsertionPoint(op);
        value = LLVM::PtrToIntOp::create(b, b.getI64Type(), value);
      }
      op->getResult(0).replaceAllUsesWith(value);
      op->erase();
    }
    for (RoleOp role : roles)
      role.erase();
    eraseSources();
  }

  /// Functions may serve several gemms, so they go with the last.
  void eraseSources() {
    Operation *module = kernel->getParentOp();
    for (auto gemm : findAll<smm::GemmOp>(module))
      if (gemm.getSymName() == kernel.getGemm())
        gemm.erase();
    kernel.erase();
    if (findAll<smm::GemmOp>(module).empty())
      for (auto function : findAll<smm::FunctionOp>(module))
        function.erase();
  }

  KernelOp kernel;
  const Plan &plan;
  KernelBuilder b;
  SmallVector<RoleOp> roles;
  /// Read before the roles change places, as the launch description was.
  KernelSignature signature;
  Value shared, tensor, warp;
};

} // namespace

void lowerKernel(KernelOp kernel, const Plan &plan) {
  KernelLowering(kernel, plan).run();
}

} // namespace scalemm
