#!/usr/bin/env bash
# Checks of the public API as a whole. Usage: check.sh symbols|comments ROOT LIBRARY
set -euo pipefail
export LC_ALL=C
cd "$2"
library=$3

# none REASON: fails with the lines that it reads, if there are any.
none() {
    local lines
    lines=$(cat)
    [[ -z $lines ]] || { printf '%s:\n%s\n' "$1" "$lines" && return 1; }
}

symbols() {
    local exported record=tests/api/symbols.txt
    exported=$(nm --dynamic --defined-only --just-symbols "$library" | sed -n 's/@.*//; /^weft_/p' | sort)
    sort "$record" | comm -23 - <(echo "$exported") |
        none "programs may use these, but the library no longer exports them"
    sort "$record" | comm -13 - <(echo "$exported") |
        none "these are new; add them to $record, where they stay"
}

# A comment stands for the functions that follow it with no blank line between.
comments() {
    awk '
        /^(\/\*| \*)/ { comment = $0 }
        /^$/ { comment = "" }
        /^(WEFT_API|static inline) .*\(/ &&
            comment !~ /(Any|Only) .*; (never waits or collects|may (wait|collect|wait and collect))\. \*\/$/ {
            print FILENAME ":" FNR ": " $0
        }' include/weft/*.h |
        none "their comments do not end by saying who may call them; see include/weft.h"
}

case $1 in
symbols) symbols ;;
comments) comments ;;
*) echo "there is no check named \"$1\"" && false ;;
esac
