# Which platform files are built. Their names end with one of these four values.
include(CheckSymbolExists)

string(TOLOWER "${CMAKE_SYSTEM_NAME}" WEFT_SYSTEM)                     # linux or windows
string(REPLACE AMD64 x86_64 WEFT_CPU "${CMAKE_SYSTEM_PROCESSOR}")     # x86_64 or aarch64
set(WEFT_ABI ${WEFT_SYSTEM}_${WEFT_CPU})
check_symbol_exists(__GLIBC__ stdio.h WEFT_ON_GLIBC)
if(WEFT_ON_GLIBC)
  set(WEFT_LIBC glibc)
elseif(WEFT_SYSTEM STREQUAL linux)
  set(WEFT_LIBC musl)
endif()

if(NOT EXISTS ${PROJECT_SOURCE_DIR}/sched/context/switch_${WEFT_ABI}.S OR MSVC)
  message(FATAL_ERROR "Weft runs on Linux (x86-64 or AArch64), and on Windows (x86-64, with MinGW-w64)")
endif()
