#!/usr/bin/env bash
# Checks of the headers, the libraries and the installed package. Usage: check.sh CHECK SOURCE BUILD
set -euo pipefail
source=$2 build=$3 here=$2/tests/package
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

strict=(-Wall -Wextra -Wpedantic -Werror)

fail() {
    echo "$*" >&2
    exit 1
}

# The symbols that files define, as nm's options choose them.
symbols() { nm --defined-only --format=posix "$@" | awk 'NF > 1 { print $1 }' | sort -u; }

needs_libweft() { [[ $(readelf --dynamic "$1") == *libweft.so* ]]; }

# Each header compiles alone and twice, weft.h gathers all but uv.h, and C++ links to the C names.
check_headers() {
    local header
    for header in "$source"/include/weft.h "$source"/include/weft/*.h; do
        header=${header#"$source"/include/}
        printf '#include <%s>\n' "$header" "$header" >alone.c
        "$CC" -std=c11 "${strict[@]}" -I"$source/include" -fsyntax-only alone.c
        "$CC" -x c++ -std=c++17 "${strict[@]}" -I"$source/include" -fsyntax-only alone.c
        [[ $header == weft/uv.h || $("$CC" -M -I"$source/include" "$source/include/weft.h") == *"$header"* ]] ||
            fail "weft.h leaves out $header"
    done
    "$CC" -x c++ -std=c++17 "${strict[@]}" -I"$source/include" "$here/loop.c" -o loop \
        -L"$build/lib" -lweft
    LD_LIBRARY_PATH=$build/lib ./loop
}

# The shared library exports what the headers declare and no more. The static one cannot hide its
# own names, so they too must be ones that no host uses.
check_exports() {
    grep -rhoP '^WEFT_API .*?\b\Kweft_\w+(?=[(;])' "$source/include" | sort -u >declared
    [[ -s declared ]] || fail "no declarations were found"
    symbols --dynamic "$build/lib/libweft.so" >exported
    diff declared exported || fail "declared (<) and exported (>) differ"
    symbols --extern-only "$build/lib/libweft.a" >global
    # The compiler adds a shared DW.ref name to each object that an exception may clean up after.
    ! grep -v -e '^weft_' -e '^DW[.]ref[.]' global || fail "libweft.a defines those names"
}

check_loops_only() {
    local dependencies
    read -ra dependencies <<<"$(pkg-config --libs hwloc libuv)"
    "$CC" -I"$source/include" "$here/loop.c" "$build/lib/libweft.a" "${dependencies[@]}" -lm -o loop
    ./loop
    symbols loop >linked
    symbols --extern-only "$build"/CMakeFiles/weft_objects.dir/{gc,trampolines,cuda_ctx}/*.o >upper
    grep -qx weft_for linked || fail "the program has no weft_for"
    grep -qx weft_gc_alloc upper || fail "the collector's objects were not found"
    ! grep -Fxf upper linked || fail "a program that only runs a loop contains those"
}

check_install() {
    cmake --install "$build" --prefix "$scratch/first" >/dev/null
    mv first moved
    local prefix=$scratch/moved libraries flags program
    ((!HAS_TOOLS)) || "$prefix/bin/weft" train --device cpu --steps 1 >/dev/null

    libraries=$(dirname "$(find "$prefix" -name libweft.a)")
    export PKG_CONFIG_PATH=$libraries/pkgconfig${PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH}
    read -ra flags <<<"$(pkg-config --cflags --libs weft)"
    "$CC" "$here/consumer/main.c" "${flags[@]}" -Wl,-rpath,"$libraries" -o shared
    read -ra flags <<<"$(pkg-config --cflags --libs --static weft)"
    "$CC" "$here/consumer/main.c" "${flags[@]/#-lweft/-l:libweft.a}" -o static

    cmake -S "$here/consumer" -B consumer -DCMAKE_PREFIX_PATH="$prefix" >/dev/null
    cmake --build consumer

    for program in ./shared ./static consumer/{shared,static}{,_jemalloc}; do
        local linked=static jemalloc=0
        ! needs_libweft "$program" || linked=shared
        [[ $program == */$linked* ]] || fail "$program has the $linked library"
        [[ $program != *_jemalloc ]] || jemalloc=1
        [[ $("$program") == "42, jemalloc $jemalloc" ]] || fail "$program went wrong"
    done
}

check_readme() {
    awk '/^```/ { if (inside) exit; inside = $0 == "```c"; next } inside' "$source/README.md" >readme.c
    [[ -s readme.c ]] || fail "README.md has no C program"
    "$CC" -std=c11 "${strict[@]}" -I"$source/include" readme.c -L"$build/lib" -lweft -lm -o readme
    LD_LIBRARY_PATH=$build/lib ./readme | tee printed
    [[ -s printed ]] || fail "the program printed nothing"
}

"check_$1"
