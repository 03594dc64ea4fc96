target_sources(weft_objects PRIVATE
  # Allocating
  allocate.c heap.c large.c object.c outside.c page.c space.c type.c
  # Collecting
  barrier.c collect.c collection.c collector.c hooks.c mark.c policy.c roots.c
  static_data.c trace.c
  # What is let go
  ephemeron.c finalize.c finalizer_task.c link.c cleaner.c weak.c
  # For language hosts
  coroutine.c jit.c
  # Finding bugs
  explain.c verify.c)
