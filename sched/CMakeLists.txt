target_sources(weft_objects PRIVATE
  context/chunk.c context/fiber.c context/leak_check.c context/stack.c context/switch_${WEFT_ABI}.S
  context/stack_memory_${WEFT_SYSTEM}.c context/thread_stack_${WEFT_SYSTEM}.c
  thread/exception.c thread/hidden_${WEFT_ABI}.S thread/inspector.c
  thread/interrupt_${WEFT_SYSTEM}.c thread/on_demand.c
  thread/root_range.c thread/safepoint.c thread/sleeper_${WEFT_SYSTEM}.c thread/stop.c thread/task_table.c
  thread/thread.c thread/topology.c
  run/atfork_child.c run/attach.c run/call.c run/cancel.c run/core.c run/job.c run/monitor.c run/parker.c
  run/queue.c run/race.c run/random.c run/scheduler.c run/service.c run/suspend.c run/switch.c run/task.c
  run/task_hooks.c run/task_state.c run/timeline.c run/timer.c run/trim.c run/worker.c
  run/standby.c run/worker_loop.c
  sync/chan.c sync/group.c sync/lock.c sync/park.c
  parallel/fork_join.c parallel/grain.c parallel/loop.c parallel/reduce.c parallel/schedule.c
  parallel/isolating_schedule.c parallel/static_schedule.c parallel/team.c
  host/coroutine.c host/host_stack.c host/scan.c host/unwind.c
  io/address.c io/child_${WEFT_SYSTEM}.c io/descriptor_${WEFT_SYSTEM}.c io/disposition_${WEFT_SYSTEM}.c
  io/descriptor_lock.c io/device_${WEFT_SYSTEM}.c io/event_loop.c io/failure.c io/file.c io/net.c
  io/poll_set_${WEFT_SYSTEM}.c io/poller.c io/process.c io/resolver.c io/signal.c io/socket_${WEFT_SYSTEM}.c
  io/stream.c io/uv_system_${WEFT_SYSTEM}.c io/watch.c
  debug/crash_report.c debug/dump.c debug/holder.c debug/listener_${WEFT_SYSTEM}.c debug/sample_${WEFT_SYSTEM}.c
  debug/snapshot.c)
if(WIN32)
  target_sources(weft_objects PRIVATE io/command_line_windows.c)
else()
  target_sources(weft_objects PRIVATE thread/late_signal_linux.c)
endif()
