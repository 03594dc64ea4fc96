#!/usr/bin/env bash
# A fully static program, built as the manual says. Usage: static.sh BUILD COMPILER
set -euo pipefail
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

cmake --install "$1" --prefix "$scratch" >/dev/null
read -ra flags <<<"$(PKG_CONFIG_PATH=$scratch/lib/pkgconfig pkg-config --cflags --libs --static weft)"
"$2" -static "$(dirname "$0")/../package/consumer/main.c" "${flags[@]}" -o "$scratch/program"
[[ $(readelf --dynamic "$scratch/program") == *"no dynamic section"* ]]
[[ $("$scratch/program") == "42, jemalloc 0" ]]
