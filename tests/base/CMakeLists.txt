weft_test(settings settings.c INTERNAL)
weft_test(life_cycle life_cycle.c)
weft_test(jemalloc jemalloc.c)
target_link_libraries(test_jemalloc PRIVATE weft::jemalloc)
