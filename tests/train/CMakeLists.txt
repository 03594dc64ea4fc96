# Most of these run the weft command as a user would, on files that they make.
if(NOT WEFT_BUILD_TOOLS)
  return()
endif()
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)

add_library(train_harness OBJECT harness.c reference.c)
target_include_directories(train_harness PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(train_harness PUBLIC weft::weft PkgConfig::CMOCKA PkgConfig::JANSSON)

foreach(name options data save cpu gpu mpi)
  weft_test(train_${name} ${name}.c)
  target_link_libraries(test_train_${name} PRIVATE train_harness)
  add_dependencies(test_train_${name} weft_command)
endforeach()

weft_test(train_gradient gradient.c)
target_link_libraries(test_train_gradient PRIVATE weft_train)

# The GPU's tests run on the stand-in, and again on the real driver, where no GPU means a skip.
weft_on_stand_in(train_gpu)
add_test(NAME train_gpu.real COMMAND test_train_gpu)
set_tests_properties(train_gpu.real PROPERTIES TIMEOUT 300 SKIP_RETURN_CODE 77 RESOURCE_LOCK gpu)

target_compile_definitions(test_train_mpi PRIVATE
  WITH_MPI=$<TARGET_EXISTS:weft-train-mpi> SANITIZED=$<BOOL:${WEFT_SANITIZE}>)
weft_on_stand_in(train_mpi)
set_tests_properties(train_mpi PROPERTIES LABELS once)
