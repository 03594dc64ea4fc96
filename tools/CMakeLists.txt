# The weft command. It uses only the public API.
find_package(ZLIB REQUIRED)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)

add_library(weft_train OBJECT command_line.c
  train/blas.c train/block.c train/cpu.c train/data.c train/gpu.c train/group.c train/idx.c
  train/job.c train/kernel_text.S train/locate.c train/network.c train/options.c train/ranks.c
  train/report.c train/resident.c train/save.c train/system_${WEFT_SYSTEM}.c train/train.c)
target_include_directories(weft_train PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(weft_train PUBLIC weft::weft PkgConfig::JANSSON ZLIB::ZLIB ${CMAKE_DL_LIBS} m)
# These let Adam's loop be vectorized, and change no result.
set_source_files_properties(train/cpu.c PROPERTIES
  COMPILE_OPTIONS "-ftree-vectorize;-fno-math-errno;-fno-trapping-math")
set(embedded arithmetic.h ptx.cu common.cu block.cu resident_plan.h resident.cu group.cu learn.cu)
list(TRANSFORM embedded PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/train/)
set_source_files_properties(train/kernel_text.S PROPERTIES OBJECT_DEPENDS "${embedded}")

# One search path serves the build and the installed tree. To have room to rewrite it, CMake would
# end the build's with an empty entry, which means the current folder.
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)

add_executable(weft_command child_${WEFT_SYSTEM}.c main.c doctor/advice_${WEFT_SYSTEM}.c
  doctor/checks.c doctor/doctor.c doctor/isolate.c doctor/report.c doctor/variables.c)
if(WEFT_ON_GLIBC)
  target_sources(weft_command PRIVATE exec_glibc.c)
  add_dependencies(weft_command weft_libgc weft_openmp)
else()
  target_sources(weft_command PRIVATE exec_unsupported.c)
endif()
target_link_libraries(weft_command PRIVATE weft_train weft::jemalloc)
file(RELATIVE_PATH libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(weft_command PROPERTIES OUTPUT_NAME weft
                      INSTALL_RPATH "$ORIGIN/${libraries};$ORIGIN/../lib")
install(TARGETS weft_command)

# Only this module links MPI. `weft train` loads it as one of several ranks, from the folder of
# libweft.
if(NOT WIN32)
  find_package(MPI QUIET COMPONENTS C)
endif()
if(MPI_FOUND)
  add_library(weft-train-mpi MODULE train/transport_mpi.c)
  target_include_directories(weft-train-mpi PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(weft-train-mpi PRIVATE MPI::MPI_C)
  set_target_properties(weft-train-mpi PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  add_dependencies(weft_command weft-train-mpi)
  install(TARGETS weft-train-mpi LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
