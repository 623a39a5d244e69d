#include "launcher/thread/carrier.h"

#include "base/clock.h"
#include "base/kthread.h"
#include "base/linux.h"
#include "base/log.h"
#include "core/env.h"
#include "core/loop.h"
#include "launcher/thread/tls.h"

#include <cpuid.h>
#include <sched.h>
#include <string.h>

enum {
    CARRIER_STACK = 128 << 10,
    CONTROL_BLOCK = 4096, /* libc has less than this above the thread pointer. */
    OUR_TLS = 1024,
    STACK_GUARD_WORD = 5,
};

#define NO_ANSWER INT64_MIN
/* A carrier that ends wakes nobody who waits for its answer. */
#define ALIVE_INTERVAL MILLISECOND

extern INTERNAL const char sys_gate_begin[], sys_gate_end[];

THREAD_LOCAL struct carrier *carrier_self;
struct carrier *carrier_first, *carrier_monitor;
spin_t carriers_lock;
uint32_t monitor_alarm;
bool has_protection_keys;

/* carriers_lock guards these. A record is reused and never unmapped, so a stale pointer is safe. */
static struct list started, unused;
static int process_id;

enum { QUESTION_NONE, QUESTION_ASKED, QUESTION_TAKEN };

/* The asker holds `lock` until it has read the result. */
static struct {
    spin_t lock;
    uint32_t state;
    long (*fn)(void *);
    void *arg;
    long result;
} question;

static void request_serve(void)
{
    struct carrier *self = carrier_self;
    const struct sys_call *call =
        load_acquire(&self->request) ? exchange(&self->request, NULL) : NULL;
    if (!call)
        return;
    self->answer = sys_make(call);
    store_release(&self->answered, true);
    kthread_wake(&self->answered);
}

/* == Records == */

/* The holder of the lock may be waiting for this carrier's answer, and the caller may have blocked
 * the poke. */
static void carriers_hold(void)
{
    for (unsigned tries = 0; exchange(&carriers_lock, spin_epoch) == spin_epoch; spin_pause(&tries))
        if (carrier_self)
            request_serve();
}

static struct carrier *carrier_of(struct link *link)
{
    return container_of(link, struct carrier, link);
}

static struct carrier *record_map(void)
{
    size_t tls_size = OUR_TLS - tls_offset(&carrier_self);
    size_t size = round_up(sizeof(struct carrier) + tls_size, CONTROL_BLOCK) + CONTROL_BLOCK;
    struct carrier *carrier = sys_map(size);
    env_t *env = carrier ? env_new() : NULL;
    if (!env) {
        if (carrier)
            sys_unmap(carrier, size);
        return NULL;
    }
    env->sched.driver = env->main;
    env->instrumented = true;
    loop_enter(env);
    carrier->env = env;
    carrier->tls = (char *)carrier + size - CONTROL_BLOCK;
    void **block = (void **)carrier->tls;
    block[0] = block;
    block[STACK_GUARD_WORD] = ((void **)__builtin_thread_pointer())[STACK_GUARD_WORD];
    TLS_OF(carrier->tls, carrier_self) = carrier;
    return carrier;
}

/* The caller holds carriers_lock. */
static void record_free(struct carrier *carrier)
{
    if (carrier->id)
        list_remove(&started, &carrier->link);
    if (carrier->stack)
        stack_free(carrier->stack);
    if (carrier->signal_stack)
        stack_free(carrier->signal_stack);
    env_t *env = carrier->env;
    char *tls = carrier->tls;
    memset(carrier, 0, offsetof(struct carrier, infos));
    carrier->ring_in = carrier->ring_out = 0;
    carrier->env = env;
    carrier->tls = tls;
    list_push(&unused, &carrier->link);
}

void carrier_free(struct carrier *carrier)
{
    carriers_hold();
    record_free(carrier);
    spin_drop(&carriers_lock);
}

/* The kernel counts a thread for a moment after it has cleared its word. */
static bool has_ended(const struct carrier *carrier)
{
    return !load_acquire(&carrier->alive) && sys(tgkill, process_id, carrier->id, 0);
}

/* The caller holds carriers_lock. carrier_exit moves a carrier to the front, where this looks. */
static void carriers_reap(void)
{
    list_for_each(link, &started) {
        if (!has_ended(carrier_of(link)))
            return;
        record_free(carrier_of(link));
    }
}

struct carrier *carrier_new(void)
{
    carriers_hold();
    carriers_reap();
    struct carrier *carrier = unused.first ? carrier_of(unused.first) : NULL;
    if (carrier)
        list_remove(&unused, &carrier->link);
    spin_drop(&carriers_lock);
    if (!carrier && !(carrier = record_map()))
        return NULL;
    carrier->stack = stack_new(stack_size_class(CARRIER_STACK));
    carrier->signal_stack = stack_new(stack_size_class(CARRIER_STACK));
    if (carrier->stack && carrier->signal_stack)
        return carrier;
    carrier_free(carrier);
    return NULL;
}

void carriers_forget(void)
{
    started = unused = (struct list){0};
    question.state = QUESTION_NONE;
    monitor_alarm = 0;
}

/* == Kernel threads == */

long carrier_catch_calls(bool on)
{
    if (!on)
        return sys(prctl, PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_OFF);
    return sys(prctl, PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, sys_gate_begin,
               (uintptr_t)sys_gate_end - (uintptr_t)sys_gate_begin, NULL);
}

static void signal_stack_install(struct carrier *self)
{
    stack_t stack = {.ss_sp = self->signal_stack->low,
                     .ss_size = (char *)self->signal_stack - self->signal_stack->low};
    sys(sigaltstack, &stack, NULL);
    self->mask_stale = true;
}

static void carrier_begin(void *arg)
{
    struct carrier *self = arg;
    env_of_thread = self->env;
    signal_stack_install(self);
    /* This has worked on the first carrier, and no sandbox has been installed since. */
    carrier_catch_calls(true);
    self->main(NULL);
}

bool carrier_start(struct carrier *carrier, void (*main)(void *))
{
    const long flags = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD |
                       CLONE_SYSVSEM | CLONE_SETTLS | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID;
    signal_set mask;
    carrier->main = main;
    carrier->alive = true;
    carriers_hold();
    carrier->diverged = carrier_self->diverged;
    mask_replace(ALL_BUT_TRAPS, &mask);
    long id = sys_gate_clone(
        &SYS_CALL(clone, flags, carrier->stack, &carrier->id, &carrier->alive, carrier->tls),
        carrier_begin, carrier);
    mask_replace(mask, NULL);
    if (id > 0)
        list_push(&started, &carrier->link);
    else
        record_free(carrier);
    spin_drop(&carriers_lock);
    return id > 0;
}

void carrier_adopt(struct carrier *first)
{
    carrier_self = carrier_first = carrier_monitor = first;
    env_of_thread = first->env;
    first->id = process_id = (int)sys(getpid, 0);
    first->alive = true;
    carriers_hold();
    list_push(&started, &first->link);
    spin_drop(&carriers_lock);
    signal_stack_install(first);
}

void carrier_diverge(void)
{
    carriers_hold();
    carrier_self->diverged = true;
    spin_drop(&carriers_lock);
}

void carrier_exit(void)
{
    struct carrier *self = carrier_self;
    guard_let_go(&self->guards);
    carriers_hold();
    carriers_reap();
    list_remove(&started, &self->link);
    /* The first kernel thread lingers as long as its process, so it is never reaped. */
    if (self == carrier_first)
        self->alive = false;
    else
        list_push_front(&started, &self->link);
    spin_drop(&carriers_lock);
    for (;;)
        sys(exit, 0);
}

void carriers_await_count(size_t count)
{
    unsigned tries = 0;
    for (size_t left = SIZE_MAX; left > count; spin_pause(&tries)) {
        left = 0;
        carriers_hold();
        list_for_each(link, &started) {
            if (has_ended(carrier_of(link)))
                record_free(carrier_of(link));
            else
                left++;
        }
        spin_drop(&carriers_lock);
    }
}

int64_t carrier_cpu_time(const struct carrier *carrier)
{
    struct timespec time = {0};
    sys(clock_gettime, thread_cpu_clock(load_relaxed(&carrier->id)), &time);
    return timespec_to_ns(&time);
}

void protection_keys_detect(void)
{
    unsigned a, b, c = 0, d;
    has_protection_keys = __get_cpuid_count(7, 0, &a, &b, &c, &d) && c & bit_OSPKE;
}

/* == Sleeping == */

void carrier_sleep(uint32_t *alarm, int64_t deadline)
{
    struct timespec until = timespec_from_ns(deadline);
    sys_gate_unless(&SYS_CALL(futex, alarm, FUTEX_WAIT_BITSET_PRIVATE, 0,
                              deadline == NEVER ? NULL : &until, NULL, FUTEX_BITSET_MATCH_ANY),
                    &carrier_self->has_caught);
    store_ordered(alarm, 0);
}

void carrier_alarm(uint32_t *alarm)
{
    if (!exchange(alarm, 1))
        kthread_wake(alarm);
}

bool monitor_is_in_sleep(void)
{
    /* Moving a futex's waiters to the same word only counts them. */
    return sys(futex, &monitor_alarm, FUTEX_CMP_REQUEUE_PRIVATE, 0, 1, &monitor_alarm, 0) == 1;
}

/* == Asking other carriers == */

long carrier_ask_monitor(long (*fn)(void *), void *arg)
{
    if (carrier_self == load_relaxed(&carrier_monitor))
        return fn(arg);
    spin_take(&question.lock);
    question.fn = fn;
    question.arg = arg;
    store_ordered(&question.state, QUESTION_ASKED);
    carrier_alarm(&monitor_alarm);
    for (uint32_t state; (state = load_acquire(&question.state)) != QUESTION_NONE;)
        kthread_sleep(&question.state, state, NEVER);
    long result = question.result;
    spin_drop(&question.lock);
    return result;
}

bool carrier_take_question(void)
{
    /* While the monitor hands over to its successor, both of them look here. */
    if (!compare_swap(&question.state, &(uint32_t){QUESTION_ASKED}, QUESTION_TAKEN))
        return false;
    /* On the way out of any call the kernel delivers what was sent before the question. */
    sys(getpid, 0);
    return true;
}

void carrier_answer(void)
{
    question.result = question.fn(question.arg);
    store_release(&question.state, QUESTION_NONE);
    kthread_wake(&question.state);
}

void carrier_serve(void)
{
    request_serve();
    store_ordered(&carrier_self->poked, false);
}

/* The caller holds carriers_lock. A carrier that ends first answers `otherwise`. */
static long request(struct carrier *carrier, const struct sys_call *call, long otherwise)
{
    if (carrier == carrier_self)
        return sys_make(call);
    store_relaxed(&carrier->answered, false);
    store_release(&carrier->request, call);
    unsigned tries = 0;
    while (load_acquire(&carrier->alive) &&
           sys(tgkill, process_id, carrier->id, SIGNAL_POKE) == -EAGAIN)
        spin_pause(&tries);
    while (!load_acquire(&carrier->answered) && load_acquire(&carrier->alive))
        kthread_sleep(&carrier->answered, false, deadline_after(ALIVE_INTERVAL));
    return load_acquire(&carrier->answered) ? carrier->answer : otherwise;
}

long carrier_call(struct carrier *carrier, const struct sys_call *call)
{
    carriers_hold();
    long result = request(carrier, call, -ESRCH);
    spin_drop(&carriers_lock);
    return result;
}

long carriers_call(const struct sys_call *call)
{
    carriers_hold();
    long result = NO_ANSWER;
    list_for_each(link, &started) {
        struct carrier *carrier = carrier_of(link);
        long answer = carrier->diverged ? result : request(carrier, call, result);
        if (result != NO_ANSWER && answer != result)
            log_fatal("system call %ld did not reach every kernel thread", call->number);
        result = answer;
    }
    spin_drop(&carriers_lock);
    return result;
}

void carrier_poke(struct carrier *carrier)
{
    carriers_hold();
    if (carrier->id && load_relaxed(&carrier->alive) && !exchange(&carrier->poked, true) &&
        sys(tgkill, process_id, carrier->id, SIGNAL_POKE))
        store_relaxed(&carrier->poked, false);
    spin_drop(&carriers_lock);
}
