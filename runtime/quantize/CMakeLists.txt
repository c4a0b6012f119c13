add_library(scalemm_quantize STATIC Host.cpp OnDevice.cpp Recipe.cpp Rules.cpp)
target_link_libraries(scalemm_quantize PUBLIC scalemm_runtime)
