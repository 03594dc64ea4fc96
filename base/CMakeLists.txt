target_sources(weft_objects PRIVATE
  cgroup_linux.c clock.c code_linux.c copy_linux.c counter.c crash.c error.c facts.c fork.c lock.c log.c
  map.c memory.c options.c pages_linux.c part.c probe_linux.c setting.c symbol_linux.c setting_text.c
  loader_linux.c thread_linux.c)
target_sources(weft_objects PRIVATE ring.c timeline.c trace_file.c trace_json.c)
target_sources(weft_objects PRIVATE interrupted_${CMAKE_SYSTEM_PROCESSOR}.c)
if(WEFT_CHECKED)
  target_sources(weft_objects PRIVATE chaos.c)
endif()
