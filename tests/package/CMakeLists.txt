# Weft as a host's author gets it. A sanitized build is not one to install, nor is one whose static
# library holds only the compiler's intermediate code. The checks build for this machine.
if(WEFT_SANITIZE OR CMAKE_INTERPROCEDURAL_OPTIMIZATION OR CMAKE_CROSSCOMPILING)
  return()
endif()

set(environment CC=${CMAKE_C_COMPILER} CMAKE_GENERATOR=${CMAKE_GENERATOR}
                HAS_TOOLS=$<BOOL:${WEFT_BUILD_TOOLS}> MAJOR=${PROJECT_VERSION_MAJOR})
foreach(check headers exports loops_only fully_static install deb fetch)
  add_test(NAME package.${check} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check.sh
           ${check} ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR})
  set_tests_properties(package.${check} PROPERTIES
    TIMEOUT 300 SKIP_RETURN_CODE 77 ENVIRONMENT "${environment}")
endforeach()
weft_on_stand_in(package.fully_static)
weft_on_stand_in(package.fetch)

# Both install from the build folder, and so rewrite its install_manifest.txt.
set_tests_properties(package.install package.deb PROPERTIES RESOURCE_LOCK install_manifest)

# These are slow, and no compiler or option changes what they show, so CI runs them in one build.
set_tests_properties(package.install package.deb package.fetch PROPERTIES LABELS once)
