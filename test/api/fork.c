/* In the child of a coroutine's fork, only the caller goes on. */
#include "test/api/support.h"

#include <poll.h>
#include <signal.h>
#include <sys/time.h>
#include <sys/wait.h>

#ifdef __SANITIZE_THREAD__
#define CAN_FORK false
#else
#define CAN_FORK true
#endif
#define FORK_TEST(name, runs) TEST_LOOP_IF(CAN_FORK, "a build without ThreadSanitizer", name, runs)

static co_chan_t *chan;
static co_mutex_t *mutex;
static co_task_t siblings[6];
static int ends[2], steps;
static pid_t parent;

static void expect_exit(pid_t child, int code)
{
    int status;
    EXPECT_EQ(waitpid(child, &status, 0), child);
    EXPECT_EQ(status, W_EXITCODE(code, 0));
}

static void *be_sibling(void *kind)
{
    if (AS_NUMBER(kind) == 0)
        EXPECT_EQ(read(ends[0], &(char){0}, 1), 1);
    else if (AS_NUMBER(kind) == 1)
        EXPECT_OK(co_chan_recv(chan, NULL, CO_FOREVER));
    else if (AS_NUMBER(kind) == 2)
        EXPECT_OK(co_mutex_lock(mutex, CO_FOREVER));
    else if (AS_NUMBER(kind) == 3)
        EXPECT_OK(co_sleep(CO_MSEC(5)));
    else
        co_sched_yield();
    EXPECT_EQ(getpid(), parent);
    return kind;
}

static void release_siblings(int send_result)
{
    EXPECT_EQ(write(ends[1], "x", 1), 1);
    EXPECT_EQ(co_chan_send(chan, NULL, 0), send_result);
    EXPECT_OK(co_mutex_unlock(mutex));
}

static void *fork_among_siblings(void *attr)
{
    EXPECT_OK(co_mutex_lock(mutex, 0));
    for (int i = 0; i < COUNT_OF(siblings); i++) {
        if (i == COUNT_OF(siblings) - 1)
            co_sched_yield(); /* so that only the last has not started */
        siblings[i] = spawn(attr, be_sibling, AS_POINTER(i));
    }
    pid_t child = fork();
    if (!child) {
        release_siblings(ETIMEDOUT);
        EXPECT_OK(co_mutex_lock(mutex, 0));
        EXPECT_OK(co_sleep(CO_MSEC(10)));
        EXPECT_EQ(read(ends[0], &(char){0}, 1), 1);
        for (int i = 0; i < COUNT_OF(siblings); i++)
            EXPECT_EQ(co_join(siblings[i], NULL), EOWNERDEAD);
        EXPECT_EQ(join(spawn(attr, sleep_usec, AS_POINTER(100))), 0);
        _exit(7);
    }
    /* With hooks off this thread stands still, so that the child gets its own byte. */
    co_disable_hook_sys();
    expect_exit(child, 7);
    release_siblings(0);
    for (int i = 0; i < COUNT_OF(siblings); i++)
        EXPECT_EQ(join(siblings[i]), i);
    return NULL;
}

FORK_TEST(a_tasks_siblings_stay_with_the_parent, 2)
{
    parent = getpid();
    EXPECT((chan = co_chan_alloc(0, 0)) && (mutex = co_mutex_alloc()));
    EXPECT_OK(pipe(ends));
    join(spawn(STACKS, fork_among_siblings, (void *)STACKS));
}

static co_sem_t *sem;
static stCoCond_t *cond;

static void *wait_for_a_grant(void *kind)
{
    if (AS_NUMBER(kind) == 0)
        return AS_POINTER(co_sem_wait(sem, CO_FOREVER));
    EXPECT_OK(co_mutex_lock(mutex, CO_FOREVER));
    if (AS_NUMBER(kind) == 1)
        EXPECT_OK(co_cond_wait(cond, mutex, CO_FOREVER));
    return AS_POINTER(co_mutex_unlock(mutex));
}

static void expect_all_free(int unused)
{
    (void)unused;
    EXPECT_OK(co_sem_wait(sem, 0));
    EXPECT_OK(co_mutex_lock(mutex, 0));
    EXPECT_OK(co_mutex_unlock(mutex));
    EXPECT_OK(co_mutex_free(mutex));
}

static void *grant_and_fork(void *attr)
{
    for (int i = 0; i < 4; i++) {
        if (i == 2)
            EXPECT_OK(co_mutex_lock(mutex, 0));
        siblings[i] = spawn(attr, wait_for_a_grant, AS_POINTER(i));
        co_sched_yield();
    }
    EXPECT_OK(co_sem_post(sem));
    EXPECT_OK(co_mutex_unlock(mutex));
    EXPECT_OK(status_of_child(expect_all_free, 0));
    EXPECT_OK(co_cond_signal(cond));
    for (int i = 0; i < 4; i++)
        EXPECT_OK(join(siblings[i]));
    return NULL;
}

FORK_TEST(the_child_gets_back_what_a_sibling_was_granted_and_had_yet_to_take, 2)
{
    EXPECT((sem = co_sem_alloc(0)) && (cond = co_cond_alloc()) && (mutex = co_mutex_alloc()));
    join(spawn(STACKS, grant_and_fork, (void *)STACKS));
}

static void *write_late(void *unused)
{
    EXPECT_OK(co_sleep(CO_MSEC(2)));
    EXPECT_EQ(write(ends[1], "x", 1), 1);
    return unused;
}

static void *fork_and_return(void *unused)
{
    pid_t child = fork();
    if (child) {
        expect_exit(child, 0);
        EXPECT_EQ(poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, 0), 1);
        steps++;
    } else {
        spawn(NULL, write_late, NULL);
    }
    return unused;
}

static int stop_after_the_step(void *unused)
{
    (void)unused;
    EXPECT_EQ(getpid(), parent);
    return -steps;
}

static void *run_a_nested_loop(void *unused)
{
    co_eventloop(co_get_epoll_ct(), stop_after_the_step, NULL);
    EXPECT_EQ(getpid(), parent);
    return unused;
}

TEST_LOOP_IF(!SANITIZED, "a build without a leak check at exit",
             the_child_exits_with_its_last_coroutine_whoever_ran_the_loop, 4)
{
    parent = getpid();
    EXPECT_OK(pipe(ends));
    co_workers_t *workers = _i == 3 ? start_workers(1) : NULL;
    co_task_t task = workers ? spawn_in(workers, 0, 0, fork_and_return, NULL)
                             : spawn(NULL, fork_and_return, NULL);
    if (_i == 1)
        run_a_nested_loop(NULL);
    if (_i == 2)
        co_release(start(NULL, run_a_nested_loop, NULL));
    join(task);
    EXPECT_EQ(getpid(), parent);
    EXPECT_EQ(steps, 1);
    if (workers)
        EXPECT_OK(co_workers_destroy(workers));
}

static void *fork_for_the_resumer(void *child)
{
    *(pid_t *)child = fork();
    return NULL;
}

FORK_TEST(the_resumer_of_a_coroutine_that_forks_goes_on, 1)
{
    pid_t child;
    co_task_t sibling = spawn(NULL, return_arg, AS_POINTER(1));
    co_release(start(NULL, fork_for_the_resumer, &child));
    if (!child)
        _exit(co_join(sibling, NULL));
    expect_exit(child, EOWNERDEAD);
    EXPECT_EQ(join(sibling), 1);
}

static void *read_a_byte(void *unused)
{
    (void)unused;
    return AS_POINTER(read(ends[0], &(char){0}, 1));
}

FORK_TEST(a_fork_from_outside_any_coroutine_keeps_every_task, 2)
{
    EXPECT_OK(pipe(ends));
    co_task_t reader = spawn(NULL, read_a_byte, NULL),
              sleeper = spawn(NULL, sleep_usec, AS_POINTER(20000));
    settle();
    pid_t child = _i ? _Fork() : fork();
    if (child)
        expect_exit(child, 7);
    EXPECT_EQ(write(ends[1], "x", 1), 1);
    EXPECT_EQ(join(reader), 1);
    EXPECT_OK(join(sleeper));
    if (!child)
        _exit(7);
}

static void *reap(void *child)
{
    return AS_POINTER(waitpid((pid_t)AS_NUMBER(child), NULL, 0));
}

static void expect_nothing_reaped(int unused)
{
    (void)unused;
    EXPECT_EQ(join(siblings[0]), -1);
}

FORK_TEST(the_copy_of_a_task_that_waits_for_a_child_is_not_left_hanging, 1)
{
    EXPECT_OK(pipe(ends));
    pid_t awaited = fork();
    if (!awaited)
        _exit(!read_a_byte(NULL));
    siblings[0] = spawn(NULL, reap, AS_POINTER(awaited));
    settle();
    EXPECT_OK(status_of_child(expect_nothing_reaped, 0));
    EXPECT_EQ(write(ends[1], "x", 1), 1);
    EXPECT_EQ(join(siblings[0]), awaited);
}

static co_workers_t *group;

static void find_the_group_gone(int unused)
{
    (void)unused;
    EXPECT_EQ(co_join(siblings[0], NULL), EOWNERDEAD);
    EXPECT_EQ(join(siblings[1]), EOWNERDEAD);
    EXPECT_EQ(co_workers_spawn(group, NULL, NULL, return_arg, NULL), EOWNERDEAD);
    EXPECT_OK(co_workers_destroy(group));
}

static void *join_another(void *task)
{
    return AS_POINTER(co_join(*(co_task_t *)task, NULL));
}

FORK_TEST(nothing_in_the_child_waits_for_a_worker_group, 1)
{
    group = start_workers(2);
    siblings[0] = spawn_in(group, 0, 0, wait_for_cancel, NULL);
    siblings[2] = spawn_in(group, 0, 0, wait_for_cancel, NULL);
    siblings[1] = spawn(NULL, join_another, &siblings[2]);
    settle();
    EXPECT_OK(status_of_child(find_the_group_gone, 0));
    EXPECT_OK(co_cancel(siblings[0]));
    EXPECT_OK(co_cancel(siblings[2]));
    EXPECT_OK(co_workers_destroy(group));
}

enum { FORKS = 100 };
static volatile sig_atomic_t forks, in_child;

static void arm_alarm(void)
{
    EXPECT_OK(setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 300}, NULL));
}

static void fork_in_handler(int number)
{
    int saved_errno = errno;
    (void)number;
    pid_t child = fork();
    in_child = !child;
    if (child) {
        expect_exit(child, 7);
        if (++forks < FORKS)
            arm_alarm();
    }
    errno = saved_errno;
}

static void *allocate_until_done(void *unused)
{
    while (forks < FORKS && !in_child) {
        for (int i = 0; i < 100; i++)
            EXPECT_OK(co_cond_free(co_cond_alloc()));
        co_sched_yield();
    }
    if (in_child) {
        EXPECT_OK(co_sleep(CO_USEC(10)));
        EXPECT_OK(co_cancel(siblings[0]));
        EXPECT_EQ(join(siblings[0]), ECANCELED);
        _exit(7);
    }
    return unused;
}

static void *await_a_byte(void *unused)
{
    (void)unused;
    return AS_POINTER(
        co_select(&(co_case_t){.op = CO_READABLE, .fd = ends[0]}, 1, CO_FOREVER, &(int){0}));
}

/* Most signals land inside the runtime's allocator. */
NATIVE_TEST(a_signal_handler_can_fork_and_its_child_keeps_every_task)
{
    EXPECT_OK(pipe(ends));
    siblings[0] = spawn(NULL, await_a_byte, NULL);
    settle();
    EXPECT_OK(sigaction(SIGALRM, &(struct sigaction){.sa_handler = fork_in_handler}, NULL));
    arm_alarm();
    join(spawn(NULL, allocate_until_done, NULL));
    EXPECT_EQ(write(ends[1], "x", 1), 1);
    EXPECT_OK(join(siblings[0]));
}
