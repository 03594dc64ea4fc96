target_sources(weft_objects PRIVATE
  driver/discovery.c driver/driver.c
  stream/context.c stream/free.c stream/generation.c stream/stream.c stream/timing.c stream/wait.c
  memory/alias.c memory/driver_pool.c memory/memory.c memory/pool.c memory/trim.c memory/uses.c
  compiler/cache.c compiler/compile.c compiler/image.c compiler/includes.c compiler/libc_headers.c
  compiler/nvrtc.c
  queue/device.c queue/init.c queue/queue.c queue/recording.c queue/work.c
  array/array.c array/pinned.c array/strides.c array/transfer.c
  kernel/blas.c kernel/blas_handle.c kernel/graph.c kernel/kernel.c kernel/launch.c
  kernel/occupancy.c
  interop/adopt.c interop/dlpack.c interop/host_work.c)
