#include "launcher/thread/carrier.h"

#include "base/kthread.h"
#include "base/linux.h"
#include "base/log.h"
#include "core/loop.h"
#include "core/wait.h"
#include "fd/watch.h"
#include "io/helper.h"
#include "launcher/signal/signal.h"
#include "launcher/thread/thread.h"
#include "workers/group.h"

#include <cpuid.h>
#include <sched.h>
#include <sys/prctl.h>

#define SHORT_STRETCH (200 * MICROSECOND)
#define TIME_SLICE (10 * MILLISECOND)
enum {
    CARRIER_STACK = 128 << 10,
    CONTROL_BLOCK = 4096, /* what libc has above the thread pointer */
    OUR_TLS = 1024,
    STACK_GUARD_WORD = 5,
};

extern INTERNAL const char sys_gate_begin[], sys_gate_end[];

THREAD_LOCAL struct carrier *carrier_self;
struct carrier *carrier_first;
int carrier_count = 1;
spin_t carriers_lock;

static struct list carriers;
static co_workers_t *group;
static bool has_protection_keys;
/* Until a thread's CPU time is first asked for, each slice is charged to whoever runs at its end.
 */
static bool times_switches;

uint32_t protection_keys_read(void)
{
    uint32_t keys = 0;
    if (has_protection_keys)
        __asm__ volatile("rdpkru" : "=a"(keys) : "c"(0) : "edx");
    return keys;
}

int64_t carrier_cpu_time(void)
{
    struct timespec time = {0};
    sys(clock_gettime, CLOCK_THREAD_CPUTIME_ID, &time);
    return timespec_to_ns(&time);
}

void carrier_charge(bool exactly)
{
    struct carrier *self = carrier_self;
    if (exactly)
        store_relaxed(&times_switches, true);
    int64_t now = clock_now(), used = now - self->charged_at;
    self->charged_at = now;
    if (!self->running)
        return;
    /* The CPU clock costs a system call. Over a short stretch the carrier has surely been running.
     */
    if (exactly || used > SHORT_STRETCH) {
        int64_t total = carrier_cpu_time();
        used = max_of(min_of(used, total - self->charged), 0);
        self->charged = total - used;
    }
    self->charged += used;
    counter_add(&self->running->cpu_time, used);
}

/* What the kernel switches between threads, beyond the registers. */
static void on_switch(env_t *env, routine_t *to)
{
    struct carrier *self = carrier_self;
    struct thread *from = self->running, *next = to == env->main ? NULL : to->arg;
    if (load_relaxed(&times_switches))
        carrier_charge(false);
    uint32_t keys = protection_keys_read();
    if (from)
        from->protection_keys = keys;
    if (next && next->protection_keys != keys)
        __asm__ volatile("wrpkru" : : "a"(next->protection_keys), "c"(0), "d"(0) : "memory");
    if (next && unlikely(next->stack.guard))
        guard_hold(&self->guards, next->stack.guard);
    self->running = next;
    self->slice_over = false;
    char *tls = next ? next->tls : self->tls;
    TLS_OF(tls, env_of_thread) = env;
    TLS_OF(tls, carrier_self) = self;
    __asm__ volatile("wrfsbase %0" : : "r"(tls) : "memory");
}

static size_t carrier_size(void)
{
    size_t tls_size = OUR_TLS - tls_offset(&carrier_self);
    return round_up(sizeof(struct carrier) + tls_size, CONTROL_BLOCK) + CONTROL_BLOCK;
}

static void carrier_free(struct carrier *carrier)
{
    if (carrier->stack)
        stack_free(carrier->stack);
    if (carrier->signal_stack)
        stack_free(carrier->signal_stack);
    sys_unmap(carrier, carrier_size());
}

static struct carrier *carrier_new(enum kthread_kind kind)
{
    struct carrier *carrier = sys_map(carrier_size());
    if (!carrier)
        return NULL;
    carrier->stack = stack_new(stack_grade_for(CARRIER_STACK));
    carrier->signal_stack =
        kind == KTHREAD_WORKER ? stack_new(stack_grade_for(CARRIER_STACK)) : NULL;
    if (!carrier->stack || (kind == KTHREAD_WORKER && !carrier->signal_stack)) {
        carrier_free(carrier);
        return NULL;
    }
    carrier->slice_timer = -1;
    carrier->tls = (char *)carrier + carrier_size() - CONTROL_BLOCK;
    void **block = (void **)carrier->tls;
    block[0] = block;
    block[STACK_GUARD_WORD] = ((void **)__builtin_thread_pointer())[STACK_GUARD_WORD];
    TLS_OF(carrier->tls, carrier_self) = carrier;
    return carrier;
}

/* Under the lock. Frees those that have ended, and returns how many are left. */
static int carriers_reap(void)
{
    int left = 0;
    list_for_each(link, &carriers) {
        struct carrier *carrier = container_of(link, struct carrier, link);
        /* The kernel counts a thread for a moment after it has cleared its id. */
        if (load_acquire(&carrier->id) || !sys(tgkill, threads.process_id, carrier->first_id, 0)) {
            left++;
        } else {
            list_remove(&carriers, link);
            carrier_free(carrier);
        }
    }
    return left;
}

static void carrier_main(void *arg)
{
    struct carrier *self = arg;
    signal_set mask = ~SIGNAL_BIT(SIGNAL_POKE) & ~(self->signal_stack ? NEVER_BLOCKED : 0);
    mask_replace(mask, NULL);
    self->fn(self->arg);
    if (self->slice_timer >= 0)
        sys(timer_delete, self->slice_timer);
    if (self->env)
        sched_end(self->env);
    guard_let_go(&self->guards);
    sys(exit, 0);
}

static int carrier_start(enum kthread_kind kind, void *(*fn)(void *), void *arg, pthread_t *unused)
{
    (void)unused;
    struct carrier *carrier = carrier_new(kind);
    if (!carrier)
        return EAGAIN;
    carrier->fn = fn;
    carrier->arg = arg;
    const long flags = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD |
                       CLONE_SYSVSEM | CLONE_SETTLS | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID;
    signal_set mask;
    spin_take(&carriers_lock);
    carriers_reap();
    mask_replace(~(signal_set)0, &mask);
    long id = sys_gate_clone(
        &SYS_CALL(clone, flags, carrier->stack, &carrier->id, &carrier->id, carrier->tls),
        carrier_main, carrier);
    mask_replace(mask, NULL);
    carrier->first_id = (int)id;
    if (id > 0)
        list_push(&carriers, &carrier->link);
    spin_drop(&carriers_lock);
    if (id < 0)
        carrier_free(carrier);
    return id < 0 ? EAGAIN : 0;
}

static env_t *carrier_env_new(void)
{
    env_t *env = carrier_self->env = env_new();
    if (env) {
        env->guarded = true;
        env_set_watched(env, true);
        env->on_switch = on_switch;
        /* Helpers take none of these locks, so with one carrier no bias is ever revoked. */
        env->holder = carrier_count == 1 ? LOCK_UNBIASED + 1 : LOCK_UNBIASED;
        env_of_thread = env;
    }
    return env;
}

static void first_driver(void *arg)
{
    env_t *env = arg;
    loop_dispatch(env);
    for (;;) {
        if (env->source)
            worker_run(worker_of(env));
        else
            loop_run(env, NULL, NULL);
    }
}

env_t *carrier_adopt(void)
{
    unsigned a, b, c = 0, d;
    has_protection_keys = __get_cpuid_count(7, 0, &a, &b, &c, &d) && c & bit_OSPKE;
    kthread_start = carrier_start;
    group = NULL;
    carriers = (struct list){0};
    struct carrier *self = carrier_first = carrier_self = carrier_new(KTHREAD_WORKER);
    env_t *env = self ? carrier_env_new() : NULL;
    if (!env)
        return NULL;
    self->id = self->first_id = (int)sys(gettid, 0);
    list_push(&carriers, &self->link);
    coctx_inherit(&env->main->ctx);
    coctx_prepare(&env->main->ctx, self->stack, first_driver, env);
    env->driver = env->main;
    return env;
}

void carrier_engage(void)
{
    struct carrier *self = carrier_self;
    self->running = thread_self;
    self->charged_at = clock_now();
    self->charged = carrier_cpu_time();
    stack_t stack = {.ss_sp = self->signal_stack->low,
                     .ss_size = (char *)self->signal_stack - self->signal_stack->low};
    sys(sigaltstack, &stack, NULL);
    /* On the carrier's CPU clock, so that it costs nothing while idle. */
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGNAL_POKE};
    event._sigev_un._tid = self->id;
    struct itimerspec slice = {timespec_from_ns(TIME_SLICE), timespec_from_ns(TIME_SLICE)};
    long error = sys(timer_create, CLOCK_THREAD_CPUTIME_ID, &event, &self->slice_timer);
    if (error || (error = sys(timer_settime, self->slice_timer, 0, &slice, NULL)))
        log_fatal("cannot preempt threads: timer_create failed with error %ld", -error);
    if ((error = sys(prctl, PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, sys_gate_begin,
                     sys_gate_end - sys_gate_begin, NULL)))
        log_fatal("cannot catch system calls: Syscall User Dispatch failed with error %ld", -error);
}

static env_t *worker_env_new(void)
{
    env_t *env = carrier_env_new();
    if (env) {
        watch_open(env);
        carrier_engage();
    }
    return env;
}

void carriers_start(void)
{
    if (group || carrier_count == 1)
        return;
    env_t *env = carrier_first->env;
    /* Opened later, these would take a low number for a moment while a thread counts on it. */
    watch_open(env);
    int error = group_start(&group, carrier_count, env, worker_env_new, NULL, NULL);
    if (error)
        log_fatal("cannot start %d kernel threads for -j: error %d", carrier_count, error);
    /* Its driver goes on as a worker. */
    env->stopping = true;
    round_end(env);
}

static bool offer_to_first(env_t *env, routine_t *co)
{
    (void)env;
    store_ordered(&co->env, carrier_first->env);
    inbox_post(co);
    return true;
}

void carriers_stop(void)
{
    routine_t *co = thread_self->co;
    co->wait->pins = 0;
    if (carrier_self != carrier_first) {
        co->env->source->offer = offer_to_first;
        co_sched_yield();
    }
    if (group) {
        store_ordered(&group->done, true);
        env_request_all(REQUEST_LOOK);
        co->wait->pins = 1;
        co_sched_yield();
        co->wait->pins = 0;
        group = NULL;
    }
    for (unsigned tries = 0;; spin_pause(&tries)) {
        helper_dismiss_idle();
        spin_take(&carriers_lock);
        int left = carriers_reap();
        spin_drop(&carriers_lock);
        if (left == 1)
            return;
    }
}

void carrier_serve(ucontext_t *context)
{
    struct carrier *self = carrier_self;
    const struct sys_call *call = load_acquire(&self->request);
    if (call && exchange(&self->request, NULL)) {
        long answer = sys_make(call);
        if (call->number == SYS_rt_sigprocmask) {
            *(signal_set *)&context->uc_sigmask |= *(const signal_set *)call->arg[1];
            self->mask_stale = true;
        }
        store_release(&self->answer, answer);
    }
}

/* Under the lock. A kernel thread that ends first answers `otherwise`. */
static long request(struct carrier *carrier, const struct sys_call *call, long otherwise)
{
    const long none = INT64_MIN;
    if (carrier == carrier_self)
        return sys_make(call);
    store_relaxed(&carrier->answer, none);
    store_release(&carrier->request, call);
    unsigned tries = 0;
    while (load_acquire(&carrier->id) &&
           sys(tgkill, threads.process_id, carrier->first_id, SIGNAL_POKE) == -EAGAIN)
        spin_pause(&tries);
    while (load_acquire(&carrier->answer) == none && load_acquire(&carrier->id))
        spin_pause(&tries);
    return carrier->answer == none ? otherwise : carrier->answer;
}

long carrier_call(struct carrier *carrier, const struct sys_call *call)
{
    spin_take(&carriers_lock);
    long result = request(carrier, call, -ESRCH);
    spin_drop(&carriers_lock);
    return result;
}

long carriers_call(const struct sys_call *call)
{
    spin_take(&carriers_lock);
    long result = sys_make(call);
    list_for_each(link, &carriers) {
        struct carrier *carrier = container_of(link, struct carrier, link);
        if (result >= 0 && carrier != carrier_self && request(carrier, call, result) != result)
            log_fatal("system call %ld did not reach every kernel thread", call->number);
    }
    spin_drop(&carriers_lock);
    return result;
}

void carrier_poke(const env_t *env)
{
    spin_take(&carriers_lock);
    list_for_each(link, &carriers) {
        struct carrier *carrier = container_of(link, struct carrier, link);
        if (carrier->env == env && load_relaxed(&carrier->id) && !exchange(&carrier->poked, true) &&
            sys(tgkill, threads.process_id, carrier->first_id, SIGNAL_POKE))
            store_relaxed(&carrier->poked, false);
    }
    spin_drop(&carriers_lock);
}
