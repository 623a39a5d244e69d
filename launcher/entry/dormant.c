/* The calls that we must hear of even before the process has threads, and so catch by symbol. */
#include "base/real.h"
#include "io/io.h"
#include "launcher/entry/start.h"
#include "launcher/process/rights.h"
#include "launcher/signal/signal.h"

#include <pthread.h>
#include <stdarg.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

EXPORT int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*fn)(void *),
                          void *arg)
{
    start_explain();
    return REAL(pthread_create)(thread, attributes, fn, arg);
}

EXPORT int signalfd(int fd, const sigset_t *mask, int flags)
{
    int result = REAL(signalfd)(fd, mask, flags);
    if (result >= 0)
        fetch_or(&signalfd_signals, *(const signal_set *)mask);
    return result;
}

EXPORT int setsockopt(int fd, int level, int name, const void *value, socklen_t length)
{
    return (int)io_note_option(REAL(setsockopt)(fd, level, name, value, length), fd, level, name);
}

/* Once a sandbox is in place, even finding out that it is there could end the process. */
static void call_announce(struct sys_call *call, int known, va_list rest)
{
    for (size_t i = known; i < count_of(call->arg); i++)
        call->arg[i] = va_arg(rest, long);
    const char *obstacle = thread_self ? NULL : rights_obstacle(call);
    if (obstacle)
        start_never(obstacle);
}

EXPORT int prctl(int request, ...)
{
    struct sys_call call = SYS_CALL(prctl, request);
    va_list rest;
    va_start(rest, request);
    call_announce(&call, 1, rest);
    va_end(rest);
    return REAL(prctl)(request, call.arg[1], call.arg[2], call.arg[3], call.arg[4]);
}

EXPORT long syscall(long number, ...)
{
    struct sys_call call = {number, {0}};
    va_list rest;
    va_start(rest, number);
    call_announce(&call, 0, rest);
    va_end(rest);
    const long *arg = call.arg;
    return REAL(syscall)(number, arg[0], arg[1], arg[2], arg[3], arg[4], arg[5]);
}
