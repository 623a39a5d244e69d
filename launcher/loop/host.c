#include "launcher/loop/host.h"

#include "base/linux.h"
#include "io/blocking.h"
#include "io/interrupt.h"
#include "io/trial.h"
#include "launcher/loop/drive.h"
#include "launcher/loop/trim.h"
#include "launcher/signal/signal.h"

#include <sys/ioctl.h>

/* With no kernel thread to wait on, a thread looks at a shared futex this often. */
#define FUTEX_LOOK_INTERVAL (10 * MILLISECOND)
#define JOB_CONTROL (SIGNAL_BIT(SIGTTIN) | SIGNAL_BIT(SIGTTOU))

static bool has_news(void)
{
    return thread_has_signal(thread_self) || load_relaxed(&carrier_self->has_caught);
}

/* Starts a timer for when the thread's limits should break off a call. Returns its id, or -1. */
static int limit_timer_start(const routine_t *co)
{
    unsigned alerts = load_ordered(&co->alerts);
    if (!(alerts & (ALERT_CANCEL | ALERT_DEADLINE)))
        return -1;
    int64_t left = alerts & ALERT_CANCEL ? 0 : deadline_left(co->wait->deadline);
    /* A call that need not wait gets the time to finish. */
    return interrupt_timer_start(max_of(left, FIRST_PATIENCE));
}

static long call_interruptibly(const struct sys_call *call, bool is_limited)
{
    const routine_t *co = thread_self->co;
    for (;;) {
        sys_interrupted = 0;
        compiler_fence();
        if (has_news())
            return -ENTRY_RESTART_ALWAYS;
        int timer = unlikely(is_limited) ? limit_timer_start(co) : -1;
        long result = sys_gate_unless(call, &sys_interrupted);
        if (unlikely(timer >= 0))
            sys(timer_delete, timer);
        if (likely(result != -ERESTART && result != -EINTR) || !sys_interrupted)
            return result;
        /* A call that has not begun is not interrupted: the signal simply comes before it. */
        if (result != -EINTR && !(sys_interrupted & INTERRUPTED_IN_KERNEL))
            continue;
        int error = is_limited ? wait_check(co) : 0;
        if (has_news())
            return result;
        if (error)
            return -error;
    }
}

static bool changes_terminal(unsigned request)
{
    /* These are TCSETS2, TCSETSW2 and TCSETSF2, whose struct clashes with libc's headers. */
    enum { SETS2 = 0x402c542b, SETSW2, SETSF2 };
    return request == TIOCSPGRP || (request >= TCSETS && request <= TCSETSF) ||
           (request >= TCSBRK && request <= TCFLSH) || (request >= SETS2 && request <= SETSF2);
}

/* A terminal stops a job in the background unless the calling kernel thread blocks the signal. */
static bool is_subject_to_job_control(const struct sys_call *call)
{
    if (call->number == SYS_ioctl)
        return changes_terminal(call->arg[1]);
    const struct fd_entry *entry = fd_find((int)call->arg[0]);
    return kind_of(entry) == KIND_TERMINAL &&
           (call->number == SYS_readv || call->number == SYS_writev || call->number == SYS_write);
}

/* The loop's other threads must go on, since one of them may be the one to end the wait. */
static long futex_look_later(const struct sys_call *call)
{
    int operation = (int)call->arg[1];
    const struct timespec *until = (const struct timespec *)call->arg[3];
    clockid_t clock = operation & FUTEX_CLOCK_REALTIME ? CLOCK_REALTIME : CLOCK_MONOTONIC;
    int64_t deadline = !until ? NEVER
                       : (operation & FUTEX_CMD_MASK) == FUTEX_WAIT
                           ? deadline_after(timespec_to_ns(until))
                           : deadline_at(clock, until);
    int64_t soon = deadline_after(FUTEX_LOOK_INTERVAL);
    int error = wait_until(env_peek(), "futex", max_of(min_of(soon, deadline), 1));
    return error != ETIMEDOUT ? result_of_wait(error) : deadline <= soon ? -ETIMEDOUT : -EAGAIN;
}

static long call_for_thread(const struct sys_call *call, bool is_sure_to_block)
{
    bool on_terminal = is_subject_to_job_control(call);
    signal_set stops =
        unlikely(on_terminal) && !carrier_self->bound ? JOB_CONTROL & ~thread_self->mask : 0;
    /* Opening one end of a FIFO waits for the other, and a terminal may take less than it offers.
     */
    bool is_limited =
        thread_is_limited() && (is_sure_to_block || on_terminal || call->number == SYS_openat);
    if (!is_sure_to_block) {
        runtime_leave();
    } else if (!runtime_leave_for_long() && call->number == SYS_futex) {
        runtime_enter();
        return futex_look_later(call);
    }
    if (stops)
        sys(rt_sigprocmask, SIG_UNBLOCK, &stops, NULL, sizeof stops);
    long result = call_interruptibly(call, is_limited);
    if (stops)
        sys(rt_sigprocmask, SIG_BLOCK, &stops, NULL, sizeof stops);
    runtime_enter();
    return result;
}

const struct host launcher_host = {carrier_on_switch, runtime_leave, runtime_enter,
                                   call_for_thread,   thread_rejoin, thread_trim};
