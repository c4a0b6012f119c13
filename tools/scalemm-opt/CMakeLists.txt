add_executable(scalemm-opt scalemm-opt.cpp)
target_link_libraries(scalemm-opt PRIVATE scalemm_compiler MLIROptLib)
