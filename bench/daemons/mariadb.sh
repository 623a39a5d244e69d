#!/bin/sh
# Usage: mariadb.sh PORT THREAD_HANDLING [LAUNCHER]
# Makes a database beside this script, and becomes its server.
set -eu
folder=$(dirname "$0")
port=$1 handling=$2 launcher=${3:-env}
set -- --no-defaults --datadir="$folder/data" --user="$(id -un)" --innodb-log-file-size=16M
mariadb-install-db "$@" --skip-test-db >/dev/null
exec "$launcher" mariadbd "$@" --bind-address=127.0.0.1 --port="$port" --socket="$folder/socket" \
    --skip-grant-tables --skip-name-resolve --max-connections=1100 --thread-handling="$handling"
