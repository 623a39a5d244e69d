/* callback_enter and callback_leave surround code that libc calls and that may park, such as a
 * pthread_once function. libc then has a record of its own on the thread's list of clean-up
 * handlers, and perhaps a lock that names the thread. So the record comes off the list meanwhile,
 * and the task stays on its thread. */
#ifndef HOOK_CALLBACK_H
#define HOOK_CALLBACK_H

#include "hook/owner.h"

#include <pthread.h>

#pragma GCC visibility push(default)
void _pthread_cleanup_push(struct _pthread_cleanup_buffer *record, void (*fn)(void *), void *arg);
void _pthread_cleanup_pop(struct _pthread_cleanup_buffer *record, int execute);
#pragma GCC visibility pop

/* Makes `records` the thread's list, and returns the former one. */
static inline void *cleanup_list_swap(void *records)
{
    struct _pthread_cleanup_buffer probe;
    _pthread_cleanup_push(&probe, NULL, NULL);
    void *former = probe.__prev;
    probe.__prev = records;
    _pthread_cleanup_pop(&probe, 0);
    return former;
}

static inline void *callback_enter(void)
{
    task_pin(1);
    return cleanup_list_swap(NULL);
}

static inline void callback_leave(void *entered)
{
    cleanup_list_swap(entered);
    task_pin(-1);
}

#endif
