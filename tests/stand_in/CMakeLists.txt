# libcuda, cuBLAS and NVRTC for a machine with no GPU. See stand_in.h.
# Kernels are compiled by g++, whichever compiler builds Weft. A cross build uses its own.
if(CMAKE_CROSSCOMPILING)
  set(cross_compiler ${CMAKE_CXX_COMPILER})
endif()
find_program(STAND_IN_COMPILER NAMES ${cross_compiler} g++ REQUIRED)

set(cuda_dll nvcuda)
set(cublas_dll cublas64_13)
set(nvrtc_dll nvrtc64_130_0)
set(older_nvrtc_dll older_nvrtc)
add_compile_definitions(DRIVER_FILE="$<IF:$<BOOL:${WIN32}>,nvcuda.dll,libcuda.so.1>")
if(WIN32)
  set(link_options "-s -static -mno-stack-arg-probe")
elseif(WEFT_ON_GLIBC)
  set(link_options -Wl,--as-needed)
else()
  set(link_options "-nostdlib -fno-threadsafe-statics") # the C++ compiler may be one for glibc
endif()

function(stand_in_library name version)
  add_library(stand_in_${name} SHARED ${ARGN})
  set_target_properties(stand_in_${name} PROPERTIES OUTPUT_NAME ${name} SOVERSION ${version}
    LIBRARY_OUTPUT_DIRECTORY ${WEFT_STAND_IN_DIR} C_VISIBILITY_PRESET default)
  if(WIN32)
    set_target_properties(stand_in_${name} PROPERTIES PREFIX "" OUTPUT_NAME ${${name}_dll}
      RUNTIME_OUTPUT_DIRECTORY ${WEFT_STAND_IN_DIR})
  endif()
  target_include_directories(stand_in_${name} PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
  # It borrows base/runtime/list.h, whose checks report through libweft.
  target_compile_options(stand_in_${name} PRIVATE -Wno-missing-prototypes -UWEFT_CHECKED -DWEFT_CHECKED=0)
  if(NOT WEFT_SANITIZE_LIBRARY) # as the real ones are not instrumented
    target_compile_options(stand_in_${name} PRIVATE -fno-sanitize=all)
  endif()
  target_link_libraries(stand_in_${name} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
endfunction()

stand_in_library(cuda 1 compiler.c system_${WEFT_SYSTEM}.c context.c engine.c memory.c module.c stream.c)
stand_in_library(cublas 13 cublas.c)
target_link_libraries(stand_in_cublas PRIVATE stand_in_cuda)
target_compile_options(stand_in_cublas PRIVATE -O3)

# The version follows the prelude, so that no kernel cached for an older one is used.
# The older NVRTC has a name that nothing looks for, so a test sees it only by making a link to it.
stand_in_library(nvrtc 13 compiler.c nvrtc.c system_${WEFT_SYSTEM}.c)
stand_in_library(older_nvrtc 12 compiler.c nvrtc.c system_${WEFT_SYSTEM}.c)
add_dependencies(stand_in_nvrtc stand_in_older_nvrtc)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS prelude.hpp kernel.h)
file(MD5 ${CMAKE_CURRENT_SOURCE_DIR}/prelude.hpp prelude_hash)
string(SUBSTRING ${prelude_hash} 0 7 prelude_hash)
target_compile_definitions(stand_in_nvrtc PRIVATE PRELUDE_HASH=0x${prelude_hash}
                           ARCHITECTURES=75,80,90,100)
target_compile_definitions(stand_in_older_nvrtc PRIVATE PRELUDE_HASH=0x${prelude_hash}
                           ARCHITECTURES=50,61,70,75,80)
set_property(SOURCE compiler.c PROPERTY COMPILE_DEFINITIONS COMPILER="${STAND_IN_COMPILER}"
             PRELUDE="${CMAKE_CURRENT_SOURCE_DIR}/prelude.hpp" LINK_OPTIONS="${link_options}")
