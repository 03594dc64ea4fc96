# Most of these run the weft command as a user would, on files that they make.
if(NOT WEFT_BUILD_TOOLS)
  return()
endif()
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)

add_library(train_harness OBJECT harness.c reference.c)
target_include_directories(train_harness PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(train_harness PUBLIC weft::weft PkgConfig::CMOCKA PkgConfig::JANSSON)

foreach(name options data save cpu blas gpu mpi)
  weft_test(train_${name} ${name}.c)
  target_link_libraries(test_train_${name} PRIVATE train_harness)
  add_dependencies(test_train_${name} weft_command)
endforeach()

# Debian installs each build of OpenBLAS in a folder of its own.
set(WEFT_OTHER_BLAS /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE} CACHE PATH
    "The folder in which tests look for openblas-serial and openblas-openmp")
target_compile_definitions(test_train_blas PRIVATE
  OTHER_BLAS="${WEFT_OTHER_BLAS}" SANITIZED=$<BOOL:${WEFT_SANITIZE}>)
set_tests_properties(train_blas PROPERTIES LABELS once)

weft_test(train_gradient gradient.c)
target_link_libraries(test_train_gradient PRIVATE weft_train)

# The GPU's tests run on the stand-in, and again on the real driver, where no GPU means a skip.
weft_on_stand_in(train_gpu)
set_tests_properties(train_gpu PROPERTIES TIMEOUT 300)
add_test(NAME train_gpu.real COMMAND test_train_gpu)
set_tests_properties(train_gpu.real PROPERTIES TIMEOUT 300 SKIP_RETURN_CODE 77 RESOURCE_LOCK gpu)

target_compile_definitions(test_train_mpi PRIVATE
  WITH_MPI=$<TARGET_EXISTS:weft-train-mpi> SANITIZED=$<BOOL:${WEFT_SANITIZE}>)
weft_on_stand_in(train_mpi)
set_tests_properties(train_mpi PROPERTIES LABELS once)
