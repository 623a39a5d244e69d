#!/bin/sh
# Usage: allocators.sh CHURN
# Runs the program under each allocator: preloaded, built in, and with its heap profiler.
set -eu
churn=$(realpath "$1")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

run() {
    env "$@" 2>errors || { tail -n 5 errors && echo "allocators: failed: $*" && exit 1; }
}

jemalloc_profile=MALLOC_CONF=prof:true,lg_prof_sample:20,lg_prof_interval:28
tcmalloc_profile="HEAPPROFILE=$scratch/heap"
run LD_PRELOAD=libjemalloc.so.2 "$churn" mallctl
run LD_PRELOAD=libjemalloc.so.2 "$jemalloc_profile" "$churn" mallctl
run LD_PRELOAD=libtcmalloc.so.4 "$churn" tc_malloc
run LD_PRELOAD=libtcmalloc.so.4 "$tcmalloc_profile" "$churn" tc_malloc
run LD_PRELOAD=libmimalloc.so "$churn" mi_malloc
run "$churn-jemalloc" mallctl
run "$jemalloc_profile" "$churn-jemalloc" mallctl
run "$churn-tcmalloc" tc_malloc
run "$tcmalloc_profile" "$churn-tcmalloc" tc_malloc
ls jeprof.*.heap heap.*.heap >/dev/null
echo "allocators: ok"
