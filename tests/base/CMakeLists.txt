weft_test(settings settings.c INTERNAL)
weft_test(life_cycle life_cycle.c)
target_compile_options(test_life_cycle PRIVATE -fno-stack-clash-protection) # to jump a guard
weft_test(jemalloc jemalloc.c)
target_link_libraries(test_jemalloc PRIVATE weft::jemalloc)
weft_test(info info.c SHARED)
target_compile_definitions(test_info PRIVATE SETTINGS_PAGE="${PROJECT_SOURCE_DIR}/docs/settings.md")
