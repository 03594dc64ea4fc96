# One folder for each part. Every test is a process with a time-out.
pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

# ctest runs this file first. The option keeps older leak checkers from crashing; see docs/sanitizers.md.
file(WRITE ${PROJECT_BINARY_DIR}/CTestCustom.cmake
     [[set(ENV{ASAN_OPTIONS} "intercept_tls_get_addr=0 $ENV{ASAN_OPTIONS}")]])

# weft_test(NAME SOURCE... [INTERNAL|SHARED]): a cmocka program on the shared library, as users
# link it. A SHARED one does so even with WEFT_STATIC_TESTS.
# An INTERNAL one links the static library, and may include the layers' own headers.
function(weft_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "INTERNAL;SHARED" "" "")
  set(static $<OR:$<BOOL:${test_INTERNAL}>,$<BOOL:${WEFT_STATIC_TESTS}>>)
  if(test_SHARED)
    set(static 0)
  endif()
  add_executable(test_${name} ${test_UNPARSED_ARGUMENTS})
  set_target_properties(test_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  target_include_directories(test_${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(test_${name} PRIVATE
    $<IF:${static},weft::static,weft::weft> PkgConfig::CMOCKA m)
  add_test(NAME ${name} COMMAND test_${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 120 SKIP_RETURN_CODE 77)
  if(WEFT_LEFT_OUT_FILE)
    target_compile_definitions(test_${name} PRIVATE TEST_NAME="${name}")
    cmake_language(DEFER CALL weft_leave_out)
  endif()
endfunction()

add_library(test_cxx SHARED cxx.cpp)
# C programs link it, and so lack the sanitizer's checks for C++.
target_compile_options(test_cxx PRIVATE $<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=function,vptr>)
set_target_properties(test_cxx PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/lib)

file(GLOB parts CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(part ${parts})
  cmake_path(GET part PARENT_PATH folder)
  cmake_path(GET folder FILENAME name)
  if(NOT ${name}/ IN_LIST WEFT_LEFT_OUT)
    add_subdirectory(${folder})
  endif()
endforeach()
