target_sources(weft_objects PRIVATE
  cgroup_linux.c clock.c code_linux.c copy_linux.c counter.c crash.c error.c fork.c lock.c log.c map.c memory.c
  options.c pages_linux.c part.c setting.c)
target_sources(weft_objects PRIVATE interrupted_${CMAKE_SYSTEM_PROCESSOR}.c)
if(WEFT_CHECKED)
  target_sources(weft_objects PRIVATE chaos.c)
endif()
