# Makes Warplink do the device links of a project. After project() or enable_language(CUDA):
#
#   include(Warplink.cmake)
#
# Or, with no change to the project: cmake -DCMAKE_PROJECT_INCLUDE=/path/to/Warplink.cmake
# WARPLINK_EXECUTABLE names the program where it is not on PATH.

find_program(WARPLINK_EXECUTABLE warplink DOC "The Warplink linker" REQUIRED)

function(_warplink_switch_over)
  if(CMAKE_CUDA_COMPILER_ID STREQUAL "Clang")
    # CMake runs nvlink itself. Warplink finds the toolkit by the ptxas beside it.
    set(bin "${CMAKE_BINARY_DIR}/CMakeFiles/warplink")
    file(MAKE_DIRECTORY "${bin}")
    file(CREATE_LINK "${WARPLINK_EXECUTABLE}" "${bin}/nvlink" SYMBOLIC)
    file(CREATE_LINK "${CMAKE_CUDA_COMPILER_TOOLKIT_ROOT}/bin/ptxas" "${bin}/ptxas" SYMBOLIC)
    set(CMAKE_CUDA_DEVICE_LINKER "${bin}/nvlink" PARENT_SCOPE)
  elseif(CMAKE_GENERATOR MATCHES "Visual Studio")
    message(FATAL_ERROR "Warplink cannot replace Visual Studio's device link; use the Ninja generator")
  elseif(CMAKE_CUDA_COMPILER_LOADED)
    set(command "\"${WARPLINK_EXECUTABLE}\" dlink \"--cuda-home=${CMAKE_CUDA_COMPILER_TOOLKIT_ROOT}\"")
    foreach(rule IN ITEMS CMAKE_CUDA_DEVICE_LINK_LIBRARY CMAKE_CUDA_DEVICE_LINK_EXECUTABLE)
      string(REPLACE "<CMAKE_CUDA_COMPILER>" "${command}" text "${${rule}}")
      set(${rule} "${text}" PARENT_SCOPE)
    endforeach()
  else()
    message(WARNING "Warplink is not used here: CUDA is not enabled")
  endif()
endfunction()

if(CMAKE_CUDA_COMPILER_LOADED)
  _warplink_switch_over()
elseif(CMAKE_VERSION VERSION_GREATER_EQUAL 3.19)
  # The project may enable CUDA later in this file.
  cmake_language(DEFER CALL _warplink_switch_over)
else()
  message(FATAL_ERROR "Include Warplink.cmake after CUDA is enabled")
endif()
