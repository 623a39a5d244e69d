#!/bin/bash
# Usage: [RUN=EMULATOR] examples.sh FOLDER_OF_BUILT_EXAMPLES
# Runs every example as a user would. Servers listen on loopback, on ports that they pick.
set -eu

folder=$1
read -ra wrapper <<<"${RUN:-}"
scratch=$(mktemp -d)
server=
trap '[ -z "$server" ] || kill "$server"; rm -r "$scratch"' EXIT
trap 'echo "examples.sh: line $LINENO failed: $BASH_COMMAND" >&2' ERR
set -o errtrace

run() {
    timeout 60 "${wrapper[@]}" "$folder/$1" "${@:2}"
}

# expect TEXT PATTERN
expect() {
    # shellcheck disable=SC2053 # The right side is meant as a pattern.
    [[ $1 == $2 ]] || {
        printf 'examples.sh: line %s: expected\n%s\nbut got\n%s\n' "${BASH_LINENO[0]}" "$2" "$1" >&2
        exit 1
    }
}

# start_server DESCRIPTOR_LIMIT NAME ARGUMENT...: sets $server and $port, and $log to its output.
start_server() {
    rm -f "$scratch/output"
    mkfifo "$scratch/output"
    (ulimit -n "$1" && exec "${wrapper[@]}" "$folder/$2" "${@:3}") >"$scratch/output" &
    server=$!
    exec {log}<"$scratch/output"
    read -rt 30 -u "$log" greeting
    expect "$greeting" 'listening on 127.0.0.1:[1-9]*'
    port=${greeting##*:}
}

# await_server STATUS
await_server() {
    local status=0
    wait "$server" || status=$?
    server=
    expect "$status" "$1"
}

stop_server() {
    kill "$server"
    await_server 143
}

# Sets $peer to a new connection.
connect() {
    exec {peer}<>"/dev/tcp/127.0.0.1/$port"
}

# read_all DESCRIPTOR: fails the comparison that follows unless the other side closes.
read_all() {
    timeout 30 cat <&"$1" || echo 'still open'
}

test_scheduler() {
    output=$(run scheduler)
    expect "${output//$'\n'/,}" 'first 1,second 1,first 2,second 2,second 3,second 4,done'
}

test_poll_loop() {
    output=$(printf 'ab' | run poll_loop)
    expect "${output//$'\n'/,}" 'took a,took b,done'
}

test_producer_consumer() {
    output=$(run producer_consumer)
    expect "$output" "$(printf 'produced %s\nconsumed %s\n' 1 1 2 2 3 3 4 4 5 5)"
}

test_shared_stacks() {
    output=$(run shared_stacks 500)
    expect "$output" '500 coroutines counted to 3000 in * KiB'
}

test_pipeline() {
    output=$(run pipeline)
    expect "$output" '* add up to 338350'
}

test_threads_and_tasks() {
    output=$(run threads_and_tasks)
    expect "$output" '20 clients timed out, * 20100'
}

test_fan_out() {
    for program in fan_out fan_out_cxx; do
        expect "$(run "$program")" 'near answered first'
        expect "$(run "$program" 0)" 'no answer in time'
    done
}

test_echo_client() {
    start_server 1024 echo_server
    output=$(run echo_client "$port" 200 10)
    expect "$output" '200 connections, 2000 requests in * requests/s'
    stop_server

    # This server answers in capitals, which the client must notice.
    start_server 1024 draining_server
    expect "$(run echo_client "$port" 1 1 2>&1 || echo failed)" '*wrong answer*failed'
    kill "$server"
    await_server 0
    expect "$(run echo_client nonsense 2>&1 || echo failed)" '*not a number*failed'
}

test_echo_server() {
    start_server 32 echo_server 0
    local peers=()
    for _ in {1..60}; do
        connect
        peers+=("$peer")
    done
    # The last ones wait in the backlog until the first have left, without reading their answers.
    for peer in "${peers[@]}"; do
        echo "hello $peer" >&"$peer"
        read -rt 30 -u "$peer" answer
        expect "$answer" "hello $peer"
        printf '%40000s' '' >&"$peer"
        exec {peer}>&-
    done
    stop_server
}

test_draining_server() {
    start_server 1024 draining_server
    connect
    idle=$peer
    connect
    printf 'half ' >&"$peer"
    read -rt 30 -N 5 -u "$peer" answer
    expect "$answer" 'HALF '

    kill -TERM "$server"
    expect "$(read_all "$idle")" ''
    echo 'done' >&"$peer"
    expect "$(read_all "$peer")" DONE
    expect "$(read_all "$log")" drained
    await_server 0
}

test_http_server() {
    start_server 1024 http_server 0 3
    hello=$'HTTP/1.1 200 OK\r\n*\r\n\r\nHello, world!'
    for _ in 1 2 3 4; do
        connect
        printf 'GET / HTTP/1.1\r\nHost: a\r\n\r\nGET / HT' >&"$peer"
        read -rt 30 -d '!' -u "$peer" answer
        expect "$answer!" "$hello"
        printf 'TP/1.1\r\n\r\nGET / HTTP/1.1\r\nconnection: Close\r\n\r\n' >&"$peer"
        expect "$(read_all "$peer")" $'\n'"$hello"$'\n'"$hello"
    done
    connect
    printf 'PUT / HTTP/1.1\r\n\r\n' >&"$peer"
    expect "$(read_all "$peer")" 'HTTP/1.1 501 *'
    stop_server
}

for source in example/*.c; do
    "test_$(basename "$source" .c)"
done

if [ -z "${RUN:-}" ]; then
    output=$(ulimit -n 256 && example/demo.sh "$folder" 10000 2 2>&1)
    expect "$output" '*232 connections*requests/s*server: [12] thread*MiB*'
fi
echo "examples: ok"
