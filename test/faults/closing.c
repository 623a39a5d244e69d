/* A descriptor is closed, and its number reused, at the worst moment for a call that uses it. */
#include "test/api/support.h"

#include <sys/wait.h>

static int ends[2];

static void connect_ends(void)
{
    EXPECT_OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
}

/* The number of ends[0] comes to mean a stranger's connection, which has `waiting` to be read. */
static void reuse_number(const char *waiting)
{
    int number = ends[0];
    EXPECT_OK(close(ends[0]));
    connect_ends();
    EXPECT_EQ(ends[0], number);
    EXPECT_EQ(write(ends[1], waiting, strlen(waiting)), strlen(waiting));
}

static void *read_zeroes(void *unused)
{
    (void)unused;
    char byte;
    while (read(ends[0], &byte, 1) == 1)
        EXPECT_EQ(byte, 0);
    return AS_POINTER(errno);
}

static void *reuse_in_a_task(void *unused)
{
    reuse_number("secret");
    return unused;
}

TEST(a_read_that_gives_way_does_not_go_on_with_a_reused_number)
{
    static const char plenty[10000];
    connect_ends();
    EXPECT_EQ(write(ends[1], plenty, sizeof plenty), sizeof plenty);
    co_task_t reader = spawn(NULL, read_zeroes, NULL);
    join(spawn(NULL, reuse_in_a_task, NULL));
    EXPECT_EQ(join(reader), EBADF);
}

static void *sees_close_in_poll(void *unused)
{
    (void)unused;
    struct pollfd one = {.fd = ends[0], .events = POLLIN};
    return AS_POINTER(poll(&one, 1, -1) == 1 && one.revents == POLLNVAL);
}

static void *sees_close_in_select(void *unused)
{
    (void)unused;
    int chosen, error = co_select(&(co_case_t){CO_READABLE, .fd = ends[0]}, 1, HOUR, &chosen);
    return AS_POINTER(error == EBADF && chosen == 0);
}

static void *read_a_byte(void *unused)
{
    (void)unused;
    return AS_POINTER(read(ends[0], &(char){0}, 1));
}

static void *read_then_reuse(void *unused)
{
    EXPECT_EQ(read_a_byte(NULL), 1);
    return reuse_in_a_task(unused);
}

/* One event wakes both tasks, and the reader runs first. */
TEST_LOOP(a_poll_that_has_been_woken_still_sees_the_close, 2)
{
    connect_ends();
    co_task_t reader = spawn(NULL, read_then_reuse, NULL);
    co_task_t watcher = spawn(NULL, _i ? sees_close_in_select : sees_close_in_poll, NULL);
    settle();
    EXPECT_EQ(write(ends[1], "x", 1), 1);
    join(reader);
    EXPECT(join(watcher));
}

static void close_in_vfork_child(int fd)
{
    pid_t child = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork)
    if (child == 0)
        _exit(close(fd)); // NOLINT(clang-analyzer-unix.Vfork): as process launchers do
    EXPECT_EQ(waitpid(child, NULL, 0), child);
}

NATIVE_TEST(a_close_in_a_vfork_child_leaves_the_parent_watching)
{
    connect_ends();
    EXPECT_LE(0, dup(ends[0]));
    co_task_t reader = spawn(NULL, read_a_byte, NULL);
    settle();
    close_in_vfork_child(ends[0]);
    EXPECT_EQ(write(ends[1], "x", 1), 1);
    void *count;
    EXPECT_OK(co_join_timed(reader, &count, CO_SEC(5)));
    EXPECT_EQ(count, 1);
}

static void *wait_then_close_in_vfork_child(void *unused)
{
    EXPECT_EQ(read_a_byte(NULL), 1);
    close_in_vfork_child(ends[0]);
    return unused;
}

NATIVE_TEST(a_close_in_a_vfork_child_does_not_fail_a_call_that_has_been_woken)
{
    connect_ends();
    co_task_t first = spawn(NULL, wait_then_close_in_vfork_child, NULL);
    co_task_t second = spawn(NULL, read_a_byte, NULL);
    settle();
    EXPECT_EQ(write(ends[1], "xy", 2), 2);
    join(first);
    EXPECT_EQ(join(second), 1);
}
