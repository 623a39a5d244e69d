/* corun: coroutines for C on Linux.
 *
 * Unless its comment says otherwise, a call that returns int gives 0 or an errno value and leaves
 * errno alone, and a NULL or out-of-range argument gives EINVAL.
 *
 * A call that waits parks the calling coroutine. Outside any coroutine it runs the thread's loop
 * until the wait is over. Every wait can also fail with ETIMEDOUT (its timeout or the deadline
 * passed), ECANCELED (see co_cancel) or ENOMEM. A wait that fails has taken and sent nothing.
 */
#ifndef CO_ROUTINE_H
#define CO_ROUTINE_H

#include <poll.h>
#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>

#ifndef __GLIBC__
#error "corun needs glibc; musl and other C libraries are not supported"
#endif

#define CORUN_VERSION "0.1.0"

#ifdef __cplusplus
#define CO_ZERO = {}
extern "C" {
#else
#define CO_ZERO
#endif
/* Calls so short that the shared library's jump table would show in their time. */
#if __has_attribute(noplt)
#define CO_HOT __attribute__((noplt))
#else
#define CO_HOT
#endif
#pragma GCC visibility push(default)

/* == Time == */

/* Nanoseconds. As a timeout, 0 means "do not wait" and any negative value means no limit. */
typedef int64_t co_time_t;
#define CO_FOREVER ((co_time_t)-1)
#define CO_USEC(n) ((co_time_t)(1000LL * (n)))
#define CO_MSEC(n) ((co_time_t)(1000000LL * (n)))
#define CO_SEC(n) ((co_time_t)(1000000000LL * (n)))

/* The time on CLOCK_MONOTONIC. */
co_time_t co_now(void);

/* == Coroutines == */

typedef struct stCoRoutine_t stCoRoutine_t;
typedef struct stShareStack_t stShareStack_t;
typedef void *(*pfn_co_routine_t)(void *);

/* Flags for stCoRoutineAttr_t. The first three matter only in a worker group. */
enum {
    CO_MOVABLE = 1,      /* may change worker whenever it waits or yields; needs a private stack */
    CO_PINNED = 2,       /* runs only on worker number `worker` */
    CO_QUIET = 4,        /* wakes no worker: call co_workers_flush after the batch */
    CO_MEASURE_STACK = 8 /* starts on a clean stack, so that co_stack_used is exact */
};

/* How to make a coroutine or task. Zeroed, default-constructed or NULL means the defaults. The
 * default stack is 128 KiB for co_create, and 1 MiB for a task. */
typedef struct stCoRoutineAttr_t {
    int stack_size CO_ZERO;              /* at least this many bytes, up to 1 GiB */
    stShareStack_t *share_stack CO_ZERO; /* run on one of these stacks instead */
    const char *name CO_ZERO;            /* for diagnostics; the first 31 bytes are copied */
    unsigned flags CO_ZERO;
    int worker CO_ZERO;
} stCoRoutineAttr_t;

/* Makes a coroutine that belongs to this thread, with hooks off, and does not run it. It has its
 * own errno, floating-point control and C++ exception state. When a thread ends, its coroutines
 * are released. Errors: ENOMEM; EPERM if share_stack is in use by another thread. */
CO_HOT int co_create(stCoRoutine_t **co, const stCoRoutineAttr_t *attr, pfn_co_routine_t fn,
                     void *arg);

/* Runs `co` until it yields, parks or ends. Resumes nest to any depth. If `co` is parked, its wait
 * ends as a timeout would. Resuming a coroutine that is running, finished or another thread's
 * prints one line and does nothing. */
CO_HOT void co_resume(stCoRoutine_t *co);

/* Suspends the running coroutine and returns to its resumer. Outside any coroutine it prints one
 * line and does nothing. */
CO_HOT void co_yield_ct(void);

#if !defined(__cplusplus) || (__cplusplus <= 201703L && !defined(__cpp_impl_coroutine))
#pragma GCC diagnostic push
#if defined(__cplusplus) && (__GNUC__ >= 10 || __clang_major__ >= 10)
#pragma GCC diagnostic ignored "-Wc++20-compat"
#endif
/* The same as co_yield_ct. Not declared in C++20, where the name is a keyword. */
void co_yield (stCoRoutine_t *co);
#pragma GCC diagnostic pop
#endif

/* Withdraws any wait and frees `co` without unwinding its stack. NULL is ignored. Releasing a task,
 * or a coroutine that is running or another thread's, prints one line and does nothing. */
CO_HOT void co_release(stCoRoutine_t *co);

/* Withdraws any wait and puts `co` back as co_create left it. Misuse is as for co_release. */
void co_reset(stCoRoutine_t *co);

/* The running coroutine; outside any, the one that stands for the thread itself. */
stCoRoutine_t *co_self(void);

/* Makes `count` stacks of `size` bytes (0 is 128 KiB), which coroutines of one thread get in turn.
 * A coroutine's live bytes are copied out only when another needs its stack, so nobody else may use
 * the address of its locals while it is suspended. Returns NULL and sets errno on failure. */
stShareStack_t *co_alloc_sharestack(int count, int size);

/* Frees the stacks. Errors: EBUSY while a coroutine that uses them exists. */
int co_free_sharestack(stShareStack_t *stacks);

/* == Per-coroutine data == */

/* Stores the running coroutine's value for a key from pthread_key_create. Outside any coroutine it
 * stores the thread's own. Errors: ENOMEM. */
int co_setspecific(pthread_key_t key, const void *value);

/* As co_setspecific, and calls destroy(value) when the coroutine is released or reset or the task
 * ends. Outside any coroutine, the key's own destructor applies instead. */
int co_setspecific_owned(pthread_key_t key, void *value, void (*destroy)(void *));

/* The running coroutine's value for `key`, or NULL. */
void *co_getspecific(pthread_key_t key);

/* Makes getenv, setenv and unsetenv of these names per coroutine while hooks are on. A coroutine
 * sees the process's value until it sets its own. The names are copied, and add to earlier ones. */
void co_set_env_list(const char *names[], size_t count);

/* == Hooks == */

/* Makes blocking libc calls park the running coroutine. No effect outside a coroutine. */
void co_enable_hook_sys(void);

/* Makes libc calls block the thread again. They still wake whom they should. */
void co_disable_hook_sys(void);

/* Whether hooks are on for the running coroutine. */
bool co_is_enable_sys_hook(void);

/* The same as accept(2). */
int co_accept(int fd, struct sockaddr *address, socklen_t *length);

/* == The loop == */

typedef struct stCoEpoll_t stCoEpoll_t;
typedef int (*pfn_co_eventloop_t)(void *);

/* This thread's loop, valid until the thread ends. NULL if memory has run out. */
stCoEpoll_t *co_get_epoll_ct(void);

/* Runs this thread's loop. With a callback, calls it after each round and at least every
 * millisecond, until it returns -1. With NULL, sleeps until something is due, and returns once no
 * coroutine is runnable or parked. */
void co_eventloop(stCoEpoll_t *loop, pfn_co_eventloop_t callback, void *arg);

/* Makes the current co_eventloop on `loop` return, or the next if none is running. Coroutines stay
 * as they are. Safe from any thread and from a signal handler. */
int co_eventloop_stop(stCoEpoll_t *loop);

/* For running this thread's loop inside another event loop: gives a descriptor that is readable
 * while co_eventloop_step has work. Only poll it. Its number stays the same until the thread ends,
 * also in the child of a fork, where it means the child's own loop. EINVAL for another thread's
 * loop, EBUSY on a worker, EMFILE or ENOMEM. */
int co_eventloop_fd(stCoEpoll_t *loop, int *fd);

/* Runs what is due on this thread's loop, and never waits. After about half a millisecond it leaves
 * the rest for the next call. EINVAL for another thread's loop, EBUSY inside a coroutine. */
int co_eventloop_step(stCoEpoll_t *loop);

/* poll(2) that parks, with hooks on or off. Returns the count, or -1 and sets errno. */
int co_poll(stCoEpoll_t *loop, struct pollfd fds[], nfds_t count, int timeout_ms);

/* == Tasks == */

/* A slot and a version, never 0. A stale id gives ESRCH, never another task. Any thread may use
 * an id. */
typedef uint64_t co_task_t;

/* Queues fn(arg) on this thread's loop with hooks on, and returns. Inside a worker group the task
 * stays in that group. `task` == NULL detaches it. It takes a stack when it first runs; if there is
 * none to be had, it waits for one, and ends with ENOMEM after a second. Errors: as co_create. */
CO_HOT int co_spawn(co_task_t *task, const stCoRoutineAttr_t *attr, void *(*fn)(void *), void *arg);

/* Waits for a task, gives its result unless `result` is NULL, and frees it. Errors: ESRCH; EDEADLK
 * for oneself; EINVAL if it is detached or being joined; EOWNERDEAD if its thread ended first or a
 * fork left it behind, or ENOMEM if it never got a stack (both free it). */
CO_HOT int co_join(co_task_t task, void **result);

/* co_join with a timeout. After ETIMEDOUT or ECANCELED the task can be joined again. */
int co_join_timed(co_task_t task, void **result, co_time_t timeout);

/* Lets a task free itself when it ends. Errors: ESRCH; EINVAL if detached or being joined. */
int co_detach(co_task_t task);

/* Makes the task's current wait, and every later one, fail with ECANCELED. Calls that need not wait
 * still succeed, and one that has moved some bytes returns their count. The task ends by returning,
 * and runs even if it had not started. A hooked wait that is cut short breaks its connection: later
 * reads give ECONNRESET, and unshielded writes EPIPE; no new one can be made. Errors: ESRCH,
 * ENOMEM. */
int co_cancel(co_task_t task);

/* Whether the running task has been cancelled, for work that never waits. */
bool co_cancelled(void);

/* While the shield is up, the running coroutine's waits ignore cancellation and its deadline: use
 * it for blocking clean-up. Returns the previous setting. */
bool co_shield(bool up);

/* Makes every wait of the running coroutine, hooked calls included, fail with ETIMEDOUT from
 * `deadline` (on co_now's clock) on. CO_FOREVER removes it. `previous`, unless NULL, gets the old
 * one, to put back afterwards. It breaks connections as co_cancel does. Errors: ENOMEM. */
int co_set_deadline(co_time_t deadline, co_time_t *previous);

/* The running task's id. Outside any coroutine it is 0, unless the program is linked with
 * corun-threads or runs under the corun command. There the thread has an id too, for co_cancel and
 * co_task_info, and its cancellation and deadline cover its ordinary blocking calls. */
co_task_t co_task_self(void);

/* Goes to the back of the run queue. Outside any coroutine, runs one round of the loop. */
CO_HOT void co_sched_yield(void);

/* Waits for at least `duration`, and returns 0. */
int co_sleep(co_time_t duration);

/* Runs fn(arg) on a helper thread and waits for it. `result` may be NULL. At most 8 such calls run
 * at once and the rest queue. Cancellation and the deadline apply only until fn starts.
 * Errors: EAGAIN if no thread can be started; EFAULT if `arg` points into a shared stack. */
int co_offload(void *(*fn)(void *), void *arg, void **result);

/* == Suspend and wake == */

/* Names one co_suspend of one coroutine. */
typedef uint64_t co_token_t;

/* Makes a token for the running coroutine, and makes its earlier ones stale. 0 if out of memory. */
co_token_t co_token(void);

/* Waits until co_wake(token), which may have come already. The token is then stale, whatever the
 * result. Errors: ESRCH if it is stale or another coroutine's. */
int co_suspend(co_token_t token, co_time_t timeout);

/* Ends the token's co_suspend, from any thread. Errors: ESRCH if it is stale or has been woken. */
int co_wake(co_token_t token);

/* == Conditions and locks ==
 *
 * These and channels serve waiters first in, first out, and work between threads. Waking never
 * switches. An _alloc call returns NULL and sets errno on failure. A _free call gives EBUSY while
 * the object is held or waited on.
 */

typedef struct stCoCond_t stCoCond_t;
typedef struct co_mutex co_mutex_t;
typedef struct co_rwlock co_rwlock_t;
typedef struct co_sem co_sem_t;
typedef struct co_waitgroup co_waitgroup_t;

/* A condition. */
stCoCond_t *co_cond_alloc(void);
int co_cond_free(stCoCond_t *cond);

/* Wakes the oldest waiter, or all of them. With no waiter nothing is remembered. */
CO_HOT int co_cond_signal(stCoCond_t *cond);
int co_cond_broadcast(stCoCond_t *cond);

/* Waits for a signal; `timeout_ms` <= 0 means no limit. It takes no mutex, so a condition that
 * another thread changes needs co_cond_wait. */
CO_HOT int co_cond_timedwait(stCoCond_t *cond, int timeout_ms);

/* Releases `mutex` and waits for a signal, as one step. Holds the mutex again on every return.
 * Errors: EPERM if the caller does not hold it. */
int co_cond_wait(stCoCond_t *cond, co_mutex_t *mutex, co_time_t timeout);

/* A mutex, owned by a coroutine and not recursive. Waiters are served in order. A running coroutine
 * may take it ahead of one that has yet to wake, until that has waited about a millisecond. */
co_mutex_t *co_mutex_alloc(void);
int co_mutex_free(co_mutex_t *mutex);

/* Errors: EDEADLK if the caller holds it. */
CO_HOT int co_mutex_lock(co_mutex_t *mutex, co_time_t timeout);

/* Errors: EPERM if the caller does not hold it. */
CO_HOT int co_mutex_unlock(co_mutex_t *mutex);

/* A lock for many readers or one writer. A reader queues behind a waiting writer. A writer may
 * overtake a waking writer, as with a mutex. */
co_rwlock_t *co_rwlock_alloc(void);
int co_rwlock_free(co_rwlock_t *lock);

/* Errors: EDEADLK if the caller holds it for writing. */
int co_rwlock_rdlock(co_rwlock_t *lock, co_time_t timeout);
int co_rwlock_wrlock(co_rwlock_t *lock, co_time_t timeout);

/* Errors: EPERM if nobody holds it, or another coroutine holds it for writing. */
int co_rwlock_unlock(co_rwlock_t *lock);

/* A counting semaphore. */
co_sem_t *co_sem_alloc(unsigned count);
int co_sem_free(co_sem_t *sem);

/* Takes one unit. */
int co_sem_wait(co_sem_t *sem, co_time_t timeout);

/* Gives one unit. Errors: EOVERFLOW. */
int co_sem_post(co_sem_t *sem);

/* A count of unfinished work, starting at 0. */
co_waitgroup_t *co_waitgroup_alloc(void);
int co_waitgroup_free(co_waitgroup_t *group);

/* Adds `delta`, or for _done -1. Errors: EINVAL if the count would go below 0. */
int co_waitgroup_add(co_waitgroup_t *group, int delta);
int co_waitgroup_done(co_waitgroup_t *group);

/* Waits until the count is 0. */
int co_waitgroup_wait(co_waitgroup_t *group, co_time_t timeout);

/* == Channels == */

typedef struct co_chan co_chan_t;

/* A channel that copies elements of `element_size` bytes (0 is allowed) and buffers `capacity` of
 * them. With capacity 0, a send waits for a receiver. */
co_chan_t *co_chan_alloc(size_t element_size, size_t capacity);
int co_chan_free(co_chan_t *chan);

/* Errors: EPIPE if the channel is closed. */
CO_HOT int co_chan_send(co_chan_t *chan, const void *element, co_time_t timeout);

/* `element` == NULL discards it. Errors: EPIPE if the channel is closed and empty. */
CO_HOT int co_chan_recv(co_chan_t *chan, void *element, co_time_t timeout);

/* Fails waiting and later sends. Buffered elements can still be received. Errors: EPIPE. */
int co_chan_close(co_chan_t *chan);

/* One thing that co_select can wait for. CO_SKIP leaves a case out. */
typedef enum { CO_SKIP, CO_RECV, CO_SEND, CO_READABLE, CO_WRITABLE } co_op_t;
typedef struct {
    co_op_t op;
    co_chan_t *chan; /* CO_RECV, CO_SEND */
    void *element;   /* CO_RECV, CO_SEND */
    int fd;          /* CO_READABLE, CO_WRITABLE */
} co_case_t;

/* Waits until a case can proceed, performs that one alone, and stores its index in `chosen`; -1 if
 * none did. Ready cases are chosen evenly. Errors of the chosen case: EPIPE, EBADF. */
int co_select(const co_case_t *cases, int count, co_time_t timeout, int *chosen);

/* == Workers == */

typedef struct co_workers co_workers_t;

/* Starts `count` threads, up to 1024, each with its own loop; 0 means one per CPU that the affinity
 * mask and the cgroup's quota allow. Idle workers steal tasks that have not started, and CO_MOVABLE
 * ones. Errors: EAGAIN, ENOMEM. */
int co_workers_create(co_workers_t **workers, int count);

/* As co_workers_create. Each worker calls on_start(its number, arg) before this returns. */
int co_workers_create_with(co_workers_t **workers, int count, void (*on_start)(int, void *),
                           void *arg);

/* co_spawn into the group, from any thread. A task on a shared stack must be CO_PINNED, unless a
 * worker spawns it, which keeps it. Errors: as co_spawn; EOWNERDEAD in the child of a fork. */
int co_workers_spawn(co_workers_t *workers, co_task_t *task, const stCoRoutineAttr_t *attr,
                     void *(*fn)(void *), void *arg);

/* Wakes workers for the tasks spawned with CO_QUIET. */
int co_workers_flush(co_workers_t *workers);

/* Waits for all the group's tasks, ignoring cancellation, then ends its threads and frees it.
 * Errors: EDEADLK from inside the group. */
int co_workers_destroy(co_workers_t *workers);

/* The number of workers, or 0 for NULL. */
int co_workers_count(const co_workers_t *workers);

/* The calling worker's number, or -1 outside a group. */
int co_worker_self(void);

/* Totals since the worker started, and its present queue. */
typedef struct {
    uint64_t tasks;    /* that ended here */
    uint64_t switches; /* into a coroutine */
    uint64_t steals;   /* tasks taken from other workers */
    uint64_t wakeups;  /* returns from sleep */
    uint64_t queued;   /* tasks that another worker could take */
    double busy;       /* share of its time not spent idle, 0 to 1 */
} co_worker_stats_t;

/* Reads one worker's figures, from any thread. */
int co_workers_stats(co_workers_t *workers, int worker, co_worker_stats_t *stats);

/* == Scopes ==
 *
 * A scope is a group of tasks that cannot outlive it. It belongs to its maker, the coroutine or
 * thread that allocated it, and is cancelled when that is. Anyone may use it while it exists.
 */

typedef struct co_scope co_scope_t;

/* A scope whose tasks run in `workers`, or with NULL where co_spawn would put them. At most `limit`
 * of them exist at once; 0 means any number. Made with the shield up, it ignores its maker's
 * cancellation and deadline. Returns NULL and sets errno on failure. */
co_scope_t *co_scope_alloc(co_workers_t *workers, unsigned limit);

/* Cancels the tasks that are left, waits for them with the shield up, and frees the scope. A maker
 * does this by itself when its function returns. If it is released or reset or its thread ends, the
 * tasks are cancelled and the last of them frees the scope. Errors: EPERM for all but the maker. */
int co_scope_free(co_scope_t *scope);

/* Spawns fn(arg) in the scope, after waiting up to `timeout` for room. The task starts with the
 * deadline that the maker had when it last spawned here, or else when it made the scope. It cannot
 * be joined or detached. Errors: as co_workers_spawn; ECANCELED if the scope is cancelled. */
int co_scope_spawn(co_scope_t *scope, const stCoRoutineAttr_t *attr, void *(*fn)(void *), void *arg,
                   co_time_t timeout);

/* Takes the result of the next task to end, in the order of their ends. `result` may be NULL.
 * Errors: ESRCH if there are no tasks or results; EDEADLK for a task of this scope; EOWNERDEAD or
 * ENOMEM in place of a task's result, as from co_join. */
int co_scope_next(co_scope_t *scope, void **result, co_time_t timeout);

/* Waits until the scope has no tasks, and discards their results. It can then be used again.
 * Errors: EDEADLK as above; the first EOWNERDEAD or ENOMEM among the results. */
int co_scope_wait(co_scope_t *scope, co_time_t timeout);

/* Cancels the scope's tasks, their scopes and so on down, and refuses new ones. It does not wait.
 * Errors: ENOMEM, after which some may not have been woken. */
int co_scope_cancel(co_scope_t *scope);

/* == Seeing inside == */

/* CO_SUSPENDED is a coroutine that waits for co_resume. One that has resumed another is running. */
typedef enum { CO_SUSPENDED, CO_RUNNABLE, CO_RUNNING, CO_BLOCKED, CO_DONE } co_state_t;

/* A snapshot of one coroutine. */
typedef struct {
    uint64_t id; /* for a task, its co_task_t */
    char name[32];
    co_state_t state;
    const char *blocked_on; /* such as "read", "sleep" or "mutex"; NULL unless blocked */
    int fd;                 /* a descriptor that it is blocked on, or -1 */
    uint64_t switches;      /* times that it was switched to */
    size_t stack_size;
} co_info_t;

/* Describes a coroutine or task of this thread. Errors: EPERM for another thread's; ESRCH. */
int co_info(const stCoRoutine_t *co, co_info_t *info);
int co_task_info(co_task_t task, co_info_t *info);

/* Names the running coroutine. The first 31 bytes are copied. Errors: ENOMEM. */
int co_set_name(const char *name);

/* Calls `visit` for each coroutine and task of this thread. It must not switch. */
int co_foreach(void (*visit)(stCoRoutine_t *co, void *arg), void *arg);

/* Writes one line for each coroutine and task of this thread to `fd`, and one for each thread that
 * is a coroutine. Errors: as write(2). */
int co_dump(int fd);

/* The most bytes of stack that `co` has used. Without CO_MEASURE_STACK, and on a shared stack, the
 * figure can be too high, or after a long wait too low. Errors: EPERM for another thread's. */
int co_stack_used(const stCoRoutine_t *co, size_t *bytes);

/* One loop's totals since its thread started, and its present counts. */
typedef struct {
    uint64_t switches;
    uint64_t rounds;
    uint64_t wakeups;  /* returns from sleep */
    uint64_t tasks;    /* that have ended */
    uint64_t runnable; /* now */
    uint64_t blocked;  /* now */
} co_loop_stats_t;

/* Reads this thread's counters. Errors: EPERM for another thread's loop. */
int co_eventloop_stats(stCoEpoll_t *loop, co_loop_stats_t *stats);

/* What a listener hears. `detail` is the coroutine being left (NULL if it has ended) for
 * CO_EVENT_SWITCH, the result for CO_EVENT_FINISH, and a std::exception_ptr * for
 * CO_EVENT_EXCEPTION. */
typedef enum { CO_EVENT_START, CO_EVENT_SWITCH, CO_EVENT_FINISH, CO_EVENT_EXCEPTION } co_event_t;
typedef void (*co_listener_t)(co_event_t event, stCoRoutine_t *co, void *detail, void *arg);

/* Sets this thread's listener, or removes it with NULL. It runs with hooks off and must not wait or
 * switch. Errors: ENOMEM. */
int co_set_listener(co_listener_t listener, void *arg);

/* Passes CO_EVENT_EXCEPTION to this thread's listener, for co_routine.hpp. False if it has none. */
bool co_report_exception(void *exception);

/* Starts a thread that prints one line whenever a coroutine has held its own thread for longer than
 * `limit` (at least a millisecond). CO_FOREVER stops it. Errors: EAGAIN. */
int co_watchdog(co_time_t limit);

/* Writes one line to standard error. */
void co_log_err(const char *format, ...) __attribute__((format(printf, 1, 2)));

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#undef CO_HOT
#undef CO_ZERO
#endif
