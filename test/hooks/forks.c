/* A child has a loop of its own, and shares no wait with its parent. */
#include "test/hooks/hooks.h"

#include <sys/wait.h>

static link_t shared;
static int finished;

static void close_and_run_the_loop(int fd)
{
    EXPECT_OK(close(fd));
    let_others_run();
}

SCENARIO(close_in_the_child_leaves_the_parents_wait_alone)
{
    shared = link_open(TCP);
    cue_write(shared.out, "x");
    EXPECT_EQ(PARKS(read(shared.in, &(char){0}, 1)), 1);
    child_join(child_start(close_and_run_the_loop, shared.in));
    cue_write(shared.out, "x");
    EXPECT_EQ(PARKS(read(shared.in, &(char){0}, 1)), 1);
}

static void echo(int fd)
{
    for (char byte; MUST(read(fd, &byte, 1)) && byte != '.';)
        EXPECT_EQ(write(fd, &byte, 1), 1);
}

/* With one epoll instance between them, each would take events that are meant for the other. */
SCENARIO(parent_and_child_get_their_own_events)
{
    shared = link_open(TCP);
    let_others_run();
    pid_t child = child_start(echo, shared.in);
    for (int round = 0; round < 300; round++) {
        send_text(shared.out, "x");
        receive_text(shared.out, "x");
    }
    send_text(shared.out, ".");
    child_join(child);
}

static void *identity(void *arg)
{
    return arg;
}

static void use_helper_threads(int number)
{
    void *result = NULL;
    (void)number;
    EXPECT_OK(fsync(temporary_file()));
    EXPECT_OK(co_offload(identity, &finished, &result));
    EXPECT(result == &finished);
}

SCENARIO(child_starts_helper_threads_of_its_own)
{
    /* qemu-user aborts when the child of a threaded program starts a thread. */
    skip_unless(!is_emulated(), "a real kernel");
    use_helper_threads(0);
    child_join(child_start(use_helper_threads, 0));
    use_helper_threads(0);
}

static pthread_mutex_t guard = PTHREAD_MUTEX_INITIALIZER;

static void lock_guard(void)
{
    EXPECT_OK(pthread_mutex_lock(&guard));
}

static void unlock_guard(void)
{
    EXPECT_OK(pthread_mutex_unlock(&guard));
}

static void hold_guard(int ms)
{
    lock_guard();
    EXPECT_OK(usleep(ms * 1000));
    unlock_guard();
}

SCENARIO(fork_handler_waits_for_a_lock_that_a_parked_task_holds)
{
    EXPECT_OK(pthread_atfork(lock_guard, unlock_guard, unlock_guard));
    actor_t holder = actor_start(hold_guard, SHORT_MS);
    co_sched_yield();
    child_join(child_start(hold_guard, 1));
    actor_join(holder);
}

static int ticks, stop_ticking;

static void *tick(void *arg)
{
    while (!count_add(&stop_ticking, 0)) {
        count_add(&ticks, 1);
        usleep(100);
    }
    return arg;
}

static void run_a_ticking_loop(int number)
{
    (void)number;
    EXPECT_OK(co_spawn(NULL, NULL, tick, NULL));
    co_eventloop(co_get_epoll_ct(), NULL, NULL);
}

static void expect_no_ticks(int ms)
{
    int before = ticks;
    EXPECT_OK(usleep(ms * 1000));
    EXPECT_EQ(ticks, before);
}

SCENARIO(other_threads_tasks_do_not_run_in_the_child)
{
    pthread_t thread = thread_start(run_a_ticking_loop, 0);
    await_count(&ticks, 1);
    for (int round = 0; round < 10; round++)
        child_join(child_start(expect_no_ticks, 1));
    count_add(&stop_ticking, 1);
    thread_join(thread);
}

enum { SERVERS = 3, CLIENTS = 40 };
static int listener, served;

static void serve(int number)
{
    (void)number;
    for (int fd; (fd = accept(listener, NULL, NULL)) >= 0; served++) {
        echo(fd);
        EXPECT_OK(close(fd));
    }
    EXPECT_EQ(errno, ECANCELED);
}

/* A server that lost the race for a client and stalled in accept could not answer on `control`. */
static void serve_until_told(int control)
{
    actor_t acceptor = actor_start(serve, 0);
    echo(control);
    EXPECT_OK(co_cancel(acceptor));
    actor_join(acceptor);
    EXPECT_EQ(write(control, &served, sizeof served), sizeof served);
}

SCENARIO_LOOP(pre_forked_servers_share_a_listener, 2)
{
    int controls[SERVERS], total = 0;
    pid_t servers[SERVERS];
    listener = listening_socket(AF_INET, CLIENTS);
    if (variant) {
        connected_socket(listener);
        MUST(accept(listener, NULL, NULL));
    }
    for (int i = 0; i < SERVERS; i++) {
        link_t link = link_open(UNIX_STREAM);
        servers[i] = child_start(serve_until_told, link.in);
        controls[i] = link.out;
    }
    for (int client = 0; client < CLIENTS; client++) {
        int fd = connected_socket(listener);
        send_text(fd, "hello.");
        receive_text(fd, "hello");
        send_text(controls[client % SERVERS], "?");
        receive_text(controls[client % SERVERS], "?");
    }
    for (int i = 0; i < SERVERS; i++) {
        send_text(controls[i], ".");
        EXPECT_EQ(read(controls[i], &served, sizeof served), sizeof served);
        total += served;
        child_join(servers[i]);
    }
    EXPECT_EQ(total, CLIENTS);
}
