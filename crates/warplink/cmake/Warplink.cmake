# Makes Warplink do the device links of a project. After project():
#
#   include(Warplink.cmake)
#
# Or, with no change to the project: cmake -DCMAKE_PROJECT_INCLUDE=/path/to/Warplink.cmake
# WARPLINK_EXECUTABLE names the program where it is not on PATH.

cmake_policy(PUSH)
cmake_policy(VERSION 3.18...4.1)
find_program(WARPLINK_EXECUTABLE warplink DOC "The Warplink linker" REQUIRED)

# Prints the status line, unless that has been printed. This file is read again for each project().
function(_warplink_report text)
  get_property(reported GLOBAL PROPERTY _WARPLINK_REPORTED)
  if(NOT text IN_LIST reported)
    set_property(GLOBAL APPEND PROPERTY _WARPLINK_REPORTED "${text}")
    message(STATUS "Warplink: ${text}")
  endif()
endfunction()

function(_warplink_report_if_unused)
  get_property(reported GLOBAL PROPERTY _WARPLINK_REPORTED)
  get_property(languages GLOBAL PROPERTY ENABLED_LANGUAGES)
  if(reported)
    return()
  elseif("CUDA" IN_LIST languages)
    _warplink_report("not in use, because CUDA was enabled in a subdirectory before Warplink.cmake was included")
  else()
    _warplink_report("not in use, because the project does not enable CUDA")
  endif()
endfunction()

# Changes the rules of the directory that is being read. Its subdirectories inherit them.
# The arguments are those of a variable's watcher.
function(_warplink_switch_over variable access)
  if(NOT access STREQUAL "MODIFIED_ACCESS" OR NOT CMAKE_CUDA_INFORMATION_LOADED)
    return()
  endif()
  # In the first run, CMake goes on to test the compiler and to save its device linker for later runs.
  # What it saves must not name Warplink. The size of a pointer is among the test's saved results.
  if(variable MATCHES "INFORMATION" AND CMAKE_CUDA_COMPILER_ID STREQUAL "Clang"
      AND NOT CMAKE_CUDA_SIZEOF_DATA_PTR AND NOT CMAKE_CUDA_COMPILER_FORCED)
    return()
  endif()
  set(status "in use for device links (${WARPLINK_EXECUTABLE})")
  if(CMAKE_GENERATOR MATCHES "Visual Studio")
    set(status "not in use, because Visual Studio runs the device link itself (the Ninja generator does not)")
  elseif(CMAKE_CUDA_COMPILER_ID STREQUAL "Clang")
    # Since version 20, clang by default embeds device code for a link that only clang can make.
    separate_arguments(flags NATIVE_COMMAND "${CMAKE_CUDA_FLAGS} ${_CMAKE_CUDA_RDC_FLAG}")
    execute_process(COMMAND "${CMAKE_CUDA_COMPILER}" ${flags} "-###" -nocudainc -nocudalib -x cuda -c "${CMAKE_CURRENT_FUNCTION_LIST_FILE}"
      OUTPUT_QUIET ERROR_VARIABLE commands)
    if(commands MATCHES "-fembed-offload-object")
      set(status "not in use, because clang's offloading driver links device code itself (add --no-offload-new-driver to CMAKE_CUDA_FLAGS)")
    else()
      # CMake runs nvlink itself. Warplink finds the toolkit by the ptxas beside it.
      set(bin "${CMAKE_BINARY_DIR}/CMakeFiles/warplink")
      file(MAKE_DIRECTORY "${bin}")
      file(CREATE_LINK "${WARPLINK_EXECUTABLE}" "${bin}/nvlink" SYMBOLIC)
      file(CREATE_LINK "${CMAKE_CUDA_COMPILER_TOOLKIT_ROOT}/bin/ptxas" "${bin}/ptxas" SYMBOLIC)
      # CMake puts this on a command line as it stands.
      set(CMAKE_CUDA_DEVICE_LINKER "'${bin}/nvlink'" PARENT_SCOPE)
    endif()
  else()
    set(command "\"${WARPLINK_EXECUTABLE}\" dlink \"--cuda-home=${CMAKE_CUDA_COMPILER_TOOLKIT_ROOT}\"")
    foreach(rule IN ITEMS CMAKE_CUDA_DEVICE_LINK_LIBRARY CMAKE_CUDA_DEVICE_LINK_EXECUTABLE)
      string(REPLACE "<CMAKE_CUDA_COMPILER>" "${command}" text "${${rule}}")
      set(${rule} "${text}" PARENT_SCOPE)
      string(FIND "${text}" "${command}" position)
      if(position EQUAL -1)
        set(status "not in use, because the project sets ${rule} to a command of its own")
      endif()
    endforeach()
  endif()
  _warplink_report("${status}")
endfunction()

if(CMAKE_CUDA_INFORMATION_LOADED)
  _warplink_switch_over("" MODIFIED_ACCESS)
endif()

get_property(_warplink_is_watching GLOBAL PROPERTY _WARPLINK_IS_WATCHING)
if(NOT _warplink_is_watching)
  set_property(GLOBAL PROPERTY _WARPLINK_IS_WATCHING TRUE)
  # CMake sets these in whichever directory enables CUDA: the first after that directory's rules, and
  # the second when it reads what it has saved of the compiler.
  variable_watch(CMAKE_CUDA_INFORMATION_LOADED _warplink_switch_over)
  variable_watch(CMAKE_CUDA_COMPILER_LOADED _warplink_switch_over)
  if(CMAKE_VERSION VERSION_GREATER_EQUAL 3.19)
    cmake_language(DEFER DIRECTORY "${CMAKE_SOURCE_DIR}" CALL _warplink_report_if_unused)
  endif()
endif()
unset(_warplink_is_watching)
cmake_policy(POP)
