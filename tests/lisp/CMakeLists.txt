# These run the example Lisp as a user would, from the folder of its programs.
foreach(name programs mistakes prompt gpu)
  weft_test(lisp_${name} ${name}.c)
  add_dependencies(test_lisp_${name} example-lisp)
  target_compile_definitions(test_lisp_${name} PRIVATE LISP="$<TARGET_FILE:example-lisp>")
  set_tests_properties(lisp_${name} PROPERTIES
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/examples/lisp/programs)
endforeach()
target_link_libraries(test_lisp_prompt PRIVATE util)

# The GPU's test runs on the stand-in, and again on the real driver, where no GPU means a skip.
weft_on_stand_in(lisp_gpu)
add_test(NAME lisp_gpu.real COMMAND test_lisp_gpu
         WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/examples/lisp/programs)
set_tests_properties(lisp_gpu.real PROPERTIES TIMEOUT 120 SKIP_RETURN_CODE 77 RESOURCE_LOCK gpu
                     ENVIRONMENT XDG_CACHE_HOME=${PROJECT_BINARY_DIR}/tests/cache)
