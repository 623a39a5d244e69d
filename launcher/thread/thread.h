/* A thread of the program: a task that runs on the stack and TLS block that libc made for it. */
#ifndef LAUNCHER_THREAD_THREAD_H
#define LAUNCHER_THREAD_THREAD_H

#include "base/sys.h"
#include "core/routine.h"
#include "launcher/entry/entry.h"
#include "launcher/thread/stack.h"

struct pending {
    signal_set set;
    struct list queue;
};

struct thread {
    struct stack room; /* only its room is used, for the wait state */
    routine_t *co;
    char *tls;
    struct thread_stack stack;
    int id;
    struct thread *next; /* in its bucket of the id table, or when free */
    struct link link;    /* in `threads.all` */
    uint32_t *clear_id;  /* launcher/thread/join.c */
    struct thread *next_by_word;
    struct robust_list_head *robust_list;
    int64_t cpu_time;
    uint32_t protection_keys;
    char name[16];
    struct sched_attrs *sched_attrs; /* NULL until they are first set or read */

    /* launcher/signal/signal.c, under threads.lock */
    signal_set mask;
    signal_set counted_mask; /* its part in the kernel's mask */
    signal_set awaited;      /* by sigtimedwait */
    signal_set reserved;     /* the process's signals that only this thread may take */
    signal_set saved_mask;   /* to come back after a call that has its own */
    bool mask_is_saved, leaving;
    struct pending pending;
    stack_t alternate_stack;

    bool no_new_privileges;   /* asked for, and not yet applied */
    int name_fd, name_target; /* another thread's `comm` file, while it is open */
};

/* The lock also guards all signal state. */
extern INTERNAL struct threads {
    spin_t lock;
    struct list all;
    size_t count;
    struct thread *leader; /* NULL once it has ended */
    int process_id;
} threads;

/* NULL on a carrier's own stack, and while the process has no coroutines. */
extern INTERNAL THREAD_LOCAL struct thread *thread_self;

/* How far one of the caller's thread-local variables is from its thread pointer. */
INLINE ptrdiff_t tls_offset(const void *variable)
{
    /* Otherwise gcc folds the relocation into instructions for which the ABI does not allow it. */
    __asm__("" : "+r"(variable));
    return (const char *)variable - (const char *)__builtin_thread_pointer();
}

/* Another thread's instance of one of our thread-local variables. */
#define TLS_OF(tls, variable) (*(__typeof__(&(variable)))((tls) + tls_offset(&(variable))))

/* Ids are invented, above any real one. */
enum { THREAD_ID_FIRST = 1 << 22, THREAD_ID_LIMIT = 1 << 28 };

/* Under the lock. NULL if it is none of ours. */
struct thread *thread_find(int id);

/* Takes the lock if it returns a thread. 0 means the caller. */
struct thread *thread_lock(int id);

/* Makes the caller the first thread, of `env`. False if memory has run out. */
bool thread_adopt(env_t *env);

struct clone_request {
    uint64_t flags;
    char *stack, *tls;
    uint32_t *parent_id, *child_id;
};

/* clone with CLONE_THREAD. */
long thread_clone(const struct clone_request *request, const greg_t *registers);
__attribute__((noreturn)) void thread_exit(int status);

/* Keeps the caller on its carrier from now on, for a kernel object that belongs to that. */
void thread_pin(void);

/* madvise. */
long thread_advise(const struct sys_call *call, const char *sp);

#endif
