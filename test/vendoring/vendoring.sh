#!/bin/sh
# Usage: vendoring.sh fetch|subdirectory GENERATOR
# Builds a CMake project that holds corun's sources, in paths that have spaces.
set -eu
# shellcheck source=test/package/common.sh
. test/package/common.sh

sources="$scratch/the sources"
built="$scratch/the build"
mkdir "$sources"
cp -R CMakeLists.txt Makefile co*.* hook launcher runtime tools "$sources"
find "$sources" | sort >"$scratch/before"

# GNU ld does not quote spaces in its list of dependencies, so CMake would link any project anew.
quietly cmake -S test/vendoring -B "$built" -G "$2" -DHOW="$1" -DSOURCES="$sources" \
    -DCMAKE_LINK_DEPENDS_USE_LINKER=OFF
quietly cmake --build "$built"
for library in corun static threads; do
    prints parked "$built/with-$library"
done
prints libcorun-threads.so.0 readelf -d "$built/with-threads"
find "$sources" | sort | diff "$scratch/before" - || fail "the build wrote among the sources"

touch "$scratch/built"
quietly cmake --build "$built"
[ -z "$(find "$built"/with-* -newer "$scratch/built")" ] || fail "a second build linked again"

echo 'EXPORT const char co_edited[] = "an edit";' >>"$sources/co_epoll.c"
quietly cmake --build "$built"
prints co_edited nm "$built/with-static"
echo "vendoring by $1 with $2: ok"
