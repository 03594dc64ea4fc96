target_sources(weft_objects PRIVATE
  driver/discovery.c driver/driver.c driver/names_${WEFT_SYSTEM}.c
  stream/context.c stream/generation.c stream/stream.c stream/timing.c stream/wait.c
  memory/driver_pool.c memory/memory.c memory/pool.c
  compiler/cache.c compiler/compile.c compiler/image.c compiler/includes.c compiler/libc_headers.c
  queue/device.c queue/init.c queue/queue.c queue/work.c
  array/array.c array/strides.c array/transfer.c
  kernel/blas.c kernel/blas_handle.c kernel/graph.c kernel/kernel.c kernel/launch.c
  interop/dlpack.c interop/host_work.c)
