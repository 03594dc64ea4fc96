# The stand-in for a GPU (tests/stand_in). Weft finds it as it would a driver, on the library path.
set(WEFT_STAND_IN_DIR ${PROJECT_BINARY_DIR}/tests/stand_in/lib)

# weft_on_stand_in(TEST...): those tests, already added in this folder, run on the stand-in.
function(weft_on_stand_in)
  set_property(TEST ${ARGN} APPEND PROPERTY ENVIRONMENT CUDA_PATH= CUDA_VISIBLE_DEVICES=0
               LD_LIBRARY_PATH=${WEFT_STAND_IN_DIR} XDG_CACHE_HOME=${PROJECT_BINARY_DIR}/tests/cache)
endfunction()
