target_sources(weft_objects PRIVATE
  array.c blas.c cache.c compile.c device.c driver.c graph.c kernel.c memory.c queue.c stream.c
  transfer.c)
