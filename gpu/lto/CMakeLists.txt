cmake_minimum_required(VERSION 3.25)
project(lto LANGUAGES CUDA)

set(CMAKE_CUDA_SEPARABLE_COMPILATION ON)
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION ON CACHE BOOL "Optimize device code at link time")

add_library(steps STATIC steps.cu)
add_executable(lto main.cu)
target_link_libraries(lto PRIVATE steps)
