pkg_check_modules(FFI REQUIRED IMPORTED_TARGET libffi)

weft_test(cfunction_signature signature.c)
weft_test(cfunction_abi abi.c)
target_link_libraries(test_cfunction_abi PRIVATE PkgConfig::FFI)
weft_test(cfunction_slots slots.c)
weft_test(cfunction_managed managed.c)
weft_test(cfunction_roots roots.c)
