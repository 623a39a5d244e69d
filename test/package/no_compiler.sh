#!/bin/sh
# On a machine without a compiler, make demo asks apt for one and goes on to use it. Stand-ins for
# dpkg-query and apt-get play that machine.
set -eu
# shellcheck source=test/package/common.sh
. test/package/common.sh

# Usage: stand_in NAME SCRIPT
stand_in() {
    printf '#!/bin/sh\n%s\n' "$2" >"$scratch/$1"
    chmod +x "$scratch/$1"
}
stand_in dpkg-query 'exit 1'
stand_in sudo 'exec "$@"'
stand_in compiler 'exec cc "$@"'
stand_in apt-get "case \"\$*\" in install*' gcc libc6-dev') cp '$scratch/compiler' '$scratch/new-cc' ;; esac"

prints "new-cc -std=gnu23" env PATH="$scratch:$PATH" make -n CC=new-cc BUILD="$scratch/build" demo
[ -x "$scratch/new-cc" ] || fail "no compiler was installed"
if grep 'new-cc: ' "$scratch/output"; then
    fail "the compiler was used before it was installed"
fi
echo "no compiler: ok"
