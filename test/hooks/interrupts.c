/* Cancellation, deadlines and co_release end hooked waits, and nothing is lost. */
#include "test/differential/support/file_locks.h"
#include "test/hooks/hooks.h"
#include "test/hooks/waits.h"

#include <sys/resource.h>
#include <sys/wait.h>

static link_t shared;
static int finished;

static void cancel(actor_t task)
{
    await_parked(task);
    EXPECT_OK(co_cancel(task));
    actor_join(task);
}

static void set_short_deadline(void)
{
    EXPECT_OK(co_set_deadline(co_now() + CO_MSEC(SHORT_MS), NULL));
}

/* A wait that was left running somewhere would take what is meant for the next one. */
static void expect_next_wait_to_succeed(int wait)
{
    cue(wait_satisfy, wait);
    EXPECT_OK(PARKS(wait_call(wait)));
}

static void be_cancelled(int wait)
{
    EXPECT_EQ(wait_call(wait), ECANCELED);
    if (wait_error_once_broken(wait)) {
        EXPECT_EQ(wait_call(wait), wait_error_once_broken(wait));
        return;
    }
    EXPECT_EQ(wait_call(wait), ECANCELED);
    co_shield(true);
    expect_next_wait_to_succeed(wait);
}

SCENARIO_LOOP(cancel_ends_a_wait_and_a_shield_lets_the_next_succeed, WAITS)
{
    wait_prepare(variant);
    cancel(actor_start(be_cancelled, variant));
}

SCENARIO_LOOP(deadline_ends_a_wait, WAITS)
{
    wait_prepare(variant);
    co_time_t start = co_now();
    set_short_deadline();
    EXPECT_EQ(wait_call(variant), ETIMEDOUT);
    EXPECT_GE(co_now() - start, CO_MSEC(SHORT_MS));
    EXPECT_OK(co_set_deadline(CO_FOREVER, NULL));
    if (wait_error_once_broken(variant))
        EXPECT_EQ(wait_call(variant), wait_error_once_broken(variant));
    else
        expect_next_wait_to_succeed(variant);
}

static void *wait_for_ever(void *wait)
{
    co_enable_hook_sys();
    wait_call((int)(intptr_t)wait);
    FAIL("a released coroutine ran again");
}

SCENARIO_LOOP(release_withdraws_a_wait, WAITS)
{
    stCoRoutine_t *co;
    int fd = wait_prepare(variant);
    EXPECT_OK(co_create(&co, stage_attr(), wait_for_ever, (void *)(intptr_t)variant));
    co_resume(co);
    let_others_run();
    co_release(co);
    EXPECT(fd < 0 || !(fcntl(fd, F_GETFL) & O_NONBLOCK));
    expect_next_wait_to_succeed(variant);
}

static void sleep_until_cancelled(int spelling)
{
    expect_case(sleep_names[spelling], "");
    if (strcmp(sleep_names[spelling], "thrd_sleep") == 0)
        EXPECT_LT(sleep_as(spelling, LONG_MS), 0);
    else
        EXPECT_EQ(sleep_as(spelling, LONG_MS), ECANCELED);
}

SCENARIO_LOOP(cancel_ends_a_sleep, SLEEPS)
{
    cancel(actor_start(sleep_until_cancelled, variant));
}

SCENARIO(interrupted_sleep_tells_what_is_left)
{
    struct timespec left = {0};
    set_short_deadline();
    EXPECT_FAILS(nanosleep(&(struct timespec){1000, 0}, &left), ETIMEDOUT);
    EXPECT(left.tv_sec > 900 && left.tv_sec < 1000);
    EXPECT_GE(sleep(1000), 900);
    EXPECT_FAILS(pause(), ETIMEDOUT);
}

SCENARIO(deadline_ends_a_tcp_connect)
{
    int listener = full_listener(AF_INET), fd = MUST(socket(AF_INET, SOCK_STREAM, 0));
    set_short_deadline();
    EXPECT_FAILS(connect_to(fd, listener), ETIMEDOUT);
    EXPECT(!really_nonblocking(fd));
}

SCENARIO(earlier_of_deadline_and_call_timeout_gives_its_own_result)
{
    link_t link = link_open(TCP);
    EXPECT_OK(co_set_deadline(co_now() + CO_MSEC(LONG_MS), NULL));
    set_timeout(link.in, SO_RCVTIMEO, 1);
    EXPECT_FAILS(read(link.in, &(char){0}, 1), EAGAIN);
    EXPECT_EQ(poll_as(POLL, link.in, POLLIN, 1, NULL), 0);
    set_timeout(link.in, SO_RCVTIMEO, LONG_MS);
    set_short_deadline();
    EXPECT_FAILS(read(link.in, &(char){0}, 1), ETIMEDOUT);
    EXPECT_FAILS(poll_as(POLL, link_open(PIPE).in, POLLIN, LONG_MS, NULL), ETIMEDOUT);
}

static ssize_t moved;

static void write_much(int spelling)
{
    moved = write_as(spelling, shared.out, pattern(), BIG, 0);
    EXPECT_GE(moved, 1);
    EXPECT_LT(moved, BIG);
}

SCENARIO_LOOP(cancelled_write_counts_exactly_what_it_sent, STREAMS)
{
    shared = link_open(variant);
    cancel(actor_start(write_much, SOCKET_WRITES + variant % 2));
    receive_pattern(shared.in, moved);
    co_shield(true);
    send_text(shared.out, "next");
    receive_text(shared.in, "next");
}

static void gather(int spelling)
{
    char buffer[9];
    EXPECT_EQ(read_as(spelling, shared.in, buffer, sizeof buffer, MSG_WAITALL), 3);
    EXPECT_TEXT(buffer, "abc");
}

SCENARIO_LOOP(cancelled_waitall_returns_what_it_took, SOCKET_READS)
{
    shared = link_open(UNIX_STREAM);
    send_text(shared.out, "abc");
    cancel(actor_start(gather, variant));
}

static void read_or_give_up(int number)
{
    (void)number;
    char byte = 0;
    moved = read(shared.in, &byte, 1);
    EXPECT(moved == 1 ? byte == 'x' : errno == ECANCELED);
}

SCENARIO_LOOP(byte_that_arrives_with_a_cancel_is_read_exactly_once, STREAMS)
{
    shared = link_open(variant);
    for (int yields = 0; yields < 3; yields++) {
        actor_t reader = actor_start(read_or_give_up, 0);
        await_parked(reader);
        send_text(shared.out, "x");
        for (int i = 0; i < yields; i++)
            co_sched_yield();
        EXPECT_OK(co_cancel(reader));
        actor_join(reader);
        send_text(shared.out, "y");
        /* A connection is broken only if the read has failed. */
        if (moved == 1 || !KIND_IS_SOCKET(variant)) {
            receive_text(shared.in, moved == 1 ? "y" : "xy");
        } else {
            EXPECT_FAILS(read(shared.in, &(char){0}, 1), ECONNRESET);
            shared = link_open(variant);
        }
    }
}

static void work_without_waiting(int number)
{
    (void)number;
    EXPECT(co_cancelled());
    send_text(shared.out, "abc");
    EXPECT_EQ(poll_as(POLL, shared.in, POLLIN, -1, NULL), 1);
    receive_text(shared.in, "abc");
    EXPECT_EQ(poll_as(POLL, shared.in, POLLIN, 0, NULL), 0);
    EXPECT_OK(lock_file_as(BY_FLOCK, shared.in));
}

SCENARIO_LOOP(cancelled_task_can_make_calls_that_need_not_wait, ENDING_STREAMS - UNIX_STREAM)
{
    shared = link_open(UNIX_STREAM + variant);
    actor_t task = actor_start(work_without_waiting, 0);
    EXPECT_OK(co_cancel(task));
    actor_join(task);
}

static void lock_until_cancelled(int file)
{
    EXPECT_FAILS(lock_file_as(BY_FLOCK, file), ECANCELED);
}

SCENARIO(cancel_reaches_a_helper_once_signals_can_be_queued_again)
{
    int file = temporary_file();
    held_child_t holder = child_hold_lock(BY_FLOCK, file);
    actor_t locker = actor_start(lock_until_cancelled, file);
    let_others_run();
    struct rlimit limit;
    EXPECT_OK(getrlimit(RLIMIT_SIGPENDING, &limit));
    EXPECT_OK(setrlimit(RLIMIT_SIGPENDING, &(struct rlimit){0, limit.rlim_max}));
    EXPECT_OK(co_cancel(locker));
    let_others_run();
    EXPECT_OK(setrlimit(RLIMIT_SIGPENDING, &limit));
    actor_join(locker);
    send_text(holder.release, "x");
}

SCENARIO_LOOP(interrupted_file_lock_is_not_taken_later, FILE_LOCKS)
{
    int file = temporary_file();
    held_child_t holder = child_hold_lock(variant, file);
    set_short_deadline();
    EXPECT_FAILS(lock_file_as(variant, file), ETIMEDOUT);
    EXPECT_OK(co_set_deadline(CO_FOREVER, NULL));
    send_text(holder.release, "x");
    EXPECT_EQ(waitpid(holder.pid, NULL, 0), holder.pid);
    let_others_run();
    EXPECT(!file_is_locked(variant, file));
}

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void lock_regardless(int number)
{
    (void)number;
    EXPECT_OK(co_set_deadline(co_now(), NULL));
    EXPECT_OK(pthread_mutex_lock(&mutex));
    finished = 1;
    EXPECT_OK(pthread_mutex_unlock(&mutex));
    EXPECT_EQ(usleep(SHORT_US), -1);
}

/* Callers do not check its result, and would go on without the lock. */
SCENARIO(pthread_mutex_lock_is_not_interrupted)
{
    EXPECT_OK(pthread_mutex_lock(&mutex));
    actor_t task = actor_start(lock_regardless, 0);
    await_parked(task);
    EXPECT_OK(co_cancel(task));
    await_parked(task);
    EXPECT(!finished);
    EXPECT_OK(pthread_mutex_unlock(&mutex));
    actor_join(task);
    EXPECT(finished);
}

static void wait_on_a_cond(int number)
{
    static pthread_cond_t cond = PTHREAD_COND_INITIALIZER;
    (void)number;
    EXPECT_OK(pthread_mutex_lock(&mutex));
    EXPECT_EQ(pthread_cond_wait(&cond, &mutex), ECANCELED);
    EXPECT_OK(pthread_mutex_unlock(&mutex));
}

SCENARIO(cancelled_cond_wait_holds_its_mutex_again)
{
    mutex = (pthread_mutex_t)PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
    cancel(actor_start(wait_on_a_cond, 0));
}

SCENARIO(interrupted_system_leaves_no_child)
{
    MUST(dup2(link_open(PIPE).in, STDIN_FILENO));
    set_short_deadline();
    EXPECT_FAILS(system("read line"), ETIMEDOUT);
    EXPECT_FAILS(waitpid(-1, NULL, WNOHANG), ECHILD);
}

static void *lock_for_ever(void *arg)
{
    (void)arg;
    co_enable_hook_sys();
    pthread_mutex_lock(&mutex);
    FAIL("a released coroutine ran again");
}

SCENARIO_LOOP(released_waiter_does_not_swallow_a_mutex_wake_up, 2)
{
    stCoRoutine_t *co;
    EXPECT_OK(pthread_mutex_lock(&mutex));
    EXPECT_OK(co_create(&co, stage_attr(), lock_for_ever, NULL));
    co_resume(co);
    actor_t next = actor_start(lock_regardless, 0);
    await_parked(next);
    if (variant == 0)
        co_release(co);
    EXPECT_OK(pthread_mutex_unlock(&mutex));
    if (variant == 1)
        co_release(co);
    actor_join(next);
    EXPECT(finished);
}
