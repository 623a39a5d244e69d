#!/bin/sh
# Usage: unsupported.sh STATIC_LIBRARY
# What is not supported stops at once, with one line that says so.
set -eu
# shellcheck source=test/package/common.sh
. test/package/common.sh

# Usage: fails_with TEXT COMMAND...
fails_with() {
    text=$1
    shift
    if "$@" >"$scratch/output" 2>&1 || ! grep -qF -- "$text" "$scratch/output"; then
        fail "$* did not fail with '$text': $(cat "$scratch/output")"
    fi
}

# Usage: refuses TEXT COMMAND...
refuses() {
    fails_with "$@"
    [ "$(wc -l <"$scratch/output")" = 1 ] || fail "more than one line: $(cat "$scratch/output")"
}

# Usage: headers_with FILE MACRO VALUE    Prints flags under which the header defines the macro so.
headers_with() {
    mkdir -p "$(dirname "$scratch/$2/$1")"
    printf '#include_next <%s>\n#undef %s\n#define %s %s\n' "$1" "$2" "$2" "$3" >"$scratch/$2/$1"
    echo "CPPFLAGS=-isystem $scratch/$2"
}

build=BUILD=$scratch/build
refuses musl make "$build" CC=musl-gcc
refuses -static make "$build" LDFLAGS=-static
refuses 'x86-64 or ARM64' make "$build" CPPFLAGS=-U__LP64__
refuses 'gcc 14' make "$build" CC=gcc CPPFLAGS='-U__GNUC__ -D__GNUC__=13'
refuses 'glibc 2.34' make "$build" "$(headers_with features.h __GLIBC_MINOR__ 31)"
refuses 'Linux 5.10' make "$build" "$(headers_with linux/version.h LINUX_VERSION_CODE 0x50400)"
quietly make "$build" CC=musl-gcc clean

program="-D_GNU_SOURCE -I. example/pipeline.c $1 -o $scratch/program"
# shellcheck disable=SC2086 # $program is a list of words.
{
    fails_with 'musl and other' musl-gcc $program
    fails_with 'does not support -static' cc -static $program
    quietly cc $program
}

# A sandbox may misstate the kernel's version, or hide its calls. Only both mean an old kernel.
quietly cc -D_GNU_SOURCE -I. test/portability/without_close_range.c -o "$scratch/without_close_range"
quietly setarch --uname-2.6 "$scratch/program"
quietly "$scratch/without_close_range" "$scratch/program"
refuses 'Linux 5.10' setarch --uname-2.6 "$scratch/without_close_range" "$scratch/program"
echo "unsupported: ok"
