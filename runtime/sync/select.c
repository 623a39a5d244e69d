/* co_select holds one lock at a time. It tries every case, then enlists in every queue; if a case
 * has become ready in between, it takes the wait back and starts over. */
#include "co_epoll.h"
#include "core/share.h"
#include "core/wait.h"
#include "sync/chan.h"

#include <string.h>

static bool on_channel(const co_case_t *one)
{
    return one->op == CO_RECV || one->op == CO_SEND;
}

static bool on_descriptor(const co_case_t *one)
{
    return one->op == CO_READABLE || one->op == CO_WRITABLE;
}

static short events_for(const co_case_t *one)
{
    return one->op == CO_READABLE ? POLLIN : POLLOUT;
}

static bool case_valid(const co_case_t *one)
{
    if (!on_channel(one))
        return one->op == CO_SKIP || on_descriptor(one);
    return one->chan && (one->op == CO_RECV || one->element || !one->chan->element_size);
}

static int case_try(env_t *env, const co_case_t *one)
{
    if (on_channel(one))
        return chan_try(env, one->chan, one->op == CO_SEND, one->element);
    if (one->op == CO_SKIP)
        return EAGAIN;
    struct pollfd fd = {.fd = one->fd, .events = events_for(one)};
    long ready = fds_poll_now(&fd, 1);
    return fd.fd < 0 || fd.revents & POLLNVAL ? EBADF : ready > 0 ? 0 : EAGAIN;
}

static unsigned random_below(unsigned limit)
{
    static THREAD_LOCAL uint64_t state;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (state >> 32) * limit >> 32;
}

/* Tries the cases in a random order, shuffling `order` as it goes. */
static int cases_try(env_t *env, const co_case_t *cases, int *order, int count, int *chosen)
{
    for (int i = 0; i < count; i++)
        order[i] = i;
    for (int left = count; left; left--) {
        int *pick = &order[random_below(left)];
        int error = case_try(env, &cases[*pick]);
        if (error != EAGAIN) {
            *chosen = *pick;
            return error;
        }
        *pick = order[left - 1];
    }
    return EAGAIN;
}

/* Returns the size of an element that must wait off the shared stack, or else 0. */
static size_t hidden_size(const routine_t *co, const co_case_t *one)
{
    return on_channel(one) && routine_stack_hides(co, one->element) ? one->chan->element_size : 0;
}

static bool cases_enlist(env_t *env, const co_case_t *cases, int count, struct waiter *waiters)
{
    char *copy = (char *)(waiters + count);
    for (int i = 0; i < count; i++) {
        const co_case_t *one = &cases[i];
        size_t hidden = hidden_size(env->current, one);
        if (hidden && one->op == CO_SEND)
            memcpy(copy, one->element, hidden);
        if (on_descriptor(one))
            fd_enlist(env, one->fd, events_for(one), &waiters[i]);
        else if (on_channel(one) && !chan_enlist(env, one->chan, one->op == CO_SEND,
                                                 hidden ? copy : one->element, &waiters[i]))
            return false;
        copy += hidden;
    }
    return true;
}

/* The result EAGAIN means that the cases must be tried again. */
static int cases_wait(routine_t *co, const co_case_t *cases, int count, struct waiter *waiters,
                      int64_t deadline, int *chosen)
{
    env_t *env = co->env;
    int64_t until = deadline;
    for (int i = 0; i < count; i++)
        if (on_descriptor(&cases[i]))
            until = fd_arm(env, cases[i].fd, events_for(&cases[i]), until);
    int error = wait_begin(env, "select", until);
    if (error)
        return error;
    wait_on_many(co, waiters, count);
    if (!cases_enlist(env, cases, count, waiters) && wait_retract(env))
        return EAGAIN;
    error = wait_switch(env);
    for (int i = 0; i < count; i++) {
        if (!waiter_won(&waiters[i]))
            continue;
        if (on_descriptor(&cases[i]) && !fd_was_closed(cases[i].fd, &waiters[i]))
            return EAGAIN;
        error = on_descriptor(&cases[i]) ? EBADF : error;
        *chosen = i;
    }
    return until != deadline && wait_timed_out(co, error) ? EAGAIN : error;
}

int co_select(const co_case_t *cases, int count, co_time_t timeout, int *chosen)
{
    if (!chosen)
        return EINVAL;
    *chosen = -1;
    if (count < 0 || (count && !cases))
        return EINVAL;
    env_t *env = env_get();
    if (!env)
        return ENOMEM;
    routine_t *co = env->current;
    size_t copies = 0;
    for (int i = 0; i < count; i++) {
        if (!case_valid(&cases[i]))
            return EINVAL;
        copies += hidden_size(co, &cases[i]);
    }
    /* The scratch space holds each case's hidden size, its place in the order, its waiter, and then
     * the copies of the hidden elements. The sizes are noted since a sender may free its channel.
     */
    size_t *hidden =
        wait_scratch(co, count * (2 * sizeof(size_t) + sizeof(struct waiter)) + copies);
    if (!hidden)
        return ENOMEM;
    int *order = (int *)(hidden + count);
    struct waiter *waiters = (struct waiter *)(hidden + 2 * (size_t)count);
    for (int i = 0; i < count; i++)
        hidden[i] = hidden_size(co, &cases[i]);

    int64_t deadline = deadline_after(timeout);
    for (;;) {
        int error = cases_try(co->env, cases, order, count, chosen);
        if (error != EAGAIN)
            return error;
        error = cases_wait(co, cases, count, waiters, deadline, chosen);
        if (error == EAGAIN)
            continue;
        if (!error && cases[*chosen].op == CO_RECV && hidden[*chosen])
            memcpy(cases[*chosen].element, waiters[*chosen].data, hidden[*chosen]);
        return error;
    }
}
