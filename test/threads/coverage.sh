#!/bin/sh
# Usage: coverage.sh OBJECT...
# Every function of co_routine.h is called by these objects, whose tests run on a thread.
set -eu
# shellcheck source=test/package/common.sh
. test/package/common.sh

nm -u "$@" | awk '{ print $2 }' >"$scratch/called"
api_functions | { ! grep -vxFf "$scratch/called"; } || fail "no test calls these from a thread"
