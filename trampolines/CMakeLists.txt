target_sources(weft_objects PRIVATE
  abi_x86_64.c block.c cfunction.c entry_x86_64.S signature.c slot.c tied.c)
