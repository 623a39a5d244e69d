#!/bin/bash
# uWSGI's workers accept under a robust lock, which must come free when one of them is killed.
# shellcheck source=test/stock/sandbox.sh
. "$(dirname "$0")/sandbox.sh"

cat >app.py <<END
import os
def application(environment, respond):
    respond("200 OK", [])
    return [b"%d" % os.getpid()]
END
"$@" uwsgi --plugin python3 --http-socket 127.0.0.1:8000 --master --processes 2 --threads 8 \
    --thunder-lock --wsgi-file app.py --disable-logging --die-on-term 2>log &
trap 'tail log' ERR
retry is_listening 8000
for _ in $(seq 6); do
    for _ in $(seq 7); do
        worker=$(curl --silent --show-error --noproxy '*' --max-time 20 127.0.0.1:8000)
    done
    kill -KILL "$worker"
    sleep 1.2
done
