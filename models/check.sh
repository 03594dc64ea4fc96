#!/usr/bin/env bash
# Checks the models named, or all: each must pass an exhaustive search, and each variant that its
# header lists as "broken: VARIANT FAULT" must be rejected for that fault.
set -euo pipefail
models=$(dirname "$(readlink -f "$0")")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
cp "$models"/*.pml .

# search [VARIANT=1]. The checker's exit status says nothing, so its report is read.
search() { env -i "$@" ./pan -n -m100000 -w22 >report || true; }

fail() {
    cat report
    echo "$*"
    failed=1
}

check() {
    local variant fault options=(-DSAFETY)
    # Partial order reduction is not sound for a process with a `provided` clause.
    if grep -q '^proctype.* provided ' "$1.pml"; then options+=(-DNOREDUCE); fi
    spin -a "$1.pml"
    gcc -w "${options[@]}" -o pan pan.c # optimising would take longer than it saves

    search
    if grep -q 'errors: 0$' report && ! grep -qE 'too small|not completed' report; then
        echo "$1: no fault in any of $(awk '/states, stored/ { print $1 }' report) states"
    else
        fail "$1: FAILED"
    fi
    while read -r variant fault; do
        search "$variant=1"
        if grep -q "^pan:1: .*$fault" report; then
            echo "$1: $variant is rejected: $fault"
        else
            fail "$1: FAILED, since $variant should be rejected for: $fault"
        fi
    done < <(sed -n 's/^ \* broken: //p' "$1.pml")
}

mapfile -t all < <(grep -l '^ \* broken: ' -- *.pml | sed 's/\.pml$//')
(($#)) || set -- "${all[@]}"
for model; do
    [[ " ${all[*]} " == *" $model "* ]] && continue
    echo "there is no model named \"$model\"; there are: ${all[*]}" >&2
    exit 2
done
failed=0
for model; do check "$model"; done
exit "$failed"
