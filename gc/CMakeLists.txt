target_sources(weft_objects PRIVATE
  heap/account.c heap/free_map.c heap/large.c heap/local.c heap/page.c heap/space.c heap/trim.c
  heap/type.c
  mark/barrier.c mark/cluster.c mark/drain.c mark/grey.c mark/index.c mark/mark.c
  mark/roots.c mark/table.c mark/trace.c mark/tracer.c
  weak/cleaner.c weak/coroutine.c weak/ephemeron.c weak/finalizer.c weak/finalizer_task.c
  weak/lifo.c weak/phases.c weak/queue.c weak/weak.c
  debug/explain.c debug/root_name.c debug/heap_snapshot.c debug/verify.c
  allocate.c cycle.c hooks.c idle.c init.c inspect.c jit.c object.c opaque.c policy.c
  root_memory.c trigger.c)
