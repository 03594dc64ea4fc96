# <weft.hpp>.
foreach(name parallel sort tasks objects gpu)
  weft_test(cxx_${name} ${name}.cpp)
  target_compile_options(test_cxx_${name} PRIVATE -Wpedantic)
endforeach()
set_property(TEST cxx_parallel cxx_tasks PROPERTY LABELS scheduler)

add_test(NAME cxx_example COMMAND example-train)
set_tests_properties(cxx_example PROPERTIES TIMEOUT 120 PASS_REGULAR_EXPRESSION
  "^model 0 has the weight 1.448\nmodel 9 has the weight 2.997\nmodel 99 has the weight 3.000\n$")
weft_on_stand_in(cxx_gpu cxx_example)
add_test(NAME cxx_gpu.real COMMAND test_cxx_gpu)
set_tests_properties(cxx_gpu.real PROPERTIES TIMEOUT 120 SKIP_RETURN_CODE 77 RESOURCE_LOCK gpu
                     ENVIRONMENT XDG_CACHE_HOME=${PROJECT_BINARY_DIR}/tests/cache)
