#!/usr/bin/env bash
# The layer check. Prints each line of the tree that reaches where it should not, and fails if
# there is one. Usage: check.sh ROOT
set -euo pipefail
cd "$1"

# Lowest first, each with the public headers that are its own. A layer may use those before it.
layers=(
    'atomics'
    'base api error info runtime'
    'sched cancel chan coroutine fork group host io loop random sync task uv'
    'gc gc jit object'
    'trampolines cfunction'
    'cuda_ctx gpu gpu_interop'
)
clients=(include tools stress_tests bench examples hosts)

include='^\s*#\s*include\s*[<"]'
status=0

# forbid FOLDER PATTERN REASON
forbid() {
    [[ -d $1 ]] || return 0
    local found
    found=$(grep -rnP --include='*.[chS]' --include='*.cu' --include='*.cpp' "$2" "$1") || (($? == 1))
    [[ $found ]] || return 0
    printf '%s/ %s:\n%s\n' "$1" "$3" "$found"
    status=1
}

folders=$(printf '%s|' "${layers[@]%% *}")
folders=${folders%|}
below='' public=''
for layer in "${layers[@]}"; do
    read -r name headers <<<"$layer"
    below+=${below:+|}$name
    public+=${public:+|}${headers// /|}
    forbid "$name" "$include(weft\.h|weft/(?!($public)\.h)|(?!($below)/)($folders)/)" \
        "may include only itself and the layers before it, as tests/layers/check.sh lists them"
    forbid "$name" "$include(\.\./|(tests|$(IFS='|' && echo "${clients[*]}"))/)" \
        "may not include from outside the library"
    [[ $name == base ]] ||
        forbid "$name" "$include(sys/mman\.h|jemalloc/)" "must go to base/ for pages and memory"
done

for name in "${clients[@]}"; do
    forbid "$name" "$include(\.\./)*($folders)/|\b(weft__|WEFT__)" "may use only the public API"
done
exit $status
