find_package(GTest REQUIRED)
include(GoogleTest)

add_subdirectory(lit)
add_subdirectory(simulator)
add_subdirectory(unit)
