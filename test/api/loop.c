/* The event loop and its timers. */
#include "support.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <time.h>

static co_time_t monotonic(void)
{
    struct timespec now;
    EXPECT_OK(clock_gettime(CLOCK_MONOTONIC, &now));
    return CO_SEC(now.tv_sec) + now.tv_nsec;
}

TEST(time_is_monotonic_nanoseconds)
{
    co_time_t before = monotonic(), now = co_now();
    EXPECT_LE(before, now);
    EXPECT_LE(now, monotonic());
    EXPECT(CO_SEC(5) == CO_MSEC(5000) && CO_MSEC(5) == CO_USEC(5000) && CO_USEC(5) == 5000);
}

static void *get_loop(void *unused)
{
    (void)unused;
    return co_get_epoll_ct();
}

TEST(each_thread_has_one_loop)
{
    stCoEpoll_t *loop = co_get_epoll_ct();
    EXPECT(loop);
    EXPECT_EQ(join(spawn(NULL, get_loop, NULL)), loop);
    EXPECT(on_thread(get_loop, NULL) != AS_NUMBER(loop));
}

TEST(the_loop_returns_once_nothing_is_runnable_or_parked)
{
    run_loop();
    stCoRoutine_t *suspended = start(NULL, yield_once, NULL);
    stCoRoutine_t *sleeper = start(NULL, sleep_usec, AS_POINTER(5000));
    run_loop();
    EXPECT_EQ(info_of(sleeper).state, CO_DONE);
    EXPECT_EQ(info_of(suspended).state, CO_SUSPENDED);
}

static int count_down(void *left)
{
    return --*(int *)left ? 0 : -1;
}

TEST_LOOP(the_callback_ticks_until_it_returns_minus_one, 2)
{
    if (_i)
        start(NULL, wait_for_cancel, NULL);
    int left = 100;
    co_time_t begin = co_now();
    co_eventloop(co_get_epoll_ct(), count_down, &left);
    EXPECT_EQ(left, 0);
    EXPECT_LE(co_now() - begin, CO_SEC(3));
}

static void *stop_loop(void *loop)
{
    EXPECT_OK(co_sleep(CO_MSEC(5)));
    return AS_POINTER(co_eventloop_stop(loop));
}

static stCoEpoll_t *_Atomic loop_to_stop;

static void stop_on_signal(int number)
{
    (void)number;
    co_eventloop_stop(loop_to_stop);
}

TEST(a_task_or_another_thread_can_stop_the_loop)
{
    co_task_t waiter = spawn(NULL, wait_for_cancel, NULL);
    loop_to_stop = co_get_epoll_ct();

    co_task_t stopper = spawn(NULL, stop_loop, loop_to_stop);
    run_loop();
    EXPECT_OK(join(stopper));

    pthread_t thread = start_thread(stop_loop, loop_to_stop);
    run_loop();
    EXPECT_OK(join_thread(thread));

    EXPECT_EQ(co_join_timed(waiter, NULL, 0), ETIMEDOUT);
    EXPECT_OK(co_cancel(waiter));
    EXPECT_OK(join(waiter));
}

TEST(a_signal_handler_can_stop_the_loop)
{
    stCoRoutine_t *waiter = start(NULL, wait_for_cancel, NULL);
    loop_to_stop = co_get_epoll_ct();
    /* ThreadSanitizer holds a signal back until the next libc call, which a callback provides. */
    int ticks = 1000000;
    EXPECT_OK(sigaction(SIGALRM, &(struct sigaction){.sa_handler = stop_on_signal}, NULL));
    EXPECT_OK(setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 20000}, NULL));
    co_eventloop(loop_to_stop, SANITIZED ? count_down : NULL, &ticks);
    EXPECT_EQ(info_of(waiter).state, CO_BLOCKED);
}

TEST(an_early_stop_ends_only_the_next_run)
{
    stCoRoutine_t *waiter = start(NULL, wait_for_cancel, NULL);
    EXPECT_OK(co_eventloop_stop(co_get_epoll_ct()));
    EXPECT_OK(co_sleep(CO_MSEC(1)));
    run_loop();
    co_release(waiter);
    stCoRoutine_t *sleeper = start(NULL, sleep_usec, AS_POINTER(2000));
    run_loop();
    EXPECT_EQ(info_of(sleeper).state, CO_DONE);
}

TEST(an_idle_loop_does_not_tick)
{
    struct rusage before, after;
    start(NULL, wait_for_cancel, NULL);
    EXPECT_OK(getrusage(RUSAGE_THREAD, &before));
    EXPECT_OK(co_sleep(CO_MSEC(500)));
    EXPECT_OK(getrusage(RUSAGE_THREAD, &after));
    EXPECT_LE(1, loop_stats().wakeups);
    EXPECT_LE(loop_stats().wakeups, 5);
    EXPECT_LE(loop_stats().rounds, 10);
    if (is_native())
        EXPECT_LE(after.ru_nvcsw - before.ru_nvcsw, 10);
}

static void *sleep_at_random(void *seed)
{
    uint64_t state = AS_NUMBER(seed);
    for (int turn = 0; turn < 6; turn++) {
        co_time_t duration = random_below(&state, 2U << (10 + 3 * turn));
        spin_for(random_below(&state, 20000)); /* so that any cached time is stale */
        co_time_t begin = monotonic();
        EXPECT_OK(co_sleep(duration));
        EXPECT_LE(duration, monotonic() - begin);
    }
    return NULL;
}

STACK_TEST(timers_are_never_early)
{
    int count = scaled(1000);
    for (int i = 0; i < count; i++)
        EXPECT_OK(co_spawn(NULL, STACKS, sleep_at_random, AS_POINTER(i)));
    run_loop();
    EXPECT_EQ(loop_stats().tasks, count);
}

/* The kernel's own sleeps, taken in turn with ours, show how many a busy machine makes late. */
NATIVE_TEST_LOOP(timers_are_finer_than_a_millisecond, 2)
{
    enum { PROMPT = 200 };
    int ends[2], ours = 0;
    EXPECT_OK(pipe(ends));
    if (_i) /* The loop sleeps in epoll from now on. */
        EXPECT_EQ(co_select(&(co_case_t){.op = CO_READABLE, .fd = ends[0]}, 1, 1, &(int){0}),
                  ETIMEDOUT);
    for (int kernels = 0; kernels < PROMPT;) {
        co_time_t begin = co_now();
        EXPECT_OK(co_sleep(CO_USEC(100)));
        co_time_t middle = co_now();
        EXPECT_OK(usleep(100));
        ours += middle - begin < CO_USEC(600);
        kernels += co_now() - middle < CO_USEC(600);
    }
    EXPECT_LE(PROMPT * 3 / 4, ours);
}

static co_time_t origin;

static void *note_at(void *digit)
{
    EXPECT_OK(co_set_deadline(origin + CO_MSEC(5) * (AS_NUMBER(digit) - '0'), NULL));
    EXPECT_EQ(co_sleep(HOUR), ETIMEDOUT);
    return note_arg(digit);
}

TEST(timers_fire_in_order)
{
    origin = co_now() + CO_MSEC(is_native() ? 100 : 500);
    for (const char *digit = "5172836409"; *digit; digit++)
        start(NULL, note_at, AS_POINTER(*digit));
    run_loop();
    EXPECT_NOTES("0123456789");
}

static void *sleep_until_cancelled(void *duration)
{
    EXPECT_EQ(co_sleep(AS_NUMBER(duration)), ECANCELED);
    return NULL;
}

TEST(long_timers_do_not_wrap_around)
{
    co_task_t tasks[30];
    for (int i = 0; i < COUNT_OF(tasks); i++)
        tasks[i] = spawn(NULL, sleep_until_cancelled,
                         AS_POINTER(i ? (INT64_MAX >> (i - 1)) / 1000 * 1000 : INT64_MAX));
    EXPECT_OK(co_sleep(CO_MSEC(50)));
    for (int i = 0; i < COUNT_OF(tasks); i++)
        EXPECT_OK(co_cancel(tasks[i]));
    join_all(tasks, COUNT_OF(tasks));
}

static bool enough;
static co_sem_t *turn;

static void *stay_busy(void *way)
{
    if (enough)
        return NULL;
    if (AS_NUMBER(way) == 0)
        return AS_POINTER(co_spawn(NULL, NULL, stay_busy, way));
    while (!enough) {
        if (AS_NUMBER(way) == 1) {
            co_sched_yield();
        } else {
            EXPECT_OK(co_sem_post(turn));
            EXPECT_OK(co_sem_wait(turn, CO_FOREVER));
        }
    }
    return AS_POINTER(co_sem_post(turn));
}

static void *take_turn_first(void *way)
{
    if (AS_NUMBER(way) == 2)
        EXPECT_OK(co_sem_wait(turn, CO_FOREVER));
    return stay_busy(way);
}

static void *write_later(void *fd)
{
    EXPECT_OK(co_sleep(CO_MSEC(10)));
    EXPECT_EQ(write((int)AS_NUMBER(fd), "x", 1), 1);
    return NULL;
}

static void *read_and_say_enough(void *fd)
{
    char byte;
    EXPECT_EQ(read((int)AS_NUMBER(fd), &byte, 1), 1);
    enough = true;
    return NULL;
}

/* The busy pair spawn their successors, yield, or wake each other. */
TEST_LOOP(busy_tasks_starve_neither_timers_nor_descriptors, 3)
{
    int ends[2];
    EXPECT_OK(pipe(ends));
    turn = co_sem_alloc(0);
    co_task_t tasks[] = {spawn(NULL, read_and_say_enough, AS_POINTER(ends[0])),
                         spawn(NULL, write_later, AS_POINTER(ends[1])),
                         spawn(NULL, take_turn_first, AS_POINTER(_i)),
                         spawn(NULL, stay_busy, AS_POINTER(_i))};
    join_all(tasks, COUNT_OF(tasks));
    EXPECT(enough);
}
