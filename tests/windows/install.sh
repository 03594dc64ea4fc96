#!/usr/bin/env bash
# Programs build against an installed tree, through pkg-config and CMake, and run.
# Usage: install.sh BUILD COMPILER
set -euo pipefail
build=$1 compiler=$2 here=$(dirname "$0")
consumer=$here/../package/consumer
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

cmake --install "$build" --prefix "$scratch" >/dev/null
cmake -S "$consumer" -B built --toolchain "$here/../../cmake/windows.cmake" -DLANGUAGES=C \
    "-Dweft_DIR=$scratch/lib/cmake/weft" >/dev/null
cmake --build built --target C_shared C_static
cp built/programs/*.exe bin

export PKG_CONFIG_PATH=$scratch/lib/pkgconfig
read -ra flags <<<"$(pkg-config --cflags --libs weft)"
"$compiler" "$consumer/main.c" "${flags[@]}" -o bin/shared.exe
read -ra flags <<<"$(pkg-config --cflags --libs --static weft)"
"$compiler" "$consumer/main.c" "${flags[@]/#-lweft/-l:libweft.a}" -o bin/static.exe

# Windows looks for weft.dll beside the program first.
for program in bin/{C_,}{shared,static}.exe; do
    [[ $("$here/wine.sh" "$build" "$program") == $'42, jemalloc 0\r' ]]
done
"$here/wine.sh" "$build" bin/weft.exe train --device cpu --steps 1 >/dev/null
