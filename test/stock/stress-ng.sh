#!/bin/bash
# stress-ng's stressors of threads check their own results.
# shellcheck source=test/stock/sandbox.sh
. "$(dirname "$0")/sandbox.sh"

for job in pthread:1000 futex:3000 mutex:3000 sem:3000 membarrier:100 nanosleep:3000 sleep:300; do
    "$@" stress-ng "--${job%:*}" 1 "--${job%:*}-ops" "${job#*:}" --pthread-max 100 --sleep-max 100 \
        --verify --timeout 6
done
