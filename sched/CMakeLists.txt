target_sources(weft_objects PRIVATE
  alarm_linux.c call.c chan.c core.c dump.c held.c job.c local.c loop.c monitor.c mutex.c park.c
  queue.c scan.c scheduler.c service.c signal_linux.c stack.c suspend.c switch_x86_64.S table.c task.c
  thread.c timer.c topology.c worker.c world.c)
