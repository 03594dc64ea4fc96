# Each of these runs twice: on the stand-in, and on the real driver, where no GPU means a skip.
foreach(name arrays graphs kernels life order products)
  weft_test(gpu_${name} ${name}.c)
  target_link_libraries(test_gpu_${name} PRIVATE ${CMAKE_DL_LIBS})
  weft_on_stand_in(gpu_${name})
  set_property(TEST gpu_${name} APPEND PROPERTY ENVIRONMENT STAND_IN_MEGABYTES=512)

  add_test(NAME gpu_${name}.real COMMAND test_gpu_${name})
  set_tests_properties(gpu_${name}.real PROPERTIES TIMEOUT 120 SKIP_RETURN_CODE 77 RESOURCE_LOCK gpu
                       ENVIRONMENT XDG_CACHE_HOME=${PROJECT_BINARY_DIR}/tests/cache)
endforeach()

weft_test(gpu_refusals refusals.c)
weft_on_stand_in(gpu_refusals)

find_path(CUDA_HEADERS cudaTypedefs.h HINTS ENV CUDA_PATH /usr/local/cuda PATH_SUFFIXES include)
if(CUDA_HEADERS AND EXISTS ${CUDA_HEADERS}/cublas_v2.h AND EXISTS ${CUDA_HEADERS}/nvrtc.h)
  weft_test(gpu_table table.c INTERNAL)
  target_include_directories(test_gpu_table SYSTEM PRIVATE ${CUDA_HEADERS})
else()
  add_test(NAME gpu_table COMMAND ${CMAKE_COMMAND} -E echo "skipped: no CUDA toolkit")
  set_tests_properties(gpu_table PROPERTIES SKIP_REGULAR_EXPRESSION skipped)
endif()
