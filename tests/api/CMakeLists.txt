# What programs that are already built rely on. The layouts are checked by compiling them.
add_library(api_layouts OBJECT layouts.c)
target_link_libraries(api_layouts PRIVATE weft::weft)

foreach(check symbols comments)
  add_test(NAME api.${check} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check.sh
           ${check} ${PROJECT_SOURCE_DIR} $<TARGET_FILE:weft::weft>)
  set_tests_properties(api.${check} PROPERTIES TIMEOUT 60 LABELS once)
endforeach()

weft_test(api_arguments arguments.c)
