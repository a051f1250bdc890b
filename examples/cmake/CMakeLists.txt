cmake_minimum_required(VERSION 3.19)
project(example LANGUAGES CXX CUDA)
include(../../crates/warplink/cmake/Warplink.cmake)

set(CMAKE_CUDA_SEPARABLE_COMPILATION ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

# Both the shared library and the program take device code from the static one.
add_library(vectors STATIC scale.cu fill.cu)
add_library(squares SHARED squares.cu)
target_link_libraries(squares PRIVATE vectors)
add_executable(example main.cu)
target_link_libraries(example PRIVATE squares vectors)
