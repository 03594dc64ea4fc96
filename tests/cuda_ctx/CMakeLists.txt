# Each of these runs on the stand-in, and on the real driver, where no GPU means a skip; and on each
# with the primary context, and as NAME.worker with a context for each worker.
foreach(name arrays captures devices graphs headers imports interop kernels life order pinned products
             trimming)
  weft_test(gpu_${name} ${name}.c)
  target_link_libraries(test_gpu_${name} PRIVATE ${CMAKE_DL_LIBS})
  foreach(variant worker real real.worker)
    add_test(NAME gpu_${name}.${variant} COMMAND test_gpu_${name})
    set_tests_properties(gpu_${name}.${variant} PROPERTIES TIMEOUT 120 SKIP_RETURN_CODE 77)
  endforeach()
  set_tests_properties(gpu_${name}.real gpu_${name}.real.worker PROPERTIES
    RESOURCE_LOCK gpu ENVIRONMENT XDG_CACHE_HOME=${PROJECT_BINARY_DIR}/tests/cache)
  weft_on_stand_in(gpu_${name} gpu_${name}.worker)
  set_property(TEST gpu_${name} gpu_${name}.worker APPEND PROPERTY ENVIRONMENT
               STAND_IN_MEGABYTES=512 STAND_IN_DEVICES=3)
  set_property(TEST gpu_${name}.worker gpu_${name}.real.worker APPEND PROPERTY ENVIRONMENT
               WEFT_GPU_CONTEXTS=worker)
endforeach()
set_property(TEST gpu_arrays gpu_arrays.worker APPEND PROPERTY ENVIRONMENT STAND_IN_MEGABYTES=64)

weft_test(gpu_refusals refusals.c)
weft_on_stand_in(gpu_refusals)

weft_test(gpu_discovery discovery.c)
target_compile_definitions(test_gpu_discovery PRIVATE STAND_IN_DIR="${WEFT_STAND_IN_DIR}")
weft_on_stand_in(gpu_discovery)

find_path(CUDA_HEADERS cudaTypedefs.h HINTS ENV CUDA_PATH /usr/local/cuda PATH_SUFFIXES include)
if(CUDA_HEADERS AND EXISTS ${CUDA_HEADERS}/cublas_v2.h AND EXISTS ${CUDA_HEADERS}/nvrtc.h)
  weft_test(gpu_table table.c INTERNAL)
  target_include_directories(test_gpu_table SYSTEM PRIVATE ${CUDA_HEADERS})
else()
  add_test(NAME gpu_table COMMAND ${CMAKE_COMMAND} -E echo "skipped: no CUDA toolkit")
  set_tests_properties(gpu_table PROPERTIES SKIP_REGULAR_EXPRESSION skipped)
endif()

weft_test(gpu_images images.c INTERNAL)
target_link_libraries(test_gpu_images PRIVATE ${CMAKE_DL_LIBS})

weft_test(gpu_toolkit toolkit.c INTERNAL)
target_link_libraries(test_gpu_toolkit PRIVATE ${CMAKE_DL_LIBS})
