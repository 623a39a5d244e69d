/* A thread of the program: a task that runs on the stack and TLS block that libc made for it. */
#ifndef LAUNCHER_THREAD_THREAD_H
#define LAUNCHER_THREAD_THREAD_H

#include "base/sys.h"
#include "core/routine.h"
#include "core/threads_library.h"
#include "launcher/thread/boundary.h"
#include "launcher/thread/stack.h"
#include "launcher/thread/tls.h"

struct pending {
    signal_set set;
    struct list queue;
};

struct thread {
    char wait_storage[WAIT_STORAGE_SIZE] __attribute__((aligned(64)));
    routine_t *co;
    const greg_t *first_registers; /* It starts with these, which are on its stack. */
    char *tls;
    struct thread_stack stack;
    struct carrier *carrier; /* This is where it is running, or NULL. */
    uint32_t protection_keys;

    /* The thread itself writes these. */
    struct loop *home; /* It goes back to this loop after running solo. */
    int credit;        /* So many more times, it hands its loop on as soon as it wakes. */
    const uint32_t *awaited_word; /* It has been coming back to this futex since `awaited_since`. */
    int64_t awaited_since;
    bool waits_briefly; /* Its present wait may end with WAIT_ON_A_LOOP. */
    uint32_t *id_word;  /* libc keeps the thread's id here. */
    int id_lent;        /* While this is not 0, that word holds the id of `own`. */
    struct robust_list_head *robust_list;
    int64_t cpu_time;
    int name_fd, name_target; /* This is another thread's `comm` file, while it is open. */
    int last_opened; /* It has opened this descriptor by its path, and not closed one since. */
    int plain_reads; /* So many more reads of that one are just made. */
    stack_t alternate_stack;
    signal_set saved_mask; /* It comes back after a call that has a mask of its own. */
    bool mask_is_saved;

    /* threads.lock guards the rest. */
    int id;
    struct thread *next; /* This links its bucket of the id table. */
    struct link link;    /* This links `threads.all`. */
    uint32_t *clear_id;
    struct thread *next_by_word; /* This links its bucket in join.c. */
    struct carrier *own;         /* This is the carrier that it is bound to, or NULL. */
    bool apart;                  /* Its rights or priority may differ from the monitor's. */
    bool summoned; /* It must look at `own`, and whether the process is being dissolved. */
    bool leaving;
    char name[16];
    int64_t cpu_time_told;
    signal_set mask;
    signal_set counted_mask; /* This is its part in the monitor's mask. */
    signal_set awaited;      /* sigtimedwait waits for these. */
    signal_set reserved;     /* It has been interrupted for these signals of the process. */
    struct pending pending;
};

/* The lock also guards all signal state. */
extern INTERNAL struct threads {
    spin_t lock;
    struct list all;
    size_t count;
    size_t ordinary;       /* So many are not apart. Once it is 0, it stays 0. */
    struct thread *leader; /* This is the main thread, or NULL once that has ended. */
    int process_id;
} threads;

/* This is a hash table of the threads by id. threads.lock guards it. */
extern INTERNAL struct thread_ids {
    struct thread **buckets;
    size_t bucket_count; /* This is a power of two. */
    int last;
} thread_ids;

/* This is NULL on a carrier's own stack, and while the process has no coroutines. */
extern INTERNAL THREAD_LOCAL struct thread *thread_self;

/* This is set once libcorun has given the calling thread a task id or a deadline. */
extern INTERNAL THREAD_LOCAL const struct thread_client *thread_client;

/* Whether cancellation and a deadline apply to the system call that the thread is making. */
INLINE bool thread_is_limited(void)
{
    return unlikely(thread_client) && !thread_self->co->shielded;
}

/* Ids are invented, above any real one. */
enum { THREAD_ID_FIRST = 1 << 22, THREAD_ID_LIMIT = 1 << 28 };

INLINE bool thread_id_is_ours(int id)
{
    return id == threads.process_id || id > THREAD_ID_FIRST;
}

INLINE bool thread_has_signal(const struct thread *thread)
{
    return load_ordered(&thread->co->alerts) & ALERT_SIGNAL;
}

/* Empties the table. */
void threads_reset(void);

/* The caller of these holds threads.lock. */

/* Gives the thread an id unless it has one, and adds it. Returns false if there is no room. */
bool thread_enrol(struct thread *thread);
/* Takes the thread out of the count. Its id is known until thread_forget. */
void thread_withdraw(struct thread *thread);
void thread_forget(struct thread *thread);
/* Marks the thread as apart. Returns whether it was the last that was not. */
bool thread_set_apart(struct thread *thread);
/* Returns NULL if it is none of ours. */
struct thread *thread_find(int id);

/* Takes threads.lock if it returns a thread. An id of 0 means the caller. */
struct thread *thread_lock(int id);

/* Returns the id of a kernel thread that has the thread's rights and priority. Any id that is not
 * one of ours is returned as it is. */
int thread_kernel_id(long id);
/* Returns the id of the thread that is bound to this kernel thread, or 0. */
int thread_bound_to(int kernel_id);

#endif
