#!/bin/sh
# Usage: relinked.sh PREFIX VERSION
# Links programs with an installed corun-threads, as a user would.
set -eu
# shellcheck source=test/package/common.sh
. test/package/common.sh

prefix=$1
cp -r test/package/consumer "$scratch"
cd "$scratch/consumer"
export PKG_CONFIG_PATH="$prefix/lib/pkgconfig"
thread='a coroutine'
[ "$(uname -m)" = x86_64 ] || thread='a kernel thread'

# Usage: build PROGRAM COMPILER_WORDS
build() {
    quietly sh -c "$2 $(pkg-config --cflags --libs corun-threads) -Wl,-rpath,'$prefix/lib' -o $1"
}

for flags in -Wl,--no-as-needed -Wl,--as-needed '-fno-pie -no-pie' \
    '-O2 -flto -ffunction-sections -fdata-sections -Wl,--as-needed,--gc-sections'; do
    build relinked "cc $flags threads.c"
    prints "$thread" ./relinked
    build deadline "cc $flags deadline.c"
    prints 'timed out' ./deadline
done
build cxx 'c++ -Wl,--as-needed threads.cc'
prints "$thread" ./cxx

quietly cc -pthread threads.c -o stock
prints 'a kernel thread' ./relinked ./stock

prints 'a kernel thread' valgrind -q --error-exitcode=1 ./relinked
[ "$(grep -c 'runs on kernel threads' "$scratch/output")" = 1 ] ||
    fail "under valgrind: $(cat "$scratch/output")"
prints 'timed out' valgrind -q --error-exitcode=1 ./deadline

quietly cmake -B built -DCMAKE_PREFIX_PATH="$prefix" -DWANTED="$2" \
    -DCMAKE_EXE_LINKER_FLAGS=-Wl,--as-needed
quietly cmake --build built --target threads deadline
prints "$thread" built/threads
prints 'timed out' built/deadline
