# libgomp.so.1, on the public API. It has a folder to itself, so that the loader finds it only when
# `weft exec --openmp` or a host's run path names that.
add_library(weft_openmp SHARED
  affinity_format.c allocator.c barrier.c dependence.c fortran.c lock.c loop.c ordered.c places.c
  queue.c reduction.c region.c routines.c settings.c share.c target.c task.c taskloop.c team_pool.c)
add_library(weft::openmp ALIAS weft_openmp)
target_include_directories(weft_openmp PRIVATE ${PROJECT_SOURCE_DIR})
# The compiler declares the entry points itself, and symbols.map says which functions those are.
target_compile_options(weft_openmp PRIVATE -ftls-model=initial-exec -fno-plt -Wno-missing-prototypes
                                           -fno-semantic-interposition
                                   INTERFACE -fopenmp)
target_link_libraries(weft_openmp PUBLIC weft::weft)
target_link_options(weft_openmp PRIVATE LINKER:-z,nodelete LINKER:-z,now LINKER:-Bsymbolic
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/symbols.map)
set_target_properties(weft_openmp PROPERTIES OUTPUT_NAME gomp SUFFIX .so.1 EXPORT_NAME openmp
                      C_VISIBILITY_PRESET default INSTALL_RPATH "$ORIGIN/../.."
                      BUILD_WITH_INSTALL_RPATH ON # see tools/CMakeLists.txt
                      LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/symbols.map
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/weft/openmp)
install(TARGETS weft_openmp EXPORT weft LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/weft/openmp)

configure_file(weft-openmp.pc.in weft-openmp.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/weft-openmp.pc
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
