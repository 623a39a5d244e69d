#!/bin/sh
# Usage: CC=... CXX=... headers.sh LIBRARY...
# The public headers compile strictly in every language version, and the libraries claim no shadow
# stack.
set -eu

strict='-I. -fsyntax-only -Wall -Wextra -Wshadow -pedantic -Werror'

# shellcheck disable=SC2086 # The compilers and $strict are lists of words.
$CC -std=c11 $strict -xc - <<'END'
#include "co_routine.h"
#include "co_routine_inner.h"
#include "co_routine_specific.h"
stCoRoutineAttr_t attr = {0};
void (*yield)(stCoRoutine_t *) = co_yield;
struct pollfd fd;
pthread_key_t key;
uint64_t number;
END

for version in 11 14 17 20 23; do
    # shellcheck disable=SC2086
    $CXX -std=c++$version $strict -xc++ - <<'END'
#include "co_closure.h"
#include "co_routine.hpp"
#include "co_routine_inner.h"
#include "co_routine_specific.h"
int co_accept(int fd, struct sockaddr *address, socklen_t *length);
struct data { int number; };
CO_ROUTINE_SPECIFIC(data, first);
static CO_ROUTINE_SPECIFIC(data, second);
int main()
{
    stCoRoutineAttr_t attr;
    co_ref(shared, attr);
    co_func(job, shared) { shared.attr.stack_size = GetPid(); } co_func_end;
    job(shared).exec();
#if __cplusplus < 202002L
#pragma GCC diagnostic ignored "-Wc++20-compat"
    co_yield(co_self());
#endif
    corun::spawn([] { co_yield_ct(); }, &attr).detach();
    corun::channel<std::unique_ptr<int>> boxes;
    corun::channel<int> numbers;
    for (int number : numbers)
        boxes.send(std::unique_ptr<int>(new int(number)), std::chrono::seconds(1));
    corun::select(corun::on_recv(boxes, [](corun::received<std::unique_ptr<int>>) {}),
                  corun::on_send(numbers, 1, [](corun::channel_status) {}).when(true),
                  corun::on_timeout(std::chrono::steady_clock::now(), [] {}));
    corun::mutex mutex;
    std::unique_lock<corun::mutex> lock(mutex, std::chrono::seconds(1));
    return corun::spawn([] { return first->number + second->number; }).join();
}
END
done

# shellcheck disable=SC2086
$CXX $strict -fno-exceptions -xc++ - <<'END'
#include "co_routine_specific.h"
CO_ROUTINE_SPECIFIC(pollfd, watched);
int main() { return watched->fd; }
END

notes=$(readelf --notes "$@")
case $notes in
*SHSTK* | *GCS*)
    echo "headers.sh: a library claims shadow-stack support" >&2
    exit 1
    ;;
esac
echo "headers: ok"
