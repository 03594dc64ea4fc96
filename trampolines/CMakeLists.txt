target_sources(weft_objects PRIVATE
  call.c ctype.c signature.c slot.c tied.c
  abi_${CMAKE_SYSTEM_PROCESSOR}.c entry_${CMAKE_SYSTEM_PROCESSOR}.S)

# A short call deliberately calls targets of many types through one function type.
set_source_files_properties(call.c TARGET_DIRECTORY weft_objects PROPERTIES
  COMPILE_OPTIONS "$<$<C_COMPILER_ID:Clang>:-fno-sanitize=function>")
