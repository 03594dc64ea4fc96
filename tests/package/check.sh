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

skip() {
    echo "skipped: $*"
    exit 77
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
    for header in "$source"/include/weft.hpp "$source"/include/weft/*.hpp; do
        printf '#include "%s"\n' "$header" "$header" >alone.cpp
        "$CC" -std=c++17 "${strict[@]}" -Wshadow -Wconversion -Wsign-conversion -I"$source/include" -fsyntax-only alone.cpp
    done
    "$CC" -x c++ -std=c++17 "${strict[@]}" -I"$source/include" "$here/loop.c" -o loop \
        -L"$build/lib" -lweft
    LD_LIBRARY_PATH=$build/lib ./loop
}

# The shared library exports what the headers declare and no more. The static one cannot hide its
# own names, so they too must be ones that no host uses.
check_exports() {
    [[ $(readelf --dynamic "$build/lib/libweft.so") == *"soname: [libweft.so.$MAJOR]"* ]] ||
        fail "the soname is not libweft.so.$MAJOR"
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
    local objects
    mapfile -t objects < <(find "$build"/CMakeFiles/weft_objects.dir/{gc,trampolines,cuda_ctx} -name '*.o')
    symbols --extern-only "${objects[@]}" | grep ^weft_ >upper
    grep -qx weft_for linked || fail "the program has no weft_for"
    grep -qx weft_gc_alloc upper || fail "the collector's objects were not found"
    ! grep -Fxf upper linked || fail "a program that only runs a loop contains those"
}

# A driver is on the loader's path, and would crash such a program as it made a thread.
check_fully_static() {
    local dependencies kind
    read -ra dependencies <<<"$(pkg-config --libs hwloc libuv-static)"
    for kind in static static-pie; do
        "$CC" "-$kind" -fPIE -I"$source/include" "$here/consumer/main.c" -L"$build/lib" -lweft \
            "${dependencies[@]}" -lweft_no_udev -lm -o fully_static
        check_programs ./fully_static
    done
}

# check_programs PROGRAM...: each is the consumer, and its name says what it is linked with.
check_programs() {
    local program
    for program; do
        local linked=static jemalloc=0
        ! needs_libweft "$program" || linked=shared
        [[ $program == *_$linked* ]] || fail "$program has the $linked library"
        [[ $program != *_jemalloc ]] || jemalloc=1
        [[ $("$program") == "42, jemalloc $jemalloc" ]] || fail "$program went wrong"
    done
}

# consume FOLDER LANGUAGES [CMAKE_OPTION...]
consume() {
    cmake -S consumer -B "$1" "-DLANGUAGES=$2" -DCMAKE_EXPORT_COMPILE_COMMANDS=ON "${@:3}" >/dev/null
    ! grep '"command".*/main[.]c' "$1/compile_commands.json" | grep -v -- -fstack-clash-protection ||
        fail "those are compiled without stack probes"
    cmake --build "$1" --parallel "$(nproc)"
    check_programs "$1"/programs/*
}

consume_with_pkg_config() {
    local libraries language flags
    libraries=$(dirname "$(find "$1" -name libweft.a)")
    local -x PKG_CONFIG_PATH=$libraries/pkgconfig${PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH}
    [[ $(pkg-config --cflags weft) == *-fstack-clash-protection* ]] || fail "weft.pc asks for no probes"
    for language in c c++; do
        local compile=("$CC" "${strict[@]}" -x "$language" "$here/consumer/main.c")
        read -ra flags <<<"$(pkg-config --cflags --libs weft)"
        "${compile[@]}" "${flags[@]}" -Wl,-rpath,"$libraries" -o "${language}_shared"
        read -ra flags <<<"$(pkg-config --cflags --libs --static weft)"
        "${compile[@]}" "${flags[@]/#-lweft/-l:libweft.a}" -o "${language}_static"
        check_programs "./${language}"_{shared,static}
    done
}

# check_command PREFIX: the installed weft works, and on the installed libraries.
check_command() {
    ((HAS_TOOLS)) || return 0
    [[ $(ldd "$1/bin/weft") == *"libweft.so.$MAJOR => $1/"* ]] || fail "weft uses another libweft"
    "$1/bin/weft" train --device cpu --steps 1 >/dev/null

    local libraries
    libraries=$(dirname "$(find "$1" -name libweft.a)")
    "$CC" -x c - -l:libgc.so.1 -o boehm <<<'void GC_gcollect(void); int main(void) { GC_gcollect(); }'
    [[ $(LD_LIBRARY_PATH=$libraries ldd boehm) != *weft* ]] || fail "the system's libgc is shadowed"
    [[ $("$1/bin/weft" exec ldd boehm) == *"libweft.so.$MAJOR => $1/"* &&
        $(WEFT_LOG=info "$1/bin/weft" exec ./boehm 2>&1) == *collections=[1-9]* ]] ||
        fail "weft exec does not use the installed collector"
}

# check_openmp PREFIX: with gcc, pkg-config and CMake each give a host Weft's libgomp.
check_openmp() {
    [[ $("$CC" --version) != *clang* ]] || return 0
    local flags program
    local -x PKG_CONFIG_PATH
    PKG_CONFIG_PATH=$(dirname "$(find "$1" -name weft-openmp.pc)")
    read -ra flags <<<"$(pkg-config --cflags --libs weft-openmp)"
    "$CC" "$here/consumer/openmp.c" "${flags[@]}" -o openmp
    for program in ./openmp in_c/openmp; do
        [[ $("$program") == 3 ]] || fail "$program does not run its regions on Weft"
    done
}

check_install() {
    ((!HAS_TOOLS)) || [[ $(readelf --dynamic "$build/bin/weft" "$build"/lib/libweft*.so) != *:]* ]] ||
        fail "the built weft looks for libraries in the current folder"
    cmake --install "$build" --prefix "$scratch/first" >/dev/null
    mv first moved
    check_command "$scratch/moved"
    consume_with_pkg_config "$scratch/moved"
    cp -r "$here/consumer" .
    consume in_c C -DCMAKE_PREFIX_PATH="$scratch/moved"
    check_openmp "$scratch/moved"
    consume in_c++ CXX -DCMAKE_PREFIX_PATH="$scratch/moved"
}

check_deb() {
    hash dpkg-shlibdeps file || skip "CPack needs the packages dpkg-dev and file"
    cpack --config "$build/CPackConfig.cmake" -B "$scratch"
    local depends package needed=(libc6 libhwloc libuv1)
    ((!HAS_TOOLS)) || needed+=(libjansson libjemalloc libopenblas zlib1g)
    depends=$(dpkg-deb --field weft_*.deb Depends)
    for package in "${needed[@]}"; do
        [[ $depends == *$package* ]] || fail "$package is not among: $depends"
    done
    [[ $depends != *weft* && $depends != *libgc[0-9]* ]] || fail "it needs too much: $depends"
    dpkg-checkbuilddeps -I -d "$depends, $(dpkg-deb --field weft_*.deb Recommends)" /dev/null

    dpkg-deb --extract weft_*.deb root
    # So it can neither clash with another package nor shadow its library.
    ! find root ! -type d -printf '%P\n' | grep -v '^usr/.*weft' || fail "those are not Weft's places"
    check_command "$scratch/root/usr"
    consume_with_pkg_config "$scratch/root/usr"

    local library id
    library=$(find root -type f -name 'libweft.so.*' ! -name '*.py')
    [[ $(file "$library") == *", stripped"* ]] || fail "the library is not stripped"
    [[ -f root/usr/share/gdb/auto-load${library#root}-gdb.py ]] || fail "gdb has no commands for it"
    id=$(readelf --notes "$library" | awk '/Build ID/ { print $3 }')
    dpkg-deb --extract weft-dbgsym_*.ddeb root
    [[ -s root/usr/lib/debug/.build-id/${id::2}/${id:2}.debug ]] || fail "gdb has no symbols for it"
}

# The only check that compiles the library again. It is also the one that can delete the checkout.
check_fetch() {
    git -C "$source" rev-parse 2>/dev/null || skip "the source is not a git checkout"
    git init --quiet checkout
    git -C "$source" ls-files -z --cached --others --exclude-standard |
        tar -C "$source" -c --null --ignore-failed-read -T - | tar -C checkout -x
    git -C checkout add --all
    git -C checkout -c user.name=test -c user.email= -c commit.gpgsign=false commit --quiet -m Weft
    cp -r "$here/consumer" .
    consume fetched 'C;CXX' "-DWEFT_URL=file://$scratch/checkout"
    [[ -z $(find fetched -name weft-src -prune -o \( -name CPackConfig.cmake -o -name weft -type f -o -name weft-stress \) -print) ]] ||
        fail "a host's build got more than the library"
    ((HAS_TOOLS)) || return 0

    consume fetched 'C;CXX' -DWEFT_BUILD_TOOLS=ON
    cmake --install fetched --prefix "$scratch/installed" >/dev/null
    rm -rf checkout fetched
    check_command "$scratch/installed"
    installed/bin/weft train --device gpu --steps 1 >/dev/null
}

"check_$1"
