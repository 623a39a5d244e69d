#!/bin/bash
# chronyd installs an allow-list filter, and then resolves a name on a thread. -x spares the clock.
# shellcheck source=test/stock/sandbox.sh
. "$(dirname "$0")/sandbox.sh"

chown _chrony:_chrony .
chmod 750 .
cat >chrony.conf <<END
server localhost port 8123
port 0
cmdport 0
bindcmdaddress $PWD/socket
pidfile $PWD/pid
END
has_resolved() {
    chronyc -n -h "$PWD/socket" sources 2>&1 | grep -F 127.0.0.1
}
"$@" chronyd -d -x -4 -F 1 -f "$PWD/chrony.conf" &
retry has_resolved
kill $!
wait $!
