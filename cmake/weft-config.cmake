# find_package(weft) gives:
#   weft::weft      the shared library
#   weft::static    the static library, which needs pkg-config and the files of hwloc and libuv
#   weft::jemalloc  beside either: makes jemalloc the program's malloc, and gives Weft an arena in it
include(CMakeFindDependencyMacro)
find_dependency(Threads)

find_package(PkgConfig QUIET)
if(PKG_CONFIG_FOUND)
  pkg_check_modules(WEFT_DEPS QUIET IMPORTED_TARGET hwloc libuv)
endif()

include("${CMAKE_CURRENT_LIST_DIR}/weft-targets.cmake")
