#include "launcher/thread/thread.h"

#include "base/log.h"
#include "base/pool.h"
#include "core/task.h"
#include "core/wait.h"
#include "launcher/entry/stats.h"
#include "launcher/process/process.h"
#include "launcher/signal/signal.h"
#include "launcher/thread/carrier.h"
#include "launcher/thread/futex.h"
#include "launcher/thread/join.h"
#include "launcher/thread/sched_attrs.h"

#include <sched.h>
#include <string.h>
#include <sys/prctl.h>

enum {
    SHARES_ALL = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SETTLS,
    MAY_ADD = CLONE_SYSVSEM | CLONE_PARENT_SETTID | CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID |
              CLONE_DETACHED,
    MAX_THREADS = 1 << 22,
};

struct threads threads;
THREAD_LOCAL struct thread *thread_self;

static struct {
    struct thread **buckets;
    size_t bucket_count; /* a power of two */
    int last;
} ids;

static struct thread **bucket_of(int id)
{
    return &ids.buckets[id & (ids.bucket_count - 1)];
}

struct thread *thread_find(int id)
{
    struct thread *thread = *bucket_of(id);
    while (thread && thread->id != id)
        thread = thread->next;
    return thread;
}

struct thread *thread_lock(int id)
{
    spin_take(&threads.lock);
    struct thread *thread = id ? thread_find(id) : thread_self;
    if (!thread)
        spin_drop(&threads.lock);
    return thread;
}

static void id_insert(struct thread *thread)
{
    thread->next = *bucket_of(thread->id);
    *bucket_of(thread->id) = thread;
}

static bool ids_grow(void)
{
    size_t count = max_of(2 * ids.bucket_count, 64);
    struct thread **buckets = pool_zalloc(count * sizeof *buckets);
    if (!buckets)
        return false;
    pool_free(ids.buckets, ids.bucket_count * sizeof *buckets);
    ids.buckets = buckets;
    ids.bucket_count = count;
    list_for_each(link, &threads.all)
        id_insert(container_of(link, struct thread, link));
    return true;
}

/* Under the lock. */
static bool thread_enrol(struct thread *thread)
{
    if (threads.count == MAX_THREADS || (threads.count >= ids.bucket_count && !ids_grow()))
        return false;
    while (!thread->id) {
        ids.last = ids.last + 1 < THREAD_ID_LIMIT ? ids.last + 1 : THREAD_ID_FIRST + 1;
        thread->id = thread_find(ids.last) ? 0 : ids.last;
    }
    id_insert(thread);
    list_push(&threads.all, &thread->link);
    store_relaxed(&threads.count, threads.count + 1);
    stats.threads_made++;
    stats.peak = max_of(stats.peak, threads.count);
    return true;
}

static void thread_begin(void *arg)
{
    struct thread *thread = arg;
    const greg_t *registers = (const greg_t *)thread->room.low;
    entry_go_outside();
    frame_jump(registers);
}

static void thread_free(struct thread *thread)
{
    if (thread)
        sched_attrs_free(thread);
    pool_free(thread, sizeof *thread);
}

/* Makes and enrols a thread whose task is in no queue. `parent` is NULL for the first. */
static struct thread *thread_new(env_t *env, const struct thread *parent, char *tls)
{
    struct thread *thread = pool_alloc(sizeof *thread);
    routine_t *co;
    if (!thread ||
        task_new(env, env, NULL, NULL, (pfn_co_routine_t)(void *)thread_begin, thread, &co)) {
        pool_free(thread, sizeof *thread);
        return NULL;
    }
    memset(&thread->co, 0, sizeof *thread - offsetof(struct thread, co));
    thread->co = co;
    thread->tls = tls;
    thread->id = parent ? 0 : threads.process_id;
    thread->name_fd = -1;
    thread->alternate_stack.ss_flags = SS_DISABLE;
    thread->counted_mask = ~(signal_set)0;
    thread->protection_keys = protection_keys_read();
    co->stack = &thread->room;
    wait_of(co);
    co->stack = NULL;
    co->started = true;
    co->flags |= carrier_count > 1 ? ROUTINE_MOVABLE : 0;

    spin_take(&threads.lock);
    bool enrolled = (!parent || sched_attrs_inherit(thread, parent)) && thread_enrol(thread);
    if (enrolled && parent) {
        memcpy(thread->name, parent->name, sizeof thread->name);
        signals_inherit(thread, parent);
    }
    spin_drop(&threads.lock);
    if (!enrolled) {
        task_finish(env, co, 0);
        thread_free(thread);
        return NULL;
    }
    TLS_OF(tls, thread_self) = thread;
    return thread;
}

bool thread_adopt(env_t *env)
{
    /* Locks in shared memory name their owner, so two processes should not invent the same ids. */
    threads = (struct threads){.process_id = (int)sys(getpid, 0)};
    ids = (__typeof__(ids)){.last = THREAD_ID_FIRST + threads.process_id * 2654435761U %
                                                          (THREAD_ID_LIMIT - THREAD_ID_FIRST)};
    struct thread *self = threads.leader = thread_new(env, NULL, __builtin_thread_pointer());
    if (!self)
        return false;
    join_adopt(self);
    sys(get_robust_list, 0, &self->robust_list, &(size_t){0});
    sys(prctl, PR_GET_NAME, self->name);
    self->cpu_time = carrier_cpu_time();
    self->co->resumer = NULL;
    routine_set_state(self->co, ROUTINE_RUNNING);
    env->current = self->co;
    return true;
}

long thread_clone(const struct clone_request *request, const greg_t *registers)
{
    if ((request->flags & ~MAY_ADD) != SHARES_ALL || !request->stack)
        log_fatal("cannot run a thread from clone with flags %#lx: it must have its own stack and "
                  "TLS, and share the rest",
                  request->flags);
    carriers_start();
    struct thread *self = thread_self;
    env_t *env = self->co->env;
    struct thread *thread = thread_new(env, self, request->tls);
    if (!thread)
        return -EAGAIN;
    int id = thread->id;
    thread->no_new_privileges = self->no_new_privileges;
    if (request->flags & CLONE_PARENT_SETTID)
        *request->parent_id = id;
    if (request->flags & CLONE_CHILD_SETTID)
        *request->child_id = id;
    if (request->flags & CLONE_CHILD_CLEARTID)
        join_word_give(thread, self, request->child_id);

    thread_stack_adopt(&thread->stack, &self->stack, request->stack);
    greg_t *start = (greg_t *)((uintptr_t)(request->stack - sizeof(gregset_t)) & -(uintptr_t)16);
    memcpy(start, registers, ENTRY_NUMBER * sizeof *start);
    start[REG_RAX] = 0;
    start[REG_RSP] = (greg_t)request->stack;
    thread->room.low = (char *)start;
    coctx_prepare(&thread->co->ctx, start, thread_begin, thread);
    TLS_OF(request->tls, entry_outside) = false;
    if (thread->co->flags & ROUTINE_MOVABLE)
        sched_ready_movable(env, thread->co);
    else
        sched_ready(env, thread->co);
    return id;
}

/* Runs on the carrier's stack: once the word is cleared, the thread's own may be reused. */
static void thread_bury(routine_t *co, void *arg)
{
    struct thread *thread = arg;
    (void)co;
    spin_take(&threads.lock);
    struct thread **at = bucket_of(thread->id);
    while (*at != thread)
        at = &(*at)->next;
    *at = thread->next;
    spin_drop(&threads.lock);
    join_release(thread);
    /* The caller still needs the wait state, so each is freed by the next. */
    thread_free(carrier_self->buried);
    carrier_self->buried = thread;
}

void thread_exit(int status)
{
    struct thread *self = thread_self;
    routine_t *co = self->co;
    robust_list_release(self);
    signals_leave(self);
    spin_take(&threads.lock);
    list_remove(&threads.all, &self->link);
    store_relaxed(&threads.count, threads.count - 1);
    if (threads.leader == self)
        threads.leader = NULL;
    bool last = !threads.count;
    spin_drop(&threads.lock);
    if (last) {
        process_wind_up();
        sys(exit_group, status);
    }

    env_t *env = co->env;
    cleanup_push(co, thread_bury, self);
    co->next = env->left;
    env->left = co;
    switch_to(env, co, env->driver);
    __builtin_unreachable();
}

void thread_pin(void)
{
    struct thread *self = thread_self;
    self->co->wait->pins = 1;
}

long thread_advise(const struct sys_call *call, const char *sp)
{
    struct carrier *carrier = carrier_self;
    /* libc blocks every signal but one in a thread that is ending. */
    if ((thread_self->mask | SIGNAL_BIT(SIGNAL_POKE)) != ~UNBLOCKABLE)
        return sys_make(call);
    return thread_stack_advise(&carrier->dropped, call, sp, carrier->env->round_began);
}
