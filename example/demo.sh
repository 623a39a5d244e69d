#!/bin/sh
# Usage: demo.sh FOLDER_OF_BUILT_EXAMPLES [CONNECTIONS [ROUNDS]]
# Drives the echo server on loopback, then shows what that cost it.
set -eu

scratch=$(mktemp -d)
mkfifo "$scratch/output"
"$1/echo_server" >"$scratch/output" &
server=$!
trap 'kill "$server"; rm -r "$scratch"' EXIT
trap 'exit 130' HUP INT TERM

read -r greeting <"$scratch/output"
echo "server: $greeting"
result=$("$1/echo_client" "${greeting##*:}" "${2:-10000}" "${3:-20}")
echo "client: $result"

awk -v connections="${result%% *}" '
    $1 == "Threads:" { threads = $2 }
    # gVisor reports no peak.
    ($1 == "VmHWM:" || $1 == "VmRSS:") && $2 > kib { kib = $2 }
    END {
        printf "server: %d thread%s, %.1f MiB of memory at the peak, %.1f KiB a connection\n",
            threads, threads == 1 ? "" : "s", kib / 1024, kib / connections
    }' "/proc/$server/status"
