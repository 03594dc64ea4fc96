# A host's own bugs, which the sanitizers must see through Weft.
if(WEFT_SANITIZE STREQUAL "thread")
  weft_test(host_races races.c)
elseif(WEFT_SANITIZE STREQUAL "address")
  weft_test(collected_objects collected.c)
endif()
