target_sources(weft_objects PRIVATE
  acquire.c adopt.c alias.c array.c blas.c blas_handle.c cache.c compile.c context.c device.c
  dlpack.c driver.c driver_pool.c facts.c free.c generation.c graph.c image.c includes.c kernel.c
  launch.c libc_headers.c library.c memory.c nvrtc.c occupancy.c pinned.c pool.c queue.c recording.c
  stream.c strides.c timing.c transfer.c trim.c uses.c wait.c work.c)
