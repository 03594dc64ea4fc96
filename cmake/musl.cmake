# A toolchain file: builds on musl with Debian's musl-gcc. On Alpine no toolchain file is needed.
# .ci/dependencies builds the libraries that it needs into the default CMAKE_FIND_ROOT_PATH.
set(CMAKE_C_COMPILER musl-gcc)

get_filename_component(dependencies ${CMAKE_CURRENT_LIST_DIR}/../build-ci/for-musl ABSOLUTE)
set(CMAKE_FIND_ROOT_PATH ${dependencies})
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(ENV{PKG_CONFIG_LIBDIR} ${dependencies}/lib/pkgconfig)

set(CMAKE_BUILD_RPATH ${dependencies}/lib)

# Unlike Alpine's gcc, musl-gcc has no headers of the kernel, makes no index of the unwind tables, and
# has an unwinder that was built for glibc.
set(CMAKE_C_FLAGS_INIT "-idirafter ${dependencies}/include")
set(CMAKE_C_STANDARD_LIBRARIES_INIT
    "-Wl,--eh-frame-hdr,--whole-archive,${dependencies}/lib/libfind_object.a,--no-whole-archive")
