# The rest of library.cmake on Windows.
target_compile_definitions(weft_objects PRIVATE _WIN32_WINNT=0x0a00 WIN32_LEAN_AND_MEAN)

# The two libraries share their objects, so the linker chooses the exports, and not dllexport.
set_target_properties(weft_shared PROPERTIES PREFIX "")
target_link_options(weft_shared PRIVATE -static-libgcc LINKER:--export-all-symbols
                    LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)

foreach(library weft_shared weft_static)
  target_link_libraries(${library} PRIVATE ws2_32 ntdll)
endforeach()

set(pc_system_libraries "-lws2_32 -lntdll") # for weft.pc
