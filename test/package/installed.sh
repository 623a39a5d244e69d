#!/bin/sh
# Usage: installed.sh PREFIX VERSION
# Uses an installed tree as a user would, from outside the checkout.
set -eu
# shellcheck source=test/package/common.sh
. test/package/common.sh

prefix=$1
version=$2
cp -r test/package/consumer "$scratch"
cd "$scratch/consumer"

prints 'soname: [libcorun.so.0]' env LC_ALL=C readelf -d "$prefix/lib/libcorun.so"
prints "corun $version" "$prefix/bin/corun" --version
if [ "$(uname -m)" = x86_64 ]; then
    prints "$prefix/lib/libcorun-preload.so" "$prefix/bin/corun" cat /proc/self/maps
fi
for section in 1 3 7; do
    quietly groff -man -ww -z "$prefix/share/man/man$section/corun.$section"
    [ ! -s "$scratch/output" ] || fail "corun($section): $(cat "$scratch/output")"
done
groff -man -Tascii -P-cbou "$prefix/share/man/man7/corun.7" |
    sed -n '/#include "co_routine.h"/,/^SEE ALSO/p' | sed '$d' >manual.c

export PKG_CONFIG_PATH="$prefix/lib/pkgconfig"
prints "$version" pkg-config --modversion corun

# Usage: builds_and_prints TEXT COMPILER SOURCE LINKER_WORDS
builds_and_prints() {
    # pkg-config quotes spaces for a shell that reads its output as a command, as make's does.
    quietly sh -c "$2 $(pkg-config --cflags corun) -Wl,--as-needed $3 $4 -o program"
    prints "$1" ./program
}

libs=$(pkg-config --libs corun)
for link in "$libs -Wl,-rpath,'$prefix/lib'" "-Wl,-Bstatic $libs -Wl,-Bdynamic"; do
    builds_and_prints parked cc main.c "$link"
    builds_and_prints parked c++ main.cc "$link"
    builds_and_prints faulted cc clash.c "$link"
    builds_and_prints two cc manual.c "$link"
    builds_and_prints 'read is ours' cc indirect.c "$link"
done

quietly cmake -B built -DCMAKE_PREFIX_PATH="$prefix" -DWANTED="$version" \
    -DCMAKE_EXE_LINKER_FLAGS=-Wl,--as-needed
quietly cmake --build built
for library in corun static; do
    prints parked "built/c-$library"
    prints parked "built/cxx-$library"
    prints faulted "built/clash-$library"
    prints 'read is ours' "built/indirect-$library"
done
prints libcorun.so.0 readelf -d built/c-corun
if readelf -d built/c-static | grep -q libcorun; then
    fail "corun::static needs the shared library"
fi
