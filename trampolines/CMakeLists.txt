target_sources(weft_objects PRIVATE
  call.c ctype.c signature.c slot.c tied.c abi_${WEFT_ABI}.c entry_${WEFT_ABI}.S)

# A short call deliberately calls targets of many types through one function type.
if(NOT WIN32)
  target_sources(weft_objects PRIVATE short_call_linux.c)
  set_source_files_properties(short_call_linux.c TARGET_DIRECTORY weft_objects PROPERTIES
    COMPILE_OPTIONS "$<$<C_COMPILER_ID:Clang>:-fno-sanitize=function>")
endif()
