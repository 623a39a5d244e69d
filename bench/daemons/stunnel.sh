#!/bin/sh
# Usage: stunnel.sh PORT [LAUNCHER]
# Starts nginx on the last CPU, and becomes a TLS proxy for it.
set -eu
folder=$(dirname "$0")
port=$1 launcher=${2:-env}
sed -i "s|listen .*;|listen unix:$folder/socket backlog=4096;|" "$folder/nginx.conf"
taskset -c "$(($(nproc --all) - 1))" nginx -e stderr -p "$folder" -c "$folder/nginx.conf" &
openssl req -x509 -nodes -newkey ed25519 -subj /CN=bench -keyout "$folder/key.pem" \
    -out "$folder/certificate.pem" 2>/dev/null
cat >"$folder/stunnel.conf" <<END
foreground = yes
syslog = no
debug = err
[page]
accept = 127.0.0.1:$port
connect = $folder/socket
key = $folder/key.pem
cert = $folder/certificate.pem
END
exec "$launcher" stunnel4 "$folder/stunnel.conf"
