# What Weft's own programs need on Windows. The top folder links it to all that follow.
add_library(weft_posix_code STATIC posix.c)
target_include_directories(weft_posix_code PUBLIC include)
target_compile_options(weft_posix_code PUBLIC "$<$<COMPILE_LANGUAGE:C,CXX>:SHELL:-include posix.h>")

add_library(weft_manifest OBJECT program.rc)
set_source_files_properties(program.rc PROPERTIES OBJECT_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/program.manifest)
set_property(TARGET weft_manifest PROPERTY COMPILE_OPTIONS "")

add_library(weft_posix INTERFACE)
set(is_program $<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>)
target_link_libraries(weft_posix INTERFACE weft_posix_code)
target_sources(weft_posix INTERFACE $<${is_program}:$<TARGET_OBJECTS:weft_manifest>>)
target_link_options(weft_posix INTERFACE $<${is_program}:LINKER:--stack,8388608>) # as on Linux
