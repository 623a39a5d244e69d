#!/bin/sh
# Usage: ready.sh BUILD SUITE...
# Runs suites that are already built, for a system on which make should not build them again.
set -u

build=$1
shift

demo() {
    output=$(example/demo.sh "$build/example" 10000 2) || return
    echo "$output"
    echo "$output" | grep -q ' [0-9]\.[0-9] KiB a connection' ||
        { echo "ready.sh: a connection must take under 10 KiB" >&2 && return 1; }
}

status=0
for suite; do
    case $suite in
    demo) demo ;;
    api) "$build/test/api-shared" ;;
    differential | hooks) "$build/test/$suite-static" ;;
    launcher) "$build/bin/corun" "$build/test/preload" ;;
    corun) "$build/test/preload-corun" ;;
    *) echo "ready.sh: there is no suite '$suite'" >&2 && false ;;
    esac || status=1
done
exit $status
