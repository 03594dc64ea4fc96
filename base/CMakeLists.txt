target_sources(weft_objects PRIVATE
  os/code_${WEFT_SYSTEM}.c os/file_${WEFT_SYSTEM}.c os/folder_${WEFT_SYSTEM}.c
  os/library_${WEFT_SYSTEM}.c os/module_${WEFT_SYSTEM}.c os/pages_${WEFT_SYSTEM}.c os/probe.c
  os/probe_${WEFT_SYSTEM}.c os/race.c os/registers_${WEFT_ABI}.c os/symbol_${WEFT_SYSTEM}.c
  os/system_${WEFT_SYSTEM}.c os/thread_${WEFT_SYSTEM}.c
  unwind/backtrace.c unwind/frame_${WEFT_CPU}.c unwind/rule_${WEFT_SYSTEM}.c
  runtime/atfork.c runtime/crash.c runtime/error.c runtime/lock.c runtime/log.c runtime/map.c
  runtime/memory.c runtime/no_throw_${WEFT_SYSTEM}.c runtime/no_throw_${WEFT_ABI}.S
  runtime/options.c runtime/output.c runtime/setting.c runtime/subsystem.c runtime/sysinfo.c
  runtime/tree.c
  trace/checkpoint.c trace/json.c trace/ring.c trace/trace.c trace/trace_file.c)
if(WIN32)
  target_sources(weft_objects PRIVATE
    os/error_windows.c os/exit_hook_windows.c os/fault_windows.c os/path_windows.c
    os/process_exit_windows.c os/suspend_windows.c)
else()
  target_sources(weft_objects PRIVATE os/libc_${WEFT_LIBC}.c os/loader_${WEFT_LIBC}.c os/signal_linux.c)
endif()
if(WEFT_CHECKED)
  target_sources(weft_objects PRIVATE os/chaos.c)
endif()
