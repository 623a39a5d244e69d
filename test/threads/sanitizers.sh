#!/bin/sh
# Usage: sanitizers.sh LIBRARY_FOLDER LAUNCHER
# A program that is built with AddressSanitizer runs, linked or launched, and gets a true report.
# One that is built with ThreadSanitizer runs too.
set -eu
# shellcheck source=test/package/common.sh
. test/package/common.sh

folder=$(realpath "$1")

# Usage: check COMPILER LIBRARY [LAUNCHER]
check() {
    build="$1 -fsanitize=address -iquote . -pthread -o $scratch/program"
    link="-L'$folder' -Wl,-rpath,'$folder' -l$2"
    shift 2
    quietly sh -c "$build example/threads_and_tasks.c $link"
    prints '20 clients timed out' "$@" "$scratch/program"
    quietly sh -c "$build test/threads/programs/leak.c $link"
    prints ' 77 byte(s) leaked in 1 ' env LSAN_OPTIONS=exitcode=0 "$@" "$scratch/program"
}

for compiler in gcc clang-22; do
    check $compiler corun-threads
    check $compiler corun "$2"
    quietly $compiler -fsanitize=thread test/package/consumer/threads.c -o "$scratch/program"
    prints 'a coroutine' "$2" "$scratch/program"
done
echo "sanitizers: ok"
