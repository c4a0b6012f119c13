// Expects a kernel whose roles hold only instructions. Leaves an llvm.func in
// which each role is a branch on the warp's index, and no tile op.

#include "compiler/emit/Cluster.h"
#include "compiler/emit/Instructions.h"
#include "compiler/passes/lower/Lowering.h"
#include "compiler/problem/Hardware.h"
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
  KernelLowering(KernelOp kernel, KernelSignature signature)
      : kernel(kernel), b(kernel),
        roles(llvm::to_vector(kernel.getOps<RoleOp>())),
        signature(std::move(signature)) {}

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
        LLVM::Linkage::External, (kernel.getEntry() + "_shared").str(),
        Attribute(), /*alignment=*/1024, sharedSpace);
    b.setInsertionPointToStart(kernel.getBody());
    shared = LLVM::PtrToIntOp::create(b, b.getI32Type(),
                                      LLVM::AddressOfOp::create(b, global));
    warp = ptx::warpInCta(b);
  }

  /// The second warp does this while the first initialises the barriers.
  void prefetchMaps() {
    SmallVector<TensorMapOp> maps = findAll<TensorMapOp>(kernel);
    if (maps.empty())
      return;
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointAfter(maps.back());
    b.when(b(warp).equals(1), [&] {
      b.when(ptx::elect(b), [&] {
        for (TensorMapOp map : maps)
          ptx::prefetchTensorMap(b, b.address(map));
      });
    });
  }

  void allocateTensorMemory() {
    if (!kernel.getTensorColumns())
      return;
    Int word = b(shared) + *kernel.getTensorAddressOffset();
    b.when(b(warp).equals(0), [&] {
      ptx::allocateTensorMemory(b, word, *kernel.getTensorColumns(),
                                kernel.getPair());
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
    if (kernel.getPair()) {
      ptx::arriveAtCluster(b);
      ptx::awaitCluster(b);
    } else {
      ptx::syncCta(b);
    }
    b.when(b(warp).equals(0), [&] {
      ptx::fenceAfterSync(b);
      ptx::freeTensorMemory(b, b(tensor), *kernel.getTensorColumns(),
                            kernel.getPair());
    });
  }

  void lowerAddresses() {
    for (AddressOp op : findAll<AddressOp>(kernel)) {
      if (isa<tile::MapType>(op.getOf().getType()))
        continue;
      auto buffer = op.getOf().getDefiningOp<BufferOp>();
      int offset = buffer ? *buffer.getOffset()
                          : *op.getOf().getDefiningOp<ChannelOp>().getOffset();
      bool inTensor = buffer && buffer.getType().getLayout() == Layout::Tensor;
      KernelBuilder here(op);
      op.replaceAllUsesWith(Value(here(inTensor ? tensor : shared) + offset));
      op.erase();
    }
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
    lowerEach<ThreadOp>(role, [&](KernelBuilder &at, ThreadOp op) {
      op.replaceAllUsesWith(
          Value(ptx::threadInCta(at) - firstWarp * hardware::warpThreads));
    });
    Int here =
        role.getOnly() ? Cluster(b).is(*role.getOnly()) : b.boolean(true);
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
    SmallVector<RoleOp> ordered = roles;
    llvm::sort(ordered, [](RoleOp x, RoleOp y) {
      return x.getWarps() == y.getWarps() ? x->isBeforeInBlock(y)
                                          : x.getWarps() > y.getWarps();
    });
    int widest = ordered.front().getWarps();
    if (widest == kernel.getWarps())
      return inlineRole(ordered.front(), 0);
    b.when(
        b(warp) < widest,
        [&] {
          if (kernel.getRegisters())
            ptx::setRegisters(b, *kernel.getRegisters(), true);
          inlineRole(ordered.front(), 0);
        },
        [&] {
          if (kernel.getSpareRegisters())
            ptx::setRegisters(b, *kernel.getSpareRegisters(), false);
          chainRoles(ArrayRef(ordered).drop_front(), widest);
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
        b, kernel.getEntry(),
        LLVM::LLVMFunctionType::get(LLVM::LLVMVoidType::get(b.getContext()),
                                    types));
    function->setAttr("nvvm.kernel", b.getUnitAttr());
    // Without both bounds, ptxas drops setmaxnreg.
    bool fewer = llvm::any_of(kernel.getOps<GridWorkOp>(), [](GridWorkOp work) {
      return bool(work.getWarps());
    });
    function->setAttr(
        fewer ? "nvvm.maxntid" : "nvvm.reqntid",
        b.getDenseI32ArrayAttr(kernel.getWarps() * hardware::warpThreads));
    function->setAttr("nvvm.minctasm",
                      b.getI32IntegerAttr(kernel.getResident()));
    Block *entry = function.addEntryBlock(b);
    entry->getOperations().splice(entry->end(),
                                  kernel.getBody()->getOperations());
    b.appendTo(entry, [&] { LLVM::ReturnOp::create(b, ValueRange()); });

    for (auto [op, index] : signature.uses) {
      Value value = entry->getArgument(index);
      if (!isa<TensorMapOp>(op)) {
        op->getResult(0).replaceAllUsesWith(value);
        continue;
      }
      Type bytes = LLVM::LLVMArrayType::get(b.getI8Type(), tensorMapBytes);
      function.setArgAttr(index, "llvm.byval", TypeAttr::get(bytes));
      function.setArgAttr(index, "llvm.align", b.getI64IntegerAttr(64));
      // Otherwise the map is silently copied to local memory.
      function.setArgAttr(index, "nvvm.grid_constant", b.getUnitAttr());
      b.setInsertionPoint(op);
      value = LLVM::PtrToIntOp::create(b, b.getI64Type(), value);
      for (Operation *address : op->getUsers())
        address->getResult(0).replaceAllUsesWith(value);
    }
    // Only they themselves still use the tile ops that are left.
    SmallVector<Operation *> ops = findAll<Operation *>(function);
    for (Operation *op : llvm::reverse(ops))
      if (op->getDialect() == kernel->getDialect())
        op->erase();
    kernel.erase();
  }

  KernelOp kernel;
  KernelBuilder b;
  SmallVector<RoleOp> roles;
  /// Read before the roles change places, as the launch description was.
  KernelSignature signature;
  Value shared, tensor, warp;
};

} // namespace

LogicalResult lowerKernel(KernelOp kernel) {
  if (!kernel.getSharedBytes())
    return kernel.emitOpError(
        "has no shared_bytes; run tile-allocate-memory first");
  for (Operation *op : findAll<Operation *>(kernel))
    if (op->getDialect() == kernel->getDialect() &&
        !isa<KernelOp, RoleOp, DenseWorkOp, GridWorkOp, WorkspaceOp,
             ParameterOp, SizeOp, ViewOp, BufferOp, ChannelOp, TensorMapOp,
             AddressOp, AwaitPredecessorOp, WarpOp, TeamOp, ThreadOp,
             FragmentOp, ReadOp, WriteOp, CutsOp, WindowOp>(op))
      return op->emitOpError()
             << "is still in the kernel: its pass has not run, or "
             << kernel.getArch() << " has nothing like it";
  FailureOr<KernelSignature> signature = signatureOf(kernel);
  if (succeeded(signature))
    KernelLowering(kernel, *signature).run();
  return signature;
}

} // namespace scalemm
