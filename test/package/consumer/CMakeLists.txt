# A project outside scalemm, which sees only its installed package.
cmake_minimum_required(VERSION 3.16)
project(consumer LANGUAGES CXX)

find_package(scalemm 0.1 REQUIRED)
add_executable(consumer Main.cpp)
target_link_libraries(consumer PRIVATE scalemm::scalemm)
