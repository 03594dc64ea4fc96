target_sources(weft_objects PRIVATE futex_${WEFT_SYSTEM}.c)
