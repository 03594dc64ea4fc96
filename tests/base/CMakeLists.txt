weft_test(settings settings.c INTERNAL)
weft_test(life_cycle life_cycle.c)
set_source_files_properties(life_cycle.c PROPERTIES
                            COMPILE_OPTIONS -fno-stack-clash-protection) # to jump a guard
weft_test(jemalloc jemalloc.c)
target_link_libraries(test_jemalloc PRIVATE weft::jemalloc)
weft_test(info info.c SHARED)
target_compile_definitions(test_info PRIVATE SETTINGS_PAGE="${PROJECT_SOURCE_DIR}/docs/settings.md")
weft_test(guest guest.c)
