add_subdirectory(scalemm)
add_subdirectory(scalemm-opt)
