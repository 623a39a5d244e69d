#!/bin/sh
# Usage: release.sh tarball|clone VERSION
# Gets the sources as a user would, then runs make demo, make install and make uninstall.
set -eu
# shellcheck source=test/package/common.sh
. test/package/common.sh

version=$2

# A repository of the working tree, since this may itself be a tarball, or have uncommitted changes.
origin=$scratch/origin.git
quietly git init --bare "$origin"
snapshot() {
    quietly git --git-dir="$origin" --work-tree=. -c user.name=test -c user.email=test@localhost \
        -c commit.gpgsign=false "$@"
}
snapshot add --all
snapshot commit --no-verify -m Snapshot
sources="$scratch/the sources"
quietly git clone "file://$origin" "$sources"

if [ "$1" = tarball ]; then
    quietly make -C "$sources" dist
    tar -C "$scratch" -xzf "$sources/corun-$version.tar.gz"
    sources=$scratch/corun-$version
    # Staged as a distribution does it, and used where it lies: the tree must be relocatable.
    prefix=$scratch/stage/opt/corun
    set -- DESTDIR="$scratch/stage" PREFIX=/opt/corun
else
    prefix="$scratch/a prefix"
    set -- PREFIX="$prefix"
fi

# Nothing but a C compiler is needed.
set -- -C "$sources" -j"$(nproc)" CXX=false PKG_CONFIG=false "$@"
prints 'server: 1 thread,' make "$@" demo
quietly make "$@" install
# Over an earlier installation, whose files others must be able to read whatever the umask.
(umask 077 && quietly make "$@" install)
[ -z "$(find "$prefix" ! -perm -o+r)" ] || fail "some installed files are private"

sed "s/@VERSION@/$version/" test/package/files.txt >"$scratch/expected"
[ "$(uname -m)" = x86_64 ] || sed -i /preload/d "$scratch/expected"
find "$prefix" ! -type d -printf '%P\n' | LC_ALL=C sort | diff "$scratch/expected" -

mv "$sources" "$scratch/away"
test/package/installed.sh "$prefix" "$version"
test/package/relinked.sh "$prefix" "$version"
mv "$scratch/away" "$sources"

touch "$prefix/lib/other"
quietly make "$@" uninstall
left=$(find "$prefix" -mindepth 1 \( ! -type d -o -name corun \) -printf '%P ')
[ "$left" = 'lib/other ' ] || fail "make uninstall left: $left"
echo "release: ok"
