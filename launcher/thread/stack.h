/* The stacks that libc maps for threads. Each would cost two mappings, one of them its guard, and
 * vm.max_map_count would end the program at 32,700 threads. Here the guard becomes one of
 * base/guard.h's when a thread starts on the stack, so that neighbouring stacks merge. */
#ifndef LAUNCHER_THREAD_STACK_H
#define LAUNCHER_THREAD_STACK_H

#include "base/guard.h"
#include "base/sys.h"

/* Each thread has one of these, which starts zeroed. */
struct thread_stack {
    /* This is NULL if the guard is always in place. Otherwise a kernel thread must pass it to
     * guard_hold before it runs the thread. */
    struct guard *guard;
    char *low; /* The stack ends here. This is NULL unless libc has mapped it. */
    /* This thread has last mapped this stack for another. `low` is the end of its guard, and
     * NULL until the rest has been given `protection`. */
    struct fresh_stack {
        char *base, *low, *end;
        int protection;
    } fresh;
};

/* Makes the thread's call of mmap, mprotect or munmap. */
long thread_stack_call(struct thread_stack *self, const struct sys_call *call);

/* `parent` is about to start `child` with the stack pointer `sp`. `base` is where libc says that
 * the stack's memory begins, or NULL. Returns the lowest address of the stack, or NULL if that is
 * not known. */
char *thread_stack_adopt(struct thread_stack *child, struct thread_stack *parent, const char *base,
                         char *sp);

/* A kernel thread remembers here the last stack whose pages it gave back. It starts zeroed. */
struct dropped_stack {
    const char *low;
    int64_t at;
};

/* Makes a call of madvise by a thread that seems to be ending. */
long thread_stack_advise(struct dropped_stack *last, const struct sys_call *call, const char *sp,
                         int64_t now);

#endif
