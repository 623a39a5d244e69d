/* Actors on several threads use every primitive at random, with timeouts and cancels. Afterwards
 * the books must balance: whatever was given successfully was taken exactly once. The seed, which
 * is the test's loop index, fixes each actor's choices but not how the threads interleave. */
#include "support.h"

#include <stdatomic.h>

enum { THREADS = 4, ACTORS = 8, MOST_WAVES = 20, STEPS = 50, CHANNELS = 3, UNITS = 3 };
enum { MESSAGES = THREADS * MOST_WAVES * ACTORS * STEPS };

struct actor {
    uint64_t random;
    int message; /* a number that no other step has */
};

static co_chan_t *channels[CHANNELS];
static co_mutex_t *mutex;
static stCoCond_t *cond;
static co_rwlock_t *rwlock;
static co_sem_t *sem;
static co_waitgroup_t *group;
static int sockets[2];
static co_workers_t *workers;
static uint64_t seed;

/* Relaxed, so that keeping the books orders nothing that the library should. */
#define ADD(counter, delta) atomic_fetch_add_explicit(&(counter), delta, memory_order_relaxed)

static atomic_int sent[MESSAGES], received[MESSAGES];
static atomic_int tickets_owed, writes, units_out, wakes_owed, calls_owed;
static atomic_int successes, timeouts, cancels;
static int tickets; /* under the mutex */
static int written; /* under the rwlock */
static _Atomic co_token_t sleeper;
static _Atomic co_task_t cast[THREADS * ACTORS];

static unsigned pick(struct actor *actor, unsigned bound)
{
    return random_below(&actor->random, bound);
}

static co_time_t pick_timeout(struct actor *actor)
{
    return pick(actor, 4) ? pick(actor, 1000U << pick(actor, 11)) : 0;
}

static bool succeeded(int error)
{
    EXPECT(error == 0 || error == ETIMEDOUT || error == ECANCELED);
    ADD(*(error == 0 ? &successes : error == ETIMEDOUT ? &timeouts : &cancels), 1);
    return error == 0;
}

static void book(atomic_int *ledger, int message)
{
    EXPECT(message >= 0 && message < MESSAGES);
    EXPECT_EQ(ADD(ledger[message], 1), 0);
}

static void use_channel(struct actor *actor)
{
    co_chan_t *chan = channels[pick(actor, CHANNELS)];
    int message = actor->message;
    bool sends = pick(actor, 2);
    co_time_t timeout = pick_timeout(actor);
    if (succeeded(sends ? co_chan_send(chan, &message, timeout)
                        : co_chan_recv(chan, &message, timeout)))
        book(sends ? sent : received, message);
}

static void use_select(struct actor *actor)
{
    int messages[3], chosen;
    co_case_t cases[4] = {[3] = {.op = pick(actor, 2) ? CO_READABLE : CO_SKIP, .fd = sockets[0]}};
    for (int i = 0; i < 3; i++) {
        messages[i] = actor->message;
        cases[i].op = (co_op_t)pick(actor, CO_SEND + 1);
        cases[i].chan = channels[pick(actor, CHANNELS)];
        cases[i].element = &messages[i];
    }
    if (succeeded(co_select(cases, 4, pick_timeout(actor), &chosen)) && chosen < 3)
        book(cases[chosen].op == CO_SEND ? sent : received, messages[chosen]);
}

/* Not inlined, since the compiler may keep errno's address across a move. */
__attribute__((noinline)) static int error_of(ssize_t length)
{
    return length == sizeof(int) ? 0 : errno;
}

static void use_socket(struct actor *actor)
{
    int message = actor->message;
    bool sends = pick(actor, 2);
    EXPECT_OK(co_set_deadline(co_now() + pick_timeout(actor), NULL));
    if (succeeded(error_of(sends ? send(sockets[1], &message, sizeof message, 0)
                                 : recv(sockets[0], &message, sizeof message, 0))))
        book(sends ? sent : received, message);
    EXPECT_OK(co_set_deadline(CO_FOREVER, NULL));
}

static void use_mutex_and_cond(struct actor *actor)
{
    bool gives = pick(actor, 2), to_all = pick(actor, 2);
    co_time_t patience = pick_timeout(actor);
    if (!succeeded(co_mutex_lock(mutex, pick_timeout(actor))))
        return;
    if (!gives && !tickets)
        succeeded(co_cond_wait(cond, mutex, patience));
    int before = tickets, change = gives ? 1 : -(before > 0);
    co_sched_yield();
    tickets = before + change;
    ADD(tickets_owed, change);
    EXPECT_OK(to_all ? co_cond_broadcast(cond) : co_cond_signal(cond));
    EXPECT_OK(co_mutex_unlock(mutex));
}

static void use_rwlock(struct actor *actor)
{
    bool writer = pick(actor, 3) == 0;
    if (!succeeded((writer ? co_rwlock_wrlock : co_rwlock_rdlock)(rwlock, pick_timeout(actor))))
        return;
    int expected = writer ? ++written : written;
    ADD(writes, writer);
    co_sched_yield();
    EXPECT_EQ(written, expected);
    EXPECT_OK(co_rwlock_unlock(rwlock));
}

static void use_sem_and_group(struct actor *actor)
{
    co_time_t stay = pick_timeout(actor) / 4;
    if (succeeded(co_sem_wait(sem, pick_timeout(actor)))) {
        EXPECT_LE(ADD(units_out, 1), UNITS - 1);
        EXPECT_OK(co_waitgroup_add(group, 1));
        succeeded(co_sleep(stay));
        ADD(units_out, -1);
        EXPECT_OK(co_waitgroup_done(group) || co_sem_post(sem));
    }
    succeeded(co_waitgroup_wait(group, stay));
}

static void use_token(struct actor *actor)
{
    co_token_t token = co_token();
    int error = co_wake(atomic_exchange(&sleeper, token));
    EXPECT(error == 0 || error == ESRCH);
    ADD(wakes_owed, !error - succeeded(co_suspend(token, pick_timeout(actor))));
}

static void *count_call(void *result)
{
    ADD(calls_owed, -1);
    return result;
}

static void *nap_and_count(void *duration)
{
    succeeded(co_sleep(AS_NUMBER(duration)));
    return count_call(duration);
}

static void use_child(struct actor *actor)
{
    void *expected = AS_POINTER(pick_timeout(actor)), *result;
    co_task_t child = spawn(NULL, nap_and_count, expected);
    ADD(calls_owed, 1);
    if (!succeeded(co_join_timed(child, &result, pick_timeout(actor)))) {
        EXPECT_OK(co_cancel(child));
        co_shield(true);
        EXPECT_OK(co_join(child, &result));
        co_shield(false);
    }
    EXPECT(result == expected);
}

static void use_helper(struct actor *actor)
{
    void *result;
    if (succeeded(co_offload(count_call, AS_POINTER(actor->message), &result))) {
        EXPECT_EQ(result, actor->message);
        ADD(calls_owed, 1);
    }
}

static void cancel_somebody(struct actor *actor)
{
    co_task_t victim = cast[pick(actor, COUNT_OF(cast))];
    int error = pick(actor, 6) ? 0 : co_cancel(victim);
    EXPECT(error == 0 || error == ESRCH);
}

static void *act(void *number)
{
    static void (*const moves[])(struct actor *) = {
        use_channel, use_channel,       use_select, use_select, use_socket, use_mutex_and_cond,
        use_rwlock,  use_sem_and_group, use_token,  use_child,  use_helper, cancel_somebody};
    struct actor actor = {seed << 32 | AS_NUMBER(number), (int)AS_NUMBER(number) * STEPS};
    for (int step = 0; step < STEPS; step++, actor.message++)
        moves[pick(&actor, COUNT_OF(moves))](&actor);
    return NULL;
}

/* Keeps one thread's places filled: a third on shared stacks, and in a group a third movable. */
static void *direct(void *thread)
{
    stShareStack_t *stacks = co_alloc_sharestack(1, 0);
    const stCoRoutineAttr_t attrs[] = {
        {.share_stack = stacks}, {.flags = workers ? CO_MOVABLE : 0}, {0}};
    _Atomic co_task_t *places = &cast[AS_NUMBER(thread) * ACTORS];
    int actors = ACTORS * (is_native() ? MOST_WAVES : 4);
    for (int i = 0; i < actors + ACTORS; i++) {
        if (i >= ACTORS)
            join(places[i % ACTORS]);
        if (i < actors)
            places[i % ACTORS] =
                spawn(&attrs[i % 3], act, AS_POINTER(AS_NUMBER(thread) * actors + i));
    }
    return AS_POINTER(co_free_sharestack(stacks));
}

static void expect_every_message_once(void)
{
    int message, moved = 0;
    for (int i = 0; i < CHANNELS; i++) {
        while (co_chan_recv(channels[i], &message, 0) == 0)
            book(received, message);
        EXPECT_OK(co_chan_free(channels[i]));
    }
    while (recv(sockets[0], &message, sizeof message, MSG_DONTWAIT) > 0)
        book(received, message);
    for (message = 0; message < MESSAGES; message++) {
        EXPECT_EQ(received[message], sent[message]);
        moved += sent[message];
    }
    EXPECT_LE(100, moved);
}

static void expect_balanced_books(void)
{
    EXPECT(successes && timeouts && cancels);
    EXPECT_EQ(tickets, tickets_owed);
    EXPECT_EQ(written, writes);
    EXPECT_EQ(wakes_owed, 0);
    EXPECT_EQ(calls_owed, 0);
    for (int unit = 0; unit <= UNITS; unit++)
        EXPECT_EQ(co_sem_wait(sem, 0), unit < UNITS ? 0 : ETIMEDOUT);
    EXPECT_OK(co_waitgroup_wait(group, 0) || co_waitgroup_free(group) || co_sem_free(sem));
    EXPECT_OK(co_cond_free(cond) || co_mutex_free(mutex) || co_rwlock_free(rwlock));
}

/* Odd seeds put half of the actors in a worker group. */
TEST_LOOP(a_random_mix_loses_and_repeats_nothing, 6)
{
    seed = _i;
    for (int i = 0; i < CHANNELS; i++)
        channels[i] = co_chan_alloc(sizeof(int), i * i);
    mutex = co_mutex_alloc();
    cond = co_cond_alloc();
    rwlock = co_rwlock_alloc();
    sem = co_sem_alloc(UNITS);
    group = co_waitgroup_alloc();
    EXPECT_OK(socketpair(AF_UNIX, SOCK_DGRAM, 0, sockets));
    workers = _i % 2 ? start_workers(5) : NULL;

    pthread_t threads[THREADS];
    int in_group = workers ? THREADS / 2 : 0;
    for (int i = 0; i < THREADS; i++) {
        if (i < in_group)
            EXPECT_OK(co_detach(spawn_in(workers, 0, 0, direct, AS_POINTER(i))));
        else
            threads[i] = start_thread(direct, AS_POINTER(i));
    }
    for (int i = in_group; i < THREADS; i++)
        EXPECT_OK(join_thread(threads[i]));
    if (workers)
        EXPECT_OK(co_workers_destroy(workers));

    expect_every_message_once();
    expect_balanced_books();
}
