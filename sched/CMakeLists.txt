target_sources(weft_objects PRIVATE
  # Threads, and stopping them
  call.c held.c last_thread_linux.c scan.c signal_linux.c thread.c thread_stack_linux.c topology.c worker.c world.c
  # Running tasks
  core.c queue.c run.c scheduler.c stack.c suspend.c switch.c table.c timeline.c
  switch_${CMAKE_SYSTEM_PROCESSOR}.S
  # Tasks
  cancel.c fault.c group.c local.c random.c survivor.c task.c
  # What hosts build their control flow on
  coroutine.c exception_linux.c fence.c host_stack.c task_hooks.c unwind.c
  fence_${CMAKE_SYSTEM_PROCESSOR}.S
  # Forks and loops
  fork.c job.c loop.c loop_queued.c loop_split.c loop_static.c reduce.c
  # Waiting
  chan.c cond.c mutex.c once.c park.c rwlock.c select.c semaphore.c
  # Input and output
  descriptor_linux.c event_loop.c file.c io_wait.c poller_linux.c print.c request.c stream.c turn.c
  # Dumps
  backtrace.c dump.c dump_signal.c frame_rule.c pose_linux.c sighting.c
  frame_${CMAKE_SYSTEM_PROCESSOR}.c
  # The service thread
  monitor.c service.c timer.c)
