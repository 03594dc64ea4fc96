weft_test(allocation allocation.c)
weft_test(finalizers finalizers.c)
weft_test(roots roots.c SHARED)

# The same variable in a library that links Weft, and in one that does not.
foreach(library linked unlinked)
  add_library(roots_${library} MODULE library.c)
  string(TOUPPER ${library} macro)
  target_compile_definitions(test_roots PRIVATE ${macro}_LIBRARY="$<TARGET_FILE:roots_${library}>")
  add_dependencies(test_roots roots_${library})
endforeach()
target_link_libraries(roots_linked PRIVATE -Wl,--no-as-needed weft::weft)
