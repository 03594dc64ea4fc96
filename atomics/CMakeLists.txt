target_sources(weft_objects PRIVATE futex_linux.c)
