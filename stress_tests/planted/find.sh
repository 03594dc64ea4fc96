#!/usr/bin/env bash
# Plants each fault named, or all, in a temporary copy of the tree, and has weft-stress find it.
# With --check it only sees that the patches still apply. See docs/testing.md.
set -euo pipefail
here=$(dirname "$(readlink -f "$0")")
root=${here%/*/*}
limit=120 # seconds to find a fault in
seed=$((RANDOM + 1))
failed=()

declare -A build_options=([release]=-DWEFT_CHECKED=OFF [checked]=-DWEFT_CHECKED=ON
    [thread]="-DWEFT_CHECKED=ON -DWEFT_SANITIZE=thread"
    [address]="-DWEFT_CHECKED=ON -DWEFT_SANITIZE=address")

# field FAULT NAME: that line of the patch's header.
field() { sed -n "s/^$2: //p" "$here/$1.patch"; }

# apply FAULT [OPTION...]
apply() { patch -p1 --fuzz=0 --force --silent --no-backup-if-mismatch "${@:2}" <"$here/$1.patch"; }

fail() {
    printf '%-28s FAILED: %s\n' "$1" "$2"
    failed+=("$1")
}

build() {
    ninja -C "$folder" -j "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" weft-stress \
        stand_in_{cuda,cublas,nvrtc} >log 2>&1 || { tail -n 30 log && false; }
}

# stress FAULT SECONDS. The stand-in, unlike a GPU, sees work that is out of order.
stress() {
    local arguments
    read -ra arguments < <(field "$1" Scenario)
    LD_LIBRARY_PATH=$PWD/$folder/tests/stand_in/lib XDG_CACHE_HOME=$PWD/cache \
        TSAN_OPTIONS=halt_on_error=1 "$folder/bin/weft-stress" --threads 4 --watchdog 10 \
        --seed "$seed" --seconds "$2" "${arguments[@]}" >log 2>&1
}

# A sanitizer's or Weft's own report says more than the harness's, which comes last.
symptom() { grep -m 1 -E '^SUMMARY: |^weft: |: FAILED ' log | sed "s|$PWD/||g"; }

# Notes in `took` how many seconds that took, rounded up.
find_fault() {
    build || { fail "$1" "it does not build" && return; }
    local began=${EPOCHREALTIME//[^0-9]/} tenths
    if stress "$1" "$limit" || ! grep -q ': FAILED ' log; then
        fail "$1" "not found: $(tail -n 2 log | head -n 1)"
        return
    fi
    tenths=$(((${EPOCHREALTIME//[^0-9]/} - began) / 100000))
    took[$1]=$((tenths / 10 + 1))
    printf '%-28s %3d.%d s  %s\n' "$1" $((tenths / 10)) $((tenths % 10)) "$(symptom)"
}

# find_in KIND FAULT...
find_in() {
    local folder=build-$1 options fault
    local -A took=()
    echo "---- $1 build, seed $seed"
    read -ra options <<<"${build_options[$1]}"
    cmake -S . -B "$folder" -G Ninja "${options[@]}" >/dev/null
    build
    for fault in "${@:2}"; do
        apply "$fault" --backup --prefix unpatched/
        find_fault "$fault"
        # Reversing a patch that has no context would put its lines where they once were.
        cp -r unpatched/. .
        rm -r unpatched
    done
    build
    for fault in "${!took[@]}"; do
        stress "$fault" "${took[$fault]}" || fail "$fault" "so does the unpatched: $(symptom)"
    done
}

# The fault that Weft starts from comes first.
all=(trampoline-lock)
for file in "$here"/*.patch; do
    name=$(basename "$file" .patch)
    [[ $name == "${all[0]}" ]] || all+=("$name")
done
only_check=false
chosen=()
for argument; do
    name=${argument##*/}
    name=${name,,}
    if [[ $argument == --check ]]; then
        only_check=true
    elif [[ -f $here/${name%.patch}.patch ]]; then
        chosen+=("${name%.patch}")
    else
        echo "there is no planted fault named \"$argument\"; there are: ${all[*]}" >&2
        exit 2
    fi
done
((${#chosen[@]})) || chosen=("${all[@]}")

declare -A faults_of
for fault in "${chosen[@]}"; do
    kind=$(field "$fault" Build)
    scenario=$(field "$fault" Scenario)
    scenario=${scenario%% *}
    if [[ ! -v build_options[${kind:-none}] ]] ||
        ! compgen -G "$root/stress_tests/scenarios/*/${scenario//-/_}.c" >/dev/null; then
        fail "$fault" "its header needs a Build (${!build_options[*]}) and a Scenario that exists"
    elif ! apply "$fault" --dry-run --directory "$root"; then
        fail "$fault" "it no longer applies"
    else
        faults_of[$kind]+=" $fault"
    fi
done

if ! $only_check; then
    copy=$(mktemp -d)
    trap 'rm -rf "$copy"' EXIT
    tar -C "$root" --exclude './build*' --exclude './.*' -c . | tar -C "$copy" -x
    cd "$copy"
    for kind in checked release thread address; do
        read -ra faults <<<"${faults_of[$kind]-}"
        ((${#faults[@]} == 0)) || find_in "$kind" "${faults[@]}"
    done
fi
if ((${#failed[@]})); then
    echo "failed: ${failed[*]}"
    exit 1
fi
if $only_check; then echo "all ${#chosen[@]} apply"; else echo "all ${#chosen[@]} were found"; fi
