target_sources(weft_objects PRIVATE
  block.c call.c cfunction.c ctype.c handler.c parse.c signature.c slot.c tied.c
  abi_${CMAKE_SYSTEM_PROCESSOR}.c entry_${CMAKE_SYSTEM_PROCESSOR}.S)

# Short calls use one function type for many on purpose.
set_source_files_properties(call.c handler.c TARGET_DIRECTORY weft_objects PROPERTIES
  COMPILE_OPTIONS "$<$<C_COMPILER_ID:Clang>:-fno-sanitize=function>")
