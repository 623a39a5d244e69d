/* This file defines a coroutine, and the env that a thread's coroutines share. docs/architecture.md
 * says who owns a coroutine in each state. */
#ifndef CORE_ROUTINE_H
#define CORE_ROUTINE_H

#include "base/call_chain.h"
#include "base/coctx.h"
#include "base/spinlock.h"
#include "base/stack.h"
#include "base/wheel.h"
#include "co_routine.h"

typedef struct stCoRoutine_t routine_t;
typedef struct stCoRoutineEnv_t stCoRoutineEnv_t, env_t;

enum routine_state {
    ROUTINE_FREE,
    ROUTINE_SUSPENDED, /* It waits for co_resume. */
    ROUTINE_RUNNABLE,  /* It is in a run queue, or on its way to one. */
    ROUTINE_RUNNING,   /* It is on the call stack. */
    ROUTINE_PARKED,
    ROUTINE_STARVED, /* It is a task that could get no stack. */
    ROUTINE_DONE,
};

enum {
    ROUTINE_SHARED = 1, /* It runs on a shared stack. */
    ROUTINE_MAIN = 2,   /* It stands for the thread itself. */
    ROUTINE_TASK = 4,
    ROUTINE_MOVABLE = 8,
    ROUTINE_MEASURED = 16,
    ROUTINE_BORROWS_GUARD = 32, /* Its stack borrows a guard: see base/guard.h. */
    ROUTINE_THREAD = 64,        /* This main coroutine has a task id: see core/thread.h. */
    ROUTINE_MAKER = 128,        /* It has scopes. The lock of `joiner` guards this flag. */
    /* With either of these, a switch to the coroutine must make its stack ready. */
    ROUTINE_SLOW_SWITCH = ROUTINE_SHARED | ROUTINE_BORROWS_GUARD,
};

/* Nobody has the id of an ANONYMOUS task, so nobody else can be holding its lock. A MEMBER is in
 * a scope: see core/scope.h. */
enum detachment { TASK_JOINABLE, TASK_DETACHED, TASK_ANONYMOUS, TASK_MEMBER };

/* An alert is a reason that a wait cannot simply park. Other threads set the first two. */
enum {
    ALERT_CANCEL = 1,
    ALERT_SIGNAL = 2, /* A signal is waiting for this thread of the launcher's. */
    ALERT_DEADLINE = 4,
};

/* A waitq holds the coroutines that wait for one thing, oldest first. Its lock guards the list. */
struct waitq {
    struct lock lock;
    struct list waiters;
};

/* A coroutine takes three cache lines on x86-64, of which a switch touches two. The memory is never
 * unmapped, so a stale id can be checked against `version`. */
struct stCoRoutine_t {
    struct coctx ctx;
    env_t *env;
    routine_t *next; /* This links the run queue, an inbox or a free list. */
    union {
        /* While it runs, this is below it on the call stack, or NULL if the loop chose it. */
        routine_t *resumer;
        /* While it is in a run queue and not first, this is what points to it. */
        routine_t **to_here;
    };
    struct wait *wait; /* This is NULL until its first wait. */
    uint64_t switches;
    uint8_t state, flags, alerts;
    bool hooks, shielded;
    bool started;       /* It has a stack and an entry point. A main coroutine never has. */
    uint8_t size_class; /* This is its stack's. */
    uint8_t detached;   /* This is an enum detachment. The lock of `joiner` guards it. */

    pfn_co_routine_t fn;
    void *arg; /* Once a task is done, this is its result. */
    union {
        struct stack *stack;
        struct share_slot *share;
    };
    struct saved_frames *saved; /* Its frames are here while another has its shared stack. */
    struct routine_extra *extra;
    uint32_t version, token;
    union {
        struct waitq joiner;
        /* Nobody can join a TASK_MEMBER, so this takes the place of the list of waiters. */
        struct {
            struct lock joiner_lock;
            struct member *member;
        };
    };
#ifdef UNDER_TSAN
    void *fiber;
#endif
} __attribute__((aligned(64)));

/* The C++ runtime keeps this for each thread, as the Itanium ABI lays it out. */
struct exception_state {
    void *caught;
    unsigned uncaught;
};

struct run_queue {
    routine_t *first;
    routine_t **end;
};

enum env_sleep { ENV_AWAKE, ENV_IN_FUTEX, ENV_IN_POLLER };

/* Another thread or a signal handler can ask these of a loop. */
enum {
    REQUEST_STOP = 1,
    REQUEST_RECHECK = 2, /* A descriptor was closed where its waiters could not be woken. */
    REQUEST_CALL = 4,    /* The loop must call interposer.after_handlers. */
    REQUEST_LOOK = 8,    /* The loop must come round once. */
};

/* Each part of an env belongs to the file that its comment names. Only the env's own thread writes
 * any part but `post`, so none has a lock. */

/* core/sched.c owns this. */
struct sched_state {
    int budget; /* So many switches are left before the round ends or looks at the clock. */
    unsigned parked;
    struct run_queue runnable;
    routine_t *driver; /* It runs the loop, and the coroutines that it chose come back to it. */
    struct run_source *source;
    routine_t *deferred; /* These have switched out, and the driver must requeue or free them. */
    struct run_queue starved; /* These tasks could get no stack. */
    int64_t starved_since, round_began;
    int round_size, calls_without_wait;
    int reserve; /* The round has so many switches beyond `budget`. */
    uint64_t tasks_ended;
    routine_t *last_to_leave; /* It may have ended since. */
};

/* core/loop.c owns this. */
struct loop_state {
    struct poller *poller;
    int64_t polled_at, trim_at;
    int depth;
    bool purging, stopping;
    bool embedded;   /* Another event loop drives this one: see loop_embed. */
    int embedded_fd; /* That loop watches this copy of the poller's descriptor. */
    uint64_t rounds, wakeups;
    int64_t first_round_at;
};

/* core/trim.c owns this. */
struct trim_state {
    int64_t due, rests_until;
    uint64_t switches; /* The env had made so many when the last sweep began. */
    /* A sweep trims the coroutines that parked from `from` until before `to`, so each wait once. */
    int64_t from, to;
    int64_t spent;
    uint32_t slot;        /* The sweep has got so far in the table. Between sweeps this is 0. */
    bool has_passed_over; /* It has seen a coroutine that parked later. */
};

/* core/switch.c owns this, and shares the last three fields with core/sanitizer.c. */
struct switch_state {
    co_listener_t listener;
    void *listener_arg;
    void (*embedded_hook)(env_t *env, routine_t *from, routine_t *to); /* loop_embed sets this. */
    struct guard_holder guards;
    struct coctx discarded; /* A coroutine that has ended is saved here. */
    const void *main_stack_low;
    size_t main_stack_size;
    void *dead_fiber;
};

/* The first cache line has all that a switch needs. */
struct stCoRoutineEnv_t {
    routine_t *current; /* The call stack runs from here down through `resumer`. */
    int *errno_at;
    struct exception_state
        *exceptions; /* This is `own_exceptions` where there is no C++ runtime. */
    uint64_t switches;
    lock_holder holder;
    bool instrumented; /* A listener, a sanitizer or the host must hear of every switch. */
    bool crowded;      /* The coroutines are too many for the cache, so the scheduler prefetches. */
    bool spawns_slowly; /* The loop is a worker's or is embedded, so a spawn has more to do. */
    struct sched_state sched;
    struct loop_state loop;

    /* core/table.c owns this cache of free coroutines. */
    struct {
        routine_t *first;
        unsigned count;
    } spares;

    /* core/lifecycle.c owns these. */
    long started;      /* This counts the env's coroutines that have started. */
    bool shares_tasks; /* Workers take started tasks from each other, so that is an estimate. */
    struct stack_cache stacks;

    struct switch_state switcher;
    struct trim_state trim;

    /* core/overflow.c owns this. */
    struct {
        struct stack *signal_stack;
        bool watched;
    } overflow;

    /* io/ring_try.c owns this and `ring_memory`. */
    struct {
        int thread_id; /* The ring was opened for this kernel thread. */
        bool is_usable;
    } ring;

    routine_t *main;
    int thread_id;
    char main_wait_storage[WAIT_STORAGE_SIZE] __attribute__((aligned(16)));
    struct exception_state own_exceptions;
    struct wheel timers;
    struct rule_cache rules; /* core/trim.c owns this. */
    void *ring_memory;       /* It stays when the env is reused. */

    /* Other threads touch this part, with atomic operations. It outlives the thread: an env is
     * reused and never freed, so a late wake is harmless. */
    struct env_post {
        routine_t *woken;     /* The newest is first. */
        struct alert *alerts; /* The newest is first. */
        uint32_t requests;
        uint32_t asleep;  /* This is an enum env_sleep. */
        uint32_t nudgers; /* So many threads may be about to write to `wake_fd`. */
        int wake_fd;
        bool in_use;
        env_t *next; /* This links the list of every env. */
    } post __attribute__((aligned(64)));
};

/* Other threads read the state, to pass on an alert: see core/inbox.c. */
INLINE void routine_set_state(routine_t *co, enum routine_state state)
{
    store_release(&co->state, state);
}

/* Returns the coroutine's place in a scope, or NULL. */
INLINE struct member *routine_member(const routine_t *co)
{
    return co->flags & ROUTINE_TASK && load_relaxed(&co->detached) == TASK_MEMBER ? co->member
                                                                                  : NULL;
}

/* Makes the coroutine's token stale: see sync/token.c. */
INLINE void routine_spend_token(routine_t *co)
{
    store_relaxed(&co->token, load_relaxed(&co->token) & ~3U);
}

#endif
