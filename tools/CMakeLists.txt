add_subdirectory(scalemm-opt)
