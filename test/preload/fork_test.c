/* fork and daemonising, with threads alive. */
#include "test/preload/support.h"

#include <fcntl.h>
#include <sys/resource.h>

static atomic_int ticks;
static atomic_bool released;
static int ends[2];

THREAD(tick)
{
    for (; !released; sleep_ms(1))
        ticks++;
    return NULL;
}

THREAD(read_byte)
{
    EXPECT(read(*(int *)arg, &(char){0}, 1) == 1);
    return NULL;
}

THREAD(spin_until_ticked)
{
    for (int before = ticks; ticks == before;)
        continue;
    return NULL;
}

/* Needs everything that a runtime keeps: timers, polling, helper threads and preemption. */
static void use_threads(void)
{
    int own[2];
    EXPECT(pipe(own) == 0);
    pthread_t ticker = start(tick, NULL), reader = start(read_byte, own);
    run_threads(2, spin_until_ticked);
    EXPECT(fsync(temporary_file()) == 0 && write(own[1], "x", 1) == 1);
    finish(reader);
    released = true;
    finish(ticker);
    released = false;
}

static void expect_to_be_alone(void)
{
    int before = ticks;
    EXPECT(gettid() == getpid() && is_blocked(SIGUSR1) && !is_pending(SIGUSR1));
    sleep_ms(SETTLE_MS);
    EXPECT(ticks == before);
    use_threads();
}

THREAD(fork_among_threads)
{
    EXPECT(pipe(ends) == 0 && fsync(temporary_file()) == 0);
    pthread_t ticker = start(tick, NULL), reader = start(read_byte, ends);
    AWAIT(ticks > 2);
    mask(SIG_BLOCK, SIGUSR1);
    raise(SIGUSR1);
    pid_t child = start_child(expect_to_be_alone);
    EXPECT(write(ends[1], "x", 1) == 1);
    finish(reader);
    EXPECT(finish_child(child) == 0 && is_pending(SIGUSR1));
    released = true;
    return finish(ticker);
}

TEST(the_child_of_main_has_one_thread_and_can_start_more)
{
    fork_among_threads(NULL);
}

TEST(the_child_of_another_thread_has_one_thread_and_can_start_more)
{
    finish(start(fork_among_threads, NULL));
}

THREAD(fork_and_return)
{
    return (void *)(long)fork();
}

TEST(a_child_exits_when_the_forking_thread_returns)
{
    EXPECT(finish_child((pid_t)(long)finish(start(fork_and_return, NULL))) == 0);
}

static void allocate_and_exit(void)
{
    char *volatile memory = malloc(100000);
    free(memory);
}

THREAD(fork_repeatedly)
{
    for (int round = 0; round < 10; round++) {
        allocate_and_exit();
        EXPECT(finish_child(start_child(allocate_and_exit)) == 0);
    }
    return NULL;
}

TEST(threads_fork_at_the_same_time)
{
    run_threads(4, fork_repeatedly);
}

enum { REPORT_FD = 3 };

static void close_the_rest(int way)
{
    struct rlimit limit;
    EXPECT(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    if (way == 0)
        EXPECT(close_range(REPORT_FD + 1, ~0U, 0) == 0);
    else if (way == 1)
        closefrom(REPORT_FD + 1);
    else
        for (rlim_t fd = REPORT_FD + 1; fd < limit.rlim_cur && fd < 70000; fd++)
            close((int)fd);
}

static int way_to_close;

static void become_daemon(void)
{
    use_threads();
    EXPECT(dup2(ends[1], REPORT_FD) == REPORT_FD && daemon(0, 0) == 0);
    /* Check cannot end a process that has left the test's group. */
    signal(SIGALRM, SIG_DFL);
    alarm(15);
    use_threads();
    close_the_rest(way_to_close);
    use_threads();
    EXPECT(getsid(0) == getpid() && write(REPORT_FD, "x", 1) == 1);
}

TEST_LOOP(a_daemon_detaches_and_closes_every_descriptor, 3)
{
    way_to_close = _i;
    EXPECT(pipe(ends) == 0);
    EXPECT(finish_child(start_child(become_daemon)) == 0 && close(ends[1]) == 0);
    read_byte(ends);
}

static void close_among_threads(void)
{
    use_threads();
    pthread_t ticker = start(tick, NULL);
    AWAIT(ticks > 2);
    EXPECT(dup2(STDERR_FILENO, REPORT_FD) == REPORT_FD);
    close_the_rest(way_to_close);
    for (int fd = REPORT_FD + 1; fd < 64; fd++)
        EXPECT(open("/dev/null", O_RDONLY) == fd);
    use_threads();
    released = true;
    finish(ticker);
}

TEST_LOOP(after_closing_everything_threads_go_on_and_the_lowest_numbers_are_free, 3)
{
    way_to_close = _i;
    EXPECT(finish_child(start_child(close_among_threads)) == 0);
}
