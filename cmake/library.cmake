# libweft, shared (weft::weft) and static (weft::static), from one set of objects.
# Each layer adds its sources to weft_objects.
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(WEFT_DEPS REQUIRED IMPORTED_TARGET hwloc>=2.5 libuv>=1.40)

add_library(weft_objects OBJECT)
set_target_properties(weft_objects PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(weft_objects PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(weft_objects PRIVATE WEFT_VERSION="${PROJECT_VERSION}")
target_compile_options(weft_objects PRIVATE -fno-semantic-interposition)
# The clean-ups of frames that a host's exception or pthread_cancel may unwind have to run.
target_compile_options(weft_objects PRIVATE -fexceptions)
target_link_libraries(weft_objects PRIVATE PkgConfig::WEFT_DEPS)

add_library(weft_shared SHARED $<TARGET_OBJECTS:weft_objects>)
if(NOT WEFT_SANITIZE_LIBRARY)
  target_compile_options(weft_objects PRIVATE -fno-sanitize=all)
  target_compile_options(weft_shared PRIVATE -fno-sanitize=all)
endif()
add_library(weft_static STATIC $<TARGET_OBJECTS:weft_objects>)
foreach(library weft_shared weft_static)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME weft)
  target_include_directories(${library} INTERFACE
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_link_libraries(${library} PRIVATE PkgConfig::WEFT_DEPS)
endforeach()
set_target_properties(weft_shared PROPERTIES
  EXPORT_NAME weft VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
set_target_properties(weft_static PROPERTIES EXPORT_NAME static)
add_library(weft::weft ALIAS weft_shared)
add_library(weft::static ALIAS weft_static)

# Linking this makes jemalloc the program's malloc, and gives Weft an arena in it. The sanitizers
# bring an allocator of their own, and on other C libraries it does nothing.
add_library(weft_jemalloc INTERFACE)
set_target_properties(weft_jemalloc PROPERTIES EXPORT_NAME jemalloc)
add_library(weft::jemalloc ALIAS weft_jemalloc)
if(WEFT_ON_GLIBC AND NOT WEFT_SANITIZE)
  target_link_libraries(weft_jemalloc INTERFACE
                        "-Wl,--push-state,--no-as-needed,-ljemalloc,--pop-state")
endif()

include(cmake/library_${WEFT_SYSTEM}.cmake)
