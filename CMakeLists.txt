cmake_minimum_required(VERSION 3.20)

# The version is written once, in the WEFT_VERSION_ macros.
file(STRINGS include/weft/runtime.h version REGEX "^#define WEFT_VERSION_(MAJOR|MINOR|PATCH) ")
string(REGEX MATCHALL "[0-9]+" version "${version}")
list(JOIN version . version)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS include/weft/runtime.h)

project(weft VERSION ${version} LANGUAGES C ASM
        DESCRIPTION "Tasks, garbage collection, cfunctions and CUDA for language hosts")

include(cmake/options.cmake)
include(cmake/library.cmake)
include(cmake/install.cmake)
include(cmake/stand_in.cmake)

# The layers, lowest first. Each may include only those before it.
add_subdirectory(atomics)
add_subdirectory(base)
add_subdirectory(sched)
add_subdirectory(gc)
add_subdirectory(trampolines)
add_subdirectory(cuda_ctx)

if(WEFT_BUILD_TOOLS OR WEFT_BUILD_TESTS)
  add_subdirectory(hosts/libgc)
  add_subdirectory(hosts/libgomp)
endif()
if(WEFT_BUILD_TOOLS)
  add_subdirectory(tools)
endif()
if(WEFT_BUILD_TESTS)
  enable_language(CXX)
  enable_testing()
  include(cmake/emulator.cmake)
  add_subdirectory(bench)
  add_subdirectory(examples)
  add_subdirectory(stress_tests)
  add_subdirectory(tests)
endif()
if(top_level)
  include(cmake/package.cmake)
endif()
