#include "launcher/process/lifecycle.h"

#include "base/kthread.h"
#include "base/linux.h"
#include "base/pool.h"
#include "core/task.h"
#include "core/wait.h"
#include "launcher/loop/bind.h"
#include "launcher/loop/drive.h"
#include "launcher/process/dissolve.h"
#include "launcher/signal/signal.h"
#include "launcher/thread/futex.h"
#include "launcher/thread/join.h"
#include "launcher/thread/stats.h"
#include "launcher/thread/wind_up.h"

#include <sched.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/resource.h>

enum {
    SHARES_ALL = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SETTLS,
    MAY_ADD = CLONE_SYSVSEM | CLONE_PARENT_SETTID | CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID |
              CLONE_DETACHED,
    USUAL_MAIN_STACK = 8 << 20,
};

void thread_go_outside(void)
{
    runtime_leave();
    compiler_fence();
    entry_outside = true;
    compiler_fence();
    if (load_relaxed(&entry_attention) || thread_has_signal(thread_self))
        trap_with(ENTRY_ATTEND);
}

static void thread_begin(void *arg)
{
    struct thread *thread = arg;
    if (unlikely(load_relaxed(&thread->own)))
        thread_settle();
    thread_go_outside();
    frame_jump(thread->first_registers);
}

/* Makes and enrols a thread whose task is in no queue. `parent` is NULL for the main thread. */
static struct thread *thread_new(struct thread *parent, char *tls, struct carrier *own)
{
    env_t *env = carrier_self->env;
    struct thread *thread = pool_alloc(sizeof *thread);
    routine_t *co = thread ? task_adopt(env, thread->wait_storage, thread) : NULL;
    if (!co) {
        pool_free(thread, sizeof *thread);
        return NULL;
    }
    memset(&thread->co, 0, sizeof *thread - offsetof(struct thread, co));
    thread->co = co;
    thread->tls = tls;
    thread->id = parent ? 0 : threads.process_id;
    thread->own = own;
    thread->apart = own;
    thread->name_fd = thread->last_opened = -1;
    thread->alternate_stack.ss_flags = SS_DISABLE;
    thread->counted_mask = ~(signal_set)0;
    thread->protection_keys = protection_keys_read();

    spin_take(&threads.lock);
    /* A parent that has just been set apart must first move, and then give its child a carrier. */
    bool enrolled = (!parent || parent->apart == thread->apart) && thread_enrol(thread);
    if (enrolled)
        stats_count_thread(threads.count);
    if (enrolled && parent) {
        memcpy(thread->name, parent->name, sizeof thread->name);
        thread->summoned = dissolve_is_due();
        signals_inherit(thread, parent);
    }
    spin_drop(&threads.lock);
    if (!enrolled) {
        task_finish(env, co, 0);
        pool_free(thread, sizeof *thread);
        return NULL;
    }
    TLS_OF(tls, thread_self) = thread;
    return thread;
}

bool thread_adopt(void)
{
    struct carrier *first = carrier_self;
    threads_reset();
    struct thread *self = threads.leader = thread_new(NULL, __builtin_thread_pointer(), NULL);
    if (!self)
        return false;
    join_adopt(self);
    sys(get_robust_list, 0, &self->robust_list, &(size_t){0});
    sys(prctl, PR_GET_NAME, self->name);
    self->home = loops.all;
    self->carrier = first;
    self->cpu_time = first->charged = first->solo_since = carrier_cpu_time(first);
    first->running = first->solo = self;
    first->env->current = self->co;
    self->co->resumer = NULL;
    routine_set_state(self->co, ROUTINE_RUNNING);

    /* The kernel puts the program's name at the top of the stack. The child of a fork by another
     * thread keeps that thread's bounds. */
    struct rlimit limit = {0};
    sys(prlimit64, 0, RLIMIT_STACK, NULL, &limit);
    if (!entry_room.high) {
        entry_room.high = (char *)getauxval(AT_EXECFN);
        entry_room.low =
            entry_room.high - min_of(limit.rlim_cur, USUAL_MAIN_STACK) + entry_margin();
    }
    return true;
}

/* Tells the new thread's libc its id, and remembers where libc keeps that. */
static void id_publish(struct thread *thread, const struct clone_request *request)
{
    if (request->flags & CLONE_PARENT_SETTID)
        *(thread->id_word = request->parent_id) = thread->id;
    if (request->flags & CLONE_CHILD_SETTID)
        *request->child_id = thread->id;
    if (request->flags & CLONE_CHILD_CLEARTID)
        join_word_give(thread, thread_self, request->child_id);
}

long thread_clone(const struct clone_request *request, const greg_t *registers)
{
    if ((request->flags & ~MAY_ADD) != SHARES_ALL || !request->stack)
        return dissolve_begin("it makes a thread in a way of its own");
    struct thread *self = thread_self;
    bool apart = load_relaxed(&self->apart);
    if (apart && !carrier_self->bound)
        return -ENTRY_RESTART_ALWAYS;
    struct carrier *own = apart ? carrier_reserve() : NULL;
    struct thread *thread = apart && !own ? NULL : thread_new(self, request->tls, own);
    if (!thread) {
        if (own)
            carrier_release(own);
        return apart == load_relaxed(&self->apart) ? -EAGAIN : -ENTRY_RESTART_ALWAYS;
    }
    int id = thread->id;
    id_publish(thread, request);
    char *low =
        thread_stack_adopt(&thread->stack, &self->stack, request->stack_low, request->stack);
    low = low ? low : request->stack_low ? request->stack_low : request->stack;
    TLS_OF(request->tls, entry_room) =
        (struct entry_room){low + entry_margin(), request->stack, NULL};
    TLS_OF(request->tls, entry_outside) = false;

    greg_t *start = (greg_t *)((uintptr_t)(request->stack - sizeof(gregset_t)) & -(uintptr_t)16);
    memcpy(start, registers, ENTRY_NUMBER * sizeof *start);
    start[REG_RAX] = 0;
    start[REG_RSP] = (greg_t)request->stack;
    thread->first_registers = start;
    coctx_prepare(&thread->co->ctx, start, thread_begin, thread);
    thread->home = loop_for_child(self);
    thread_post(thread, own ? own->env : thread->home->env);
    return id;
}

/* This runs on the carrier's stack: once the word is cleared, the thread's own may be reused. */
static void thread_bury(struct thread *thread)
{
    char *side_top = TLS_OF(thread->tls, entry_room).side_top;
    uint32_t *word = thread->clear_id;
    if (thread->own)
        sys(set_robust_list, NULL, sizeof *thread->robust_list);
    spin_take(&threads.lock);
    thread_forget(thread);
    spin_drop(&threads.lock);
    join_release(thread);
    /* In a process that is being dissolved, the joiner may wait in the kernel. */
    if (word && thread->own)
        sys(futex, word, FUTEX_WAKE, 1);
    task_finish(carrier_self->env, thread->co, 0);
    if (side_top)
        pool_free(side_top - ENTRY_DEPTH, ENTRY_DEPTH);
    pool_free(thread, sizeof *thread);
}

long exit_call(struct sys_call *call)
{
    struct thread *self = thread_self;
    robust_list_release(self);
    signals_leave(self);
    self->credit = 0;
    if (unlikely(load_relaxed(&self->own)))
        thread_settle();
    spin_take(&threads.lock);
    thread_set_apart(self);
    thread_withdraw(self);
    if (!threads.count) {
        spin_drop(&threads.lock);
        process_wind_up();
        sys(exit_group, call->arg[0]);
    }
    /* Any of the rest can begin to dissolve the process, but one that is leaving will not. */
    if (dissolve_is_due())
        thread_summon(container_of(threads.all.first, struct thread, link));
    else
        spin_drop(&threads.lock);
    thread_leave(thread_bury);
    unreachable();
}

long madvise_call(struct sys_call *call)
{
    struct carrier *carrier = carrier_self;
    /* libc blocks every signal but one in a thread that is ending. */
    if ((thread_self->mask | SIGNAL_BIT(SIGNAL_POKE)) != ~UNBLOCKABLE)
        return HOST_BRIEFLY(sys_make(call));
    return thread_stack_advise(&carrier->dropped, call, (char *)call_registers(call)[REG_RSP],
                               carrier->env->sched.round_began);
}
