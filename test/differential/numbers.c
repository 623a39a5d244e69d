/* Descriptor numbers that are copied, closed and used again, and the flags of what they name. */
#include "test/differential/scenario.h"

#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

static void expect_read_to_park(int in, int out)
{
    cue_write(out, "x");
    EXPECT_EQ(PARKS(read(in, (char[9]){0}, 9)), 1);
}

static link_t used_link(int kind)
{
    link_t link = link_open(kind);
    expect_read_to_park(link.in, link.out);
    return link;
}

static const char *const copiers[] = {"dup",     "dup2",    "dup3",           "F_DUPFD",
                                      "fcntl64", "raw dup", "F_DUPFD_CLOEXEC"};

static int copy_as(int way, int fd)
{
    switch (way) {
    case 0:
        return dup(fd);
    case 1:
        return dup2(fd, 100);
    case 2:
        return dup3(fd, 100, O_CLOEXEC);
    case 3:
        return fcntl(fd, F_DUPFD, 100);
    case 4:
        return fcntl64(fd, F_DUPFD, 100);
    case 5:
        return unseen_syscall(SYS_dup, fd);
    default:
        return fcntl(fd, F_DUPFD_CLOEXEC, 100);
    }
}

SCENARIO_LOOP(copy_parks_and_outlives_the_original, COUNT(copiers))
{
    expect_case(copiers[variant], "");
    link_t link = used_link(TCP);
    int copy = MUST(copy_as(variant, link.in));
    expect_read_to_park(copy, link.out);
    expect_read_to_park(link.in, link.out);
    EXPECT_OK(close(link.in));
    expect_read_to_park(copy, link.out);
    EXPECT_OK(close(copy));
    EXPECT_EQ(read(link.out, &(char){0}, 1), 0);
}

static const char *const closers[] = {"close",     "fclose", "close_range", "closefrom",
                                      "raw close", "dup2",   "dup3"};

/* Makes the number `fd`, the highest in use, name what `next` does. */
static void replace_as(int way, int fd, int next)
{
    if (way == 0)
        EXPECT_OK(close(fd));
    else if (way == 1)
        EXPECT_OK(fclose(fdopen(fd, "r")));
    else if (way == 2)
        EXPECT_OK(close_range(fd, fd, 0));
    else if (way == 3)
        closefrom(fd);
    else if (way == 4)
        EXPECT_OK(unseen_syscall(SYS_close, fd));
    /* After a close that the library cannot see, the number comes back through a call that it can;
     * after any other, through one that it cannot. */
    EXPECT_EQ(way < 4    ? unseen_syscall(SYS_fcntl, next, F_DUPFD, fd)
              : way == 4 ? fcntl(next, F_DUPFD, fd)
              : way == 5 ? dup2(next, fd)
                         : dup3(next, fd, 0),
              fd);
}

SCENARIO_LOOP(reused_number_forgets_its_past, COUNT(closers))
{
    static const int kinds[] = {TCP, TCP, PIPE, UDP, PTY_INPUT, UNIX_STREAM};
    link_t first = link_open(TCP);
    int fd = MUST(dup2(first.in, 500));
    set_timeout(fd, SO_RCVTIMEO, 1);
    EXPECT_FAILS(read(fd, &(char){0}, 1), EAGAIN);
    for (int i = 0; i < COUNT(kinds); i++) {
        expect_case(closers[variant], kind_names[kinds[i]]);
        link_t next = link_open(kinds[i]);
        replace_as(variant, fd, next.in);
        expect_read_to_park(fd, next.out);
    }
}

SCENARIO_LOOP(number_closed_behind_libc_is_reused_by_any_maker, KINDS)
{
    expect_case("reuse", kind_names[variant]);
    link_t old[] = {used_link(UNIX_STREAM), used_link(PIPE)};
    for (int i = 0; i < COUNT(old); i++) {
        EXPECT_OK(unseen_syscall(SYS_close, old[i].in));
        EXPECT_OK(unseen_syscall(SYS_close, old[i].out));
    }
    used_link(variant);
    used_link(variant);
}

SCENARIO(number_of_a_socket_is_reused_for_a_file)
{
    link_t link = used_link(UNIX_STREAM);
    EXPECT_OK(unseen_syscall(SYS_close, link.in));
    FILE *file = tmpfile();
    EXPECT(file && fileno(file) == link.in);
    send_text(link.in, "hello");
    EXPECT_EQ(lseek(link.in, 0, SEEK_SET), 0);
    receive_text(link.in, "hello");
    EXPECT_EQ(read(link.in, &(char){0}, 1), 0);
    EXPECT_OK(fclose(file));
}

SCENARIO(failed_or_idle_replacement_changes_nothing)
{
    link_t link = used_link(TCP);
    EXPECT_FAILS(dup2(900, link.in), EBADF);
    EXPECT_FAILS(dup3(link.in, link.in, 0), EINVAL);
    EXPECT_EQ(dup2(link.in, link.in), link.in);
    if (linux_is_at_least("5.11"))
        EXPECT_OK(close_range(link.in, link.in, CLOSE_RANGE_CLOEXEC));
    expect_read_to_park(link.in, link.out);
}

SCENARIO(same_file_can_return_to_its_old_number)
{
    link_t link = used_link(TCP);
    int copy = MUST(dup(link.in));
    EXPECT_OK(close(link.in));
    EXPECT_EQ(dup2(copy, link.in), link.in);
    expect_read_to_park(link.in, link.out);
}

static int raise_descriptor_limit(void)
{
    struct rlimit limit;
    EXPECT_OK(getrlimit(RLIMIT_NOFILE, &limit));
    limit.rlim_cur = limit.rlim_max < 150000 ? limit.rlim_max : 150000;
    EXPECT_OK(setrlimit(RLIMIT_NOFILE, &limit));
    return (int)limit.rlim_cur;
}

SCENARIO(highest_number_parks)
{
    link_t link = link_open(TCP);
    expect_read_to_park(MUST(dup2(link.in, raise_descriptor_limit() - 1)), link.out);
}

static void close_everything_and_go_on(int way)
{
    used_link(TCP);
    EXPECT_OK(fsync(temporary_file()));
    /* Check reports failures through a descriptor, so from here on only the exit status tells. */
    if (way == 0)
        closefrom(3);
    else if (way == 1)
        EXPECT_OK(close_range(3, ~0U, 0));
    for (int fd = 3; way == 2 && fd < 2048; fd++)
        close(fd);
    int null = MUST(open("/dev/null", O_RDWR));
    for (int fd = null + 1; way == 3 && fd < 1024; fd++)
        EXPECT_EQ(dup2(null, fd), fd);
    if (way == 3)
        closefrom(3);
    for (int kind = 0; kind < STREAMS; kind++)
        used_link(kind);
    EXPECT_OK(fsync(temporary_file()));
}

SCENARIO_LOOP(daemon_closes_every_descriptor, 4)
{
    /* The library's own descriptors need room above the 1,024 numbers that the daemon takes. */
    raise_descriptor_limit();
    child_join(child_start(close_everything_and_go_on, variant));
}

static void switch_flag(int way, int fd, int on)
{
    if (way == 0)
        set_nonblocking(fd, on);
    else if (way == 1)
        EXPECT_OK(fcntl64(fd, F_SETFL, on ? O_NONBLOCK : 0));
    else if (way == 2)
        EXPECT_OK(ioctl(fd, FIONBIO, &on));
    else
        set_nonblocking(MUST(dup(fd)), on);
}

SCENARIO_LOOP(program_switches_o_nonblock, 4)
{
    for (int kind = 0; kind < KINDS; kind++) {
        expect_case("switch", kind_names[kind]);
        link_t link = used_link(kind);
        switch_flag(variant, link.in, 1);
        EXPECT_FAILS(read(link.in, &(char){0}, 1), EAGAIN);
        EXPECT_EQ(fcntl(link.in, F_GETFL) & O_NONBLOCK, O_NONBLOCK);
        switch_flag(variant, link.in, 0);
        EXPECT_EQ(fcntl64(link.in, F_GETFL) & O_NONBLOCK, 0);
        expect_read_to_park(link.in, link.out);
    }
}

SCENARIO(descriptors_born_nonblocking_never_wait)
{
    int ends[4];
    EXPECT_OK(pipe2(ends, O_NONBLOCK));
    EXPECT_OK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends + 2));
    for (int i = 0; i < 4; i += 2) {
        EXPECT_FAILS(read(ends[i], &(char){0}, 1), EAGAIN);
        EXPECT_LT(MUST(write(ends[i + 1], pattern(), BIG)), BIG);
        EXPECT_FAILS(write(ends[i + 1], pattern(), BIG), EAGAIN);
    }
}

SCENARIO(descriptors_made_behind_libc_park)
{
    int ends[4];
    EXPECT_OK(unseen_syscall(SYS_pipe2, ends, 0));
    EXPECT_OK(unseen_syscall(SYS_socketpair, AF_UNIX, SOCK_STREAM, 0, ends + 2));
    expect_read_to_park(ends[0], ends[1]);
    expect_read_to_park(ends[2], ends[3]);
}

SCENARIO_LOOP(number_both_closed_and_reused_behind_libc_still_wakes, 2)
{
    link_t old = used_link(variant % 2 ? PIPE : TCP);
    int ends[2];
    EXPECT_OK(unseen_syscall(SYS_socketpair, AF_UNIX, SOCK_STREAM, 0, ends));
    EXPECT_EQ(unseen_syscall(SYS_dup3, ends[0], old.in, 0), old.in);
    expect_read_to_park(old.in, ends[1]);
    expect_read_to_park(old.in, ends[1]);
}

/* The loop's own descriptors are of this kind. A daemon may close them with all the rest. The
 * launcher sees even this call, and answers that its own are not open. */
SCENARIO(waits_work_after_anonymous_descriptors_are_closed_behind_libc)
{
    link_t link = used_link(TCP);
    for (int fd = 3; fd < 1024; fd++) {
        struct stat status;
        if (!unseen_syscall(SYS_fstat, fd, &status) && !(status.st_mode & S_IFMT))
            EXPECT(!unseen_syscall(SYS_close, fd) || errno == EBADF);
    }
    expect_read_to_park(link.in, link.out);
    expect_read_to_park(link.out, link.in);
}
