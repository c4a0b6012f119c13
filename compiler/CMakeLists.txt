# Problems and schedules. No MLIR, so a cache hit never loads it.
add_library(scalemm_problem STATIC
  problem/Formats.cpp
  problem/Function.cpp
  problem/Guard.cpp
  problem/Legality.cpp
  problem/Source.cpp
  quantize/Job.cpp
  schedule/Buffers.cpp
  schedule/CostModel.cpp
  schedule/Memory.cpp
  schedule/Plan.cpp
  schedule/Rules.cpp
  schedule/Schedule.cpp
  schedule/Select.cpp
  schedule/Workspace.cpp)
target_link_libraries(scalemm_problem PUBLIC LLVMSupport Threads::Threads)

# Cached cubins are keyed on a hash of everything that generates code.
file(GLOB_RECURSE generators CONFIGURE_DEPENDS *.cpp *.h
  ../dialects/*.cpp ../dialects/*.h ../dialects/*.td)
set(build_id ${CMAKE_CURRENT_BINARY_DIR}/BuildId.cpp)
add_custom_command(OUTPUT ${build_id}
  COMMAND ${CMAKE_COMMAND} "-DSOURCES=${generators}" -DOUTPUT=${build_id}
    -DSALT=${LLVM_PACKAGE_VERSION} -P ${CMAKE_CURRENT_SOURCE_DIR}/BuildId.cmake
  DEPENDS ${generators} BuildId.cmake COMMENT "Hashing the compiler" VERBATIM)

add_library(scalemm_compiler STATIC
  ${build_id}
  Compiler.cpp
  emit/Activations.cpp
  emit/Assembly.cpp
  emit/Cluster.cpp
  emit/Decoding.cpp
  emit/Fragment.cpp
  emit/Instructions.cpp
  emit/KernelBuilder.cpp
  emit/ScaleAccess.cpp
  passes/AllocateMemory.cpp
  passes/AlternateTeams.cpp
  passes/ApplyScales.cpp
  passes/BuildPipeline.cpp
  passes/ConvertOperands.cpp
  passes/Decisions.cpp
  passes/Epilogue.cpp
  passes/Function.cpp
  passes/Gemm.cpp
  passes/InlineEpilogue.cpp
  passes/LowerChannels.cpp
  passes/LowerConversions.cpp
  passes/LowerExpansion.cpp
  passes/LowerFold.cpp
  passes/LowerKernel.cpp
  passes/LowerLoops.cpp
  passes/LowerMma.cpp
  passes/LowerPromotion.cpp
  passes/LowerStores.cpp
  passes/LowerTransfers.cpp
  passes/OffloadStores.cpp
  passes/Pipeline.cpp
  passes/PrefetchLead.cpp
  passes/Signature.cpp
  passes/Skeleton.cpp
  passes/SplitFold.cpp
  passes/SplitK.cpp
  ptx/ConvertToNvvm.cpp
  ptx/EmitPtx.cpp
  quantize/Arithmetic.cpp
  quantize/Cast.cpp
  quantize/CastRows.cpp
  quantize/Dequantize.cpp
  quantize/Function.cpp
  quantize/Instructions.cpp
  quantize/Ops.cpp
  quantize/Passes.cpp
  quantize/Tile.cpp
  sm100/StageAccumulators.cpp
  sm100/Tcgen05.cpp
  sm90/OverlapMmas.cpp
  sm90/Wgmma.cpp)
# The passes run for milliseconds inside LLVM's optimised libraries, so
# optimising them harder would only slow the build.
target_compile_options(scalemm_compiler PRIVATE $<$<CONFIG:Release>:-O1>)
target_link_libraries(scalemm_compiler
  PUBLIC scalemm_problem
  PRIVATE scalemm_dialects MLIRArithToLLVM MLIRBuiltinToLLVMIRTranslation
    MLIRControlFlowToLLVM MLIRLLVMToLLVMIRTranslation MLIRMathToLLVM
    MLIRMathTransforms MLIRTransformUtils
    MLIRNVVMToLLVMIRTranslation MLIRParser MLIRPass MLIRSCFToControlFlow
    ${scalemm_llvm_libraries})
