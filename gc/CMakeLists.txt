target_sources(weft_objects PRIVATE
  collect.c finalize.c finalizer_task.c heap.c large.c mark.c page.c policy.c roots.c space.c
  static_data_linux.c tie.c weak.c)
if(WEFT_CHECKED)
  target_sources(weft_objects PRIVATE verify.c)
endif()
