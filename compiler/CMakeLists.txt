# Problems and schedules. No MLIR, so a cache hit never loads it.
add_library(scalemm_problem STATIC
  problem/Formats.cpp
  problem/Legality.cpp
  schedule/CostModel.cpp
  schedule/Memory.cpp
  schedule/Plan.cpp
  schedule/Schedule.cpp
  schedule/Select.cpp)
target_link_libraries(scalemm_problem PUBLIC LLVMSupport)
