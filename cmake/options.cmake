# Build options, and the flags that they give to every target of the project.
include(GNUInstallDirs)

string(COMPARE EQUAL "${PROJECT_SOURCE_DIR}" "${CMAKE_SOURCE_DIR}" top_level)
option(WEFT_BUILD_TOOLS "Build the weft command" ${top_level})
option(WEFT_BUILD_TESTS "Build the tests, weft-stress and weft-bench" ${top_level})
option(WEFT_CHECKED "Check invariants, and let a seed add delays at delicate points" OFF)
option(WEFT_STATIC_TESTS "Link the tests and weft-stress with the static library" OFF)
option(WEFT_WERROR "Treat warnings as errors" OFF)
set(WEFT_SANITIZE "" CACHE STRING "thread, or address (with undefined behaviour)")
option(WEFT_SANITIZE_LIBRARY "Apply WEFT_SANITIZE to the library, and not only to its hosts" ON)

if(top_level AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_compile_definitions(_GNU_SOURCE WEFT_CHECKED=$<BOOL:${WEFT_CHECKED}>)
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers
                    -Wshadow -Wformat=2 -Wundef -Wvla
                    $<$<PLATFORM_ID:Linux>:-fstack-clash-protection> # Windows always has probes
                    "$<$<COMPILE_LANGUAGE:C>:-Wstrict-prototypes;-Wmissing-prototypes>"
                    $<$<BOOL:${WEFT_WERROR}>:-Werror>)

if(WEFT_SANITIZE STREQUAL "thread")
  set(WEFT_SANITIZE_FLAGS -fsanitize=thread)
elseif(WEFT_SANITIZE STREQUAL "address")
  set(WEFT_SANITIZE_FLAGS -fsanitize=address,undefined -fno-sanitize-recover=all)
elseif(WEFT_SANITIZE)
  message(FATAL_ERROR "WEFT_SANITIZE is '${WEFT_SANITIZE}'; it takes thread or address")
endif()
if(WEFT_SANITIZE)
  add_compile_options(${WEFT_SANITIZE_FLAGS} -fno-omit-frame-pointer)
  add_link_options(${WEFT_SANITIZE_FLAGS})
endif()
