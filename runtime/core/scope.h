/* A scope holds tasks, its members, and belongs to the coroutine that made it. A member may make
 * scopes too, so they form a tree. This file keeps the tree, and nothing in it switches.
 * workers/scope.c has the calls that wait.
 *
 * A scope's lock may be taken under the lock of a `joiner`, which guards that maker's list. */
#ifndef CORE_SCOPE_H
#define CORE_SCOPE_H

#include "core/routine.h"

/* A member is a task's place in its scope, and later its result. The scope's lock guards it. */
struct member {
    co_task_t id;        /* This is 0 unless the task has yet to end. */
    struct member *next; /* This links the spare members, or the results. */
    co_scope_t *scope;
    union {
        struct {
            pfn_co_routine_t fn;
            co_time_t deadline;
        };
        struct {
            void *result;
            /* So many tasks in a row ended alike. A server's scope therefore does not grow. */
            uint64_t repeats;
        };
    };
    int error;
};

struct member_block {
    struct member_block *next;
    struct member members[32];
};

/* A maker is what a coroutine with ROUTINE_MAKER has in its extras. */
struct maker {
    struct list scopes;
    /* The coroutine calls this when its function has returned. It frees the scopes, and may wait.
     */
    void (*free_scopes)(routine_t *co);
};

struct co_scope {
    /* This guards all but the last group of fields. */
    struct lock lock;
    struct list awaiting_all, awaiting_next, awaiting_room;
    size_t running; /* This counts the members that have yet to end, and the wards. */
    size_t wards;   /* So many scopes that lost their maker have this one as their guardian. */
    size_t users;   /* The maker, waiters and cancellers keep the scope from being freed. */
    struct member *spares, *oldest_result, *newest_result;
    struct member_block *blocks;
    co_time_t deadline;
    bool cancelled;
    bool told;    /* Somebody has undertaken to cancel the members, and has not failed. */
    spin_t epoch; /* This is spin_epoch in the process that last counted `running`. */
    co_scope_t *next_to_cancel;
    /* If the maker could not wait for the members, these outlast it until they have ended. */
    co_scope_t *guardian;
    struct stack *makers_stack;

    struct link link; /* This links the maker's list. */
    uint64_t maker_id;
    co_workers_t *workers;
    size_t limit;
    bool shielded; /* The maker's cancellation and deadline do not apply. */
};

/* In all of these `env` is the caller's, and may be NULL. */

spin_t *scope_lock(const env_t *env, co_scope_t *scope);

/* Releases the scope's lock and wakes whoever can go on. Frees the scope if it has neither users
 * nor tasks. */
void scope_unlock(env_t *env, co_scope_t *scope, spin_t *held);

/* Gives up one use of the scope. The caller does not hold its lock. */
void scope_drop(env_t *env, co_scope_t *scope);

/* Takes the scope off its maker's list. */
void scope_unlink(routine_t *maker, co_scope_t *scope);

/* These cancel a task, or a scope's members, and all the tasks below. They return 0 or ENOMEM. The
 * first releases the lock of the task's `joiner`, which the caller holds. */
int task_cancel_tree(env_t *env, routine_t *co, co_task_t id);
int scope_cancel(env_t *env, co_scope_t *scope);

/* Tells the task's scope that it has ended. */
void member_end(env_t *env, routine_t *co, int error);

/* Cancels the scopes of a maker that will not run again. They keep `stack`, unless it is NULL,
 * until their tasks have ended, since those may use the maker's locals. */
void maker_abandon(env_t *env, routine_t *co, struct stack *stack);

#endif
