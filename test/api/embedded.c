/* The loop inside another event loop: co_eventloop_fd and co_eventloop_step. */
#include "test/api/support.h"

#include <poll.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

static int finished;

static int loop_fd(void)
{
    int fd = -1;
    EXPECT_OK(co_eventloop_fd(co_get_epoll_ct(), &fd));
    return fd;
}

static bool readable_within(int ms)
{
    struct pollfd fd = {.fd = loop_fd(), .events = POLLIN};
    int ready = (int)TEMP_FAILURE_RETRY(poll(&fd, 1, ms));
    EXPECT(ready == 0 || fd.revents == POLLIN);
    return ready;
}

static void step_until_quiet(void)
{
    for (int steps = 0; readable_within(0); steps++) {
        EXPECT_LE(steps, 100);
        EXPECT_OK(co_eventloop_step(co_get_epoll_ct()));
    }
}

static void step_until_finished(int count)
{
    while (finished < count) {
        EXPECT(readable_within(3000));
        EXPECT_OK(co_eventloop_step(co_get_epoll_ct()));
    }
}

static void *finish(void *unused)
{
    finished++;
    return unused;
}

static void *await_cond(void *cond)
{
    co_cond_timedwait(cond, -1);
    return finish(NULL);
}

static void *nap(void *unused)
{
    EXPECT_OK(co_sleep(CO_MSEC(5)));
    return finish(unused);
}

static void *read_byte(void *fd)
{
    char byte;
    EXPECT_EQ(read(*(int *)fd, &byte, 1), 1);
    return finish(NULL);
}

STACK_TEST(embedded_loop_hears_of_each_spawn)
{
    EXPECT(!readable_within(0));
    for (int i = 1; i <= 3; i++) {
        spawn(STACKS, finish, NULL);
        EXPECT(readable_within(0));
        step_until_quiet();
        EXPECT_EQ(finished, i);
    }
}

STACK_TEST(embedded_loop_hears_of_wakes_from_its_own_thread)
{
    stCoCond_t *cond = co_cond_alloc();
    spawn(STACKS, await_cond, cond);
    settle(); /* This one parks before the loop is embedded. */
    spawn(STACKS, await_cond, cond);
    spawn(STACKS, await_cond, cond);
    co_task_t last = spawn(STACKS, await_cond, cond);
    step_until_quiet();
    EXPECT_OK(co_set_listener(NULL, NULL));
    for (int i = 1; i <= 2; i++) {
        co_cond_signal(cond);
        step_until_quiet();
        EXPECT_EQ(finished, i);
    }
    EXPECT_OK(co_cancel(last));
    step_until_quiet();
    EXPECT_EQ(finished, 3);
    spawn(STACKS, await_cond, cond);
    step_until_quiet();
    co_cond_broadcast(cond);
    step_until_quiet();
    EXPECT_EQ(finished, 5);
    co_cond_free(cond);
}

TEST(embedded_loop_hears_of_timers_that_were_set_outside_a_step)
{
    loop_fd();
    stCoRoutine_t *co = start(NULL, nap, NULL);
    step_until_finished(1);
    co_release(co);
    spawn(NULL, nap, NULL);
    co_sched_yield();
    step_until_finished(2);
    spawn(NULL, sleep_usec, AS_POINTER(1000000000));
    step_until_quiet();
    EXPECT(!readable_within(20));
}

TEST(embedded_loop_hears_of_descriptors)
{
    int ends[2];
    EXPECT_OK(pipe(ends));
    spawn(NULL, read_byte, ends);
    step_until_quiet();
    EXPECT_EQ(write(ends[1], "x", 1), 1);
    step_until_quiet();
    EXPECT_EQ(finished, 1);
}

static sem_t posted;

static void *await_post(void *unused)
{
    while (sem_wait(&posted))
        EXPECT_EQ(errno, EINTR);
    return finish(unused);
}

static void post_on_signal(int number)
{
    (void)number;
    sem_post(&posted);
}

static void *post(void *unused)
{
    sem_post(&posted);
    return unused;
}

static void *offload(void *unused)
{
    EXPECT_OK(co_offload(return_arg, NULL, NULL));
    return finish(unused);
}

TEST(embedded_loop_hears_of_threads_helpers_and_signal_handlers)
{
    EXPECT_OK(sem_init(&posted, 0, 0));
    EXPECT(signal(SIGUSR1, post_on_signal) != SIG_ERR);
    spawn(NULL, await_post, NULL);
    step_until_quiet();
    on_thread(post, NULL);
    step_until_finished(1);
    spawn(NULL, await_post, NULL);
    step_until_quiet();
    EXPECT_OK(raise(SIGUSR1));
    step_until_finished(2);
    spawn(NULL, offload, NULL);
    step_until_finished(3);
}

static void *yield_until_finished(void *unused)
{
    EXPECT_EQ(co_eventloop_step(co_get_epoll_ct()), EBUSY);
    while (!finished)
        co_sched_yield();
    return unused;
}

TEST(step_returns_while_tasks_stay_runnable)
{
    co_task_t task = spawn(NULL, yield_until_finished, NULL);
    for (int i = 0; i < 3; i++) {
        EXPECT(readable_within(0));
        EXPECT_OK(co_eventloop_step(co_get_epoll_ct()));
    }
    finished = 1;
    join(task);
    step_until_quiet();
}

/* ThreadSanitizer cannot follow a coroutine into the child of a fork. */
NATIVE_TEST(embedded_loop_keeps_its_number_in_a_child_and_is_the_childs_own)
{
    int fd = loop_fd(), status;
    spawn(NULL, nap, NULL);
    EXPECT_OK(co_eventloop_step(co_get_epoll_ct()));
    pid_t child = fork();
    step_until_finished(1);
    step_until_quiet();
    if (!child) {
        EXPECT_EQ(loop_fd(), fd);
        spawn(NULL, finish, NULL);
        _exit(!readable_within(0));
    }
    EXPECT_EQ(waitpid(child, &status, 0), child);
    EXPECT_EQ(status, 0);
    EXPECT(!readable_within(0));
}

static void *embed_both(void *other)
{
    int fd;
    loop_fd();
    EXPECT_EQ(co_eventloop_fd(other, &fd), EINVAL);
    EXPECT_EQ(co_eventloop_step(other), EINVAL);
    return NULL;
}

static void *try_to_embed(void *unused)
{
    (void)unused;
    int fd;
    return AS_POINTER(co_eventloop_fd(co_get_epoll_ct(), &fd));
}

TEST(embedding_refuses_bad_arguments_and_leaks_no_descriptor)
{
    on_thread(embed_both, co_get_epoll_ct());
    int before = open_descriptors();
    on_thread(embed_both, NULL);
    EXPECT_EQ(open_descriptors(), before);
    EXPECT_EQ(co_eventloop_fd(co_get_epoll_ct(), NULL), EINVAL);
    EXPECT_EQ(join(spawn_in(start_workers(1), 0, 0, try_to_embed, NULL)), EBUSY);
}

NATIVE_TEST(embedding_can_be_tried_again_after_a_lack_of_descriptors)
{
    struct rlimit limit;
    EXPECT_OK(getrlimit(RLIMIT_NOFILE, &limit));
    EXPECT_OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, limit.rlim_max}));
    EXPECT_EQ(try_to_embed(NULL), EMFILE);
    EXPECT_OK(setrlimit(RLIMIT_NOFILE, &limit));
    spawn(NULL, nap, NULL);
    step_until_finished(1);
}
