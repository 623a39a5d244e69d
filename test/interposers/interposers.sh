#!/bin/sh
# Usage: interposers.sh BUILD
# The hooks beside other libraries that replace libc's functions, and behind libc itself.
set -eu
build=$(realpath "$1")
programs=$build/test/interposers
set -- "$build/lib/libtest-linked-plugin.so" "$build/lib/libtest-loaded-plugin.so"

run() {
    "$@" || { echo "interposers: failed: $*" && exit 1; }
}

for linkage in static shared; do
    for offset in -365d +365d; do
        run faketime -m -f "$offset" "$programs/waits-$linkage"
    done
    run env LD_PRELOAD="$programs/shim.so" "$programs/proxied-$linkage"
    engine=$programs/engine-$linkage.so
    run "$programs/host" "$engine" "$@"
    run "$programs/host-$linkage" "$engine" "$@"
done
run env LD_PRELOAD="$programs/shim.so" "$programs/lookups-static"
if [ -x "$build/bin/corun" ]; then
    run faketime -m -f -365d "$build/bin/corun" "$programs/waits-thread"
fi
run "$programs/host" "$programs/engine-hidden.so" "$@"
# Two copies of corun cannot both have libc's place.
"$programs/host" "$programs/engine-static.so" "$programs/engine-shared.so" "$2" 2>&1 |
    run grep -q 'Link both the program'
echo "interposers: ok"
