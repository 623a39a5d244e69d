/* eventfd, timerfd, inotify and terminals in line mode. */
#include "test/differential/scenario.h"

#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/timerfd.h>
#include <termios.h>

static void add_two(int fd)
{
    EXPECT_OK(eventfd_write(fd, 2));
}

static void take_count(int fd)
{
    EXPECT_OK(eventfd_read(fd, &(eventfd_t){0}));
}

SCENARIO_LOOP(eventfd_read_waits, READS - SOCKET_READS)
{
    int fd = MUST(eventfd(0, EFD_SEMAPHORE));
    eventfd_t values[3] = {0};
    cue(add_two, fd);
    EXPECT_EQ(PARKS(read_as(SOCKET_READS + variant, fd, values, sizeof values, 0)), 8);
    EXPECT_EQ(read(fd, values + 1, 16), 8);
    EXPECT(values[0] == 1 && values[1] == 1);
}

SCENARIO(libc_eventfd_read_waits)
{
    int fd = MUST(eventfd(0, 0));
    eventfd_t value = 0;
    cue(add_two, fd);
    EXPECT_OK(PARKS(eventfd_read(fd, &value)));
    EXPECT_EQ(value, 2);
}

/* With room for 1 but not for 2, the descriptor polls as writable and the write still waits. */
SCENARIO_LOOP(eventfd_write_waits_for_room, 4)
{
    int fd = MUST(eventfd(0, 0));
    eventfd_t value = 2;
    EXPECT_OK(eventfd_write(fd, UINT64_MAX - 1 - variant / 2));
    cue(take_count, fd);
    if (variant % 2)
        EXPECT_OK(PARKS(eventfd_write(fd, value)));
    else
        EXPECT_EQ(PARKS(write(fd, &value, sizeof value)), sizeof value);
    EXPECT_OK(eventfd_read(fd, &value));
    EXPECT_EQ(value, 2);
}

static void arm_timer(int fd)
{
    EXPECT_OK(timerfd_settime(fd, 0, &(struct itimerspec){.it_value = span_ms(SHORT_MS)}, NULL));
}

SCENARIO(timerfd_read_waits)
{
    int fd = MUST(timerfd_create(CLOCK_MONOTONIC, 0));
    uint64_t expirations = 0;
    cue(arm_timer, fd);
    EXPECT_EQ(PARKS_FOR(SHORT_MS, read(fd, &expirations, 8)), 8);
    EXPECT_EQ(expirations, 1);
}

SCENARIO(inotify_read_waits)
{
    int fd = MUST(inotify_init1(0)), file = temporary_file();
    char path[32];
    struct inotify_event events[4] = {{0}};
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    int watch = MUST(inotify_add_watch(fd, path, IN_MODIFY));
    cue_write(file, "x");
    EXPECT_EQ(PARKS(read(fd, events, sizeof events)), sizeof events[0]);
    EXPECT(events[0].wd == watch && events[0].mask == IN_MODIFY);
}

static link_t terminal(tcflag_t modes, int least, int tenths)
{
    link_t link = link_open(PTY_INPUT);
    struct termios settings;
    EXPECT_OK(tcgetattr(link.in, &settings));
    settings.c_lflag = modes;
    settings.c_cc[VMIN] = least;
    settings.c_cc[VTIME] = tenths;
    settings.c_cc[VEOF] = 4;
    EXPECT_OK(tcsetattr(link.in, TCSANOW, &settings));
    return link;
}

SCENARIO(terminal_gives_one_line_a_read)
{
    link_t link = terminal(ICANON, 1, 0);
    char buffer[64];
    cue_write(link.out, "on");
    cue_write(link.out, "e\nthree\n\4");
    EXPECT_EQ(PARKS(read(link.in, buffer, sizeof buffer)), 4);
    EXPECT_EQ(read(link.in, buffer, sizeof buffer), 6);
    EXPECT_EQ(read(link.in, buffer, sizeof buffer), 0);
}

SCENARIO(terminal_read_waits_for_its_minimum_or_the_request)
{
    link_t link = terminal(0, 4, 0);
    char buffer[64];
    cue_write(link.out, "ab");
    cue_write(link.out, "cd");
    EXPECT_EQ(PARKS(read(link.in, buffer, sizeof buffer)), 4);
    cue_write(link.out, "e");
    EXPECT_EQ(PARKS(read(link.in, buffer, 1)), 1);
}

SCENARIO(terminal_read_without_a_minimum_ends_by_itself)
{
    EXPECT_EQ(read(terminal(0, 0, 0).in, &(char){0}, 1), 0);
    int timed = terminal(0, 0, 1).in;
    EXPECT_EQ(PARKS_FOR(90, read(timed, &(char){0}, 1)), 0);
}

SCENARIO(terminal_master_read_fails_when_the_slave_closes)
{
    link_t link = link_open(PTY_OUTPUT);
    cue_close(link.out);
    EXPECT_FAILS(PARKS(read(link.in, &(char){0}, 1)), EIO);
}
