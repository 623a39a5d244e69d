/* Where descriptors meet co_poll, co_accept, cancellation and deadlines. */
#include "support.h"

#include <sys/resource.h>
#include <sys/un.h>

static int ends[2];

static void open_pair(void)
{
    EXPECT_OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
}

static void *poll_for_input(void *unused)
{
    struct pollfd fds[] = {{ends[1], POLLIN, -1}, {-1, POLLIN, -1}, {ends[0], POLLIN, -1}};
    EXPECT_EQ(co_poll(co_get_epoll_ct(), fds, COUNT_OF(fds), -1), 1);
    EXPECT(!fds[0].revents && !fds[1].revents && fds[2].revents == POLLIN);
    note('p');
    return unused;
}

STACK_TEST(co_poll_parks_with_hooks_off_or_on)
{
    struct rlimit limit;
    EXPECT_OK(getrlimit(RLIMIT_NOFILE, &limit));
    limit.rlim_cur = limit.rlim_max < 200000 ? limit.rlim_max : 200000;
    setrlimit(RLIMIT_NOFILE, &limit);
    open_pair();
    ends[0] = dup2(ends[0], (int)sysconf(_SC_OPEN_MAX) - 1); /* beyond any fixed table */

    start(STACKS, poll_for_input, NULL);
    spawn(STACKS, poll_for_input, NULL);
    settle();
    EXPECT_NOTES("");
    EXPECT_EQ(write(ends[1], "x", 1), 1);
    run_loop();
    EXPECT_NOTES("pp");
}

static void *accept_one(void *listener)
{
    int fd = co_accept((int)AS_NUMBER(listener), NULL, NULL);
    EXPECT_EQ(write(fd, "x", 1), 1);
    return NULL;
}

TEST(co_accept_is_accept)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    socklen_t length = sizeof address;
    int listener = socket(AF_UNIX, SOCK_STREAM, 0), client = socket(AF_UNIX, SOCK_STREAM, 0);
    EXPECT_EQ(co_accept(-1, NULL, NULL), -1);
    EXPECT_EQ(errno, EBADF);
    EXPECT_OK(bind(listener, (struct sockaddr *)&address, sizeof address.sun_family));
    EXPECT_OK(listen(listener, 1) || getsockname(listener, (struct sockaddr *)&address, &length));
    co_task_t task = spawn(NULL, accept_one, AS_POINTER(listener));
    settle();
    EXPECT_OK(connect(client, (struct sockaddr *)&address, length));
    join(task);
    EXPECT_EQ(read(client, &address, sizeof address), 1);
}

static void *read_a_byte(void *unused)
{
    char byte;
    return read(ends[0], &byte, 1) == 1 ? unused : AS_POINTER(errno);
}

STACK_TEST(cancelling_a_read_loses_no_byte)
{
    EXPECT_OK(pipe(ends));
    co_task_t task = spawn(STACKS, read_a_byte, NULL);
    settle();
    co_info_t info;
    EXPECT_OK(co_task_info(task, &info));
    EXPECT(info.fd == ends[0] && strcmp(info.blocked_on, "read") == 0);
    EXPECT_OK(co_cancel(task));
    EXPECT_EQ(join(task), ECANCELED);

    EXPECT_EQ(write(ends[1], "x", 1), 1);
    task = spawn(STACKS, read_a_byte, NULL);
    EXPECT_OK(co_cancel(task));
    EXPECT_OK(join(task));
}

static char plenty[16 * MIB];

static void *write_plenty(void *unused)
{
    (void)unused;
    return AS_POINTER(write(ends[1], plenty, sizeof plenty));
}

STACK_TEST(a_cancelled_write_returns_what_it_moved)
{
    open_pair();
    co_task_t task = spawn(STACKS, write_plenty, NULL);
    settle();
    EXPECT_OK(co_cancel(task));
    intptr_t written = join(task);
    EXPECT(written > 0 && written < COUNT_OF(plenty));
    EXPECT_OK(close(ends[1]));
    EXPECT_EQ(recv(ends[0], plenty, sizeof plenty, MSG_WAITALL), written);
}

static void *read_with_deadline(void *unused)
{
    EXPECT_OK(co_set_deadline(co_now() + CO_MSEC(5), NULL));
    return read_a_byte(unused);
}

STACK_TEST(the_deadline_covers_hooked_calls)
{
    open_pair();
    EXPECT_EQ(join(spawn(STACKS, read_with_deadline, NULL)), ETIMEDOUT);
}

static void *select_readable(void *unused)
{
    (void)unused;
    int chosen;
    int error = co_select(&(co_case_t){.op = CO_READABLE, .fd = ends[0]}, 1, CO_FOREVER, &chosen);
    EXPECT_EQ(chosen, 0);
    return AS_POINTER(error);
}

STACK_TEST(closing_a_descriptor_wakes_its_waiters_with_ebadf)
{
    open_pair();
    co_task_t reader = spawn(STACKS, read_a_byte, NULL);
    co_task_t selector = spawn(STACKS, select_readable, NULL);
    settle();
    EXPECT_OK(close(ends[0]));
    EXPECT_EQ(join(reader), EBADF);
    EXPECT_EQ(join(selector), EBADF);
    EXPECT_EQ(select_readable(NULL), EBADF);
}

STACK_TEST(select_sees_readiness_and_consumes_nothing)
{
    open_pair();
    int chosen;
    co_case_t cases[] = {{.op = CO_READABLE, .fd = ends[0]}, {.op = CO_WRITABLE, .fd = ends[0]}};
    EXPECT_OK(co_select(cases, COUNT_OF(cases), CO_FOREVER, &chosen));
    EXPECT_EQ(chosen, 1);
    co_task_t selector = spawn(STACKS, select_readable, NULL);
    settle();
    EXPECT_EQ(write(ends[1], "x", 1), 1);
    EXPECT_OK(join(selector));
    EXPECT_OK(select_readable(NULL));
    EXPECT_OK(read_a_byte(NULL));
    EXPECT_EQ(co_select(cases, 1, CO_MSEC(1), &chosen), ETIMEDOUT);
}

static void *sleep_unhooked(void *unused)
{
    EXPECT_OK(poll(NULL, 0, 5));
    note('u');
    return unused;
}

TEST(with_hooks_off_a_libc_call_never_parks)
{
    spawn(NULL, note_arg, AS_POINTER('t'));
    start(NULL, sleep_unhooked, NULL);
    sleep_unhooked(NULL);
    EXPECT_NOTES("uu");
}
