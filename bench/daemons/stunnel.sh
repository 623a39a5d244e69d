#!/bin/sh
# Usage: stunnel.sh PORT ECHO_PROGRAM LAUNCHER
# Becomes a stunnel that takes plain connections and passes them on in TLS. Their far end, a second
# stunnel and an echo server, runs on the last CPU.
set -eu
cd "$(dirname "$0")"
port=$1 echo_program=$2 launcher=$3
openssl req -x509 -nodes -newkey ed25519 -subj /CN=bench -keyout key.pem -out certificate.pem \
    2>/dev/null

# Usage: configure NAME LINE...
configure() {
    name=$1
    shift
    printf '%s\n' 'foreground = yes' 'syslog = no' 'debug = err' '[echo]' "$@" >"$name.conf"
}
configure far "accept = 127.0.0.2:$port" "connect = 127.0.0.3:$port" 'key = key.pem' \
    'cert = certificate.pem'
configure near "accept = 127.0.0.1:$port" "connect = 127.0.0.2:$port" 'client = yes'
last=$(($(nproc --all) - 1))
BENCH_ADDRESS=127.0.0.3 taskset -c $last "$echo_program" epoll_echo "$port" &
taskset -c $last stunnel4 far.conf &
exec "$launcher" stunnel4 near.conf
