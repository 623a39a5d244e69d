/* SO_RCVTIMEO and SO_SNDTIMEO, wherever they were set. */
#include "test/differential/scenario.h"

#include <sys/syscall.h>

static void expect_read_to_time_out(int fd)
{
    EXPECT_FAILS(PARKS_UNTIL_SOCKET_TIMEOUT(read(fd, &(char){0}, 1)), EAGAIN);
}

/* A first wait gives the library the chance to remember that there is no timeout. */
static link_t used_link(int kind)
{
    link_t link = link_open(kind);
    cue_write(link.out, "x");
    EXPECT_EQ(PARKS(read(link.in, &(char){0}, 1)), 1);
    return link;
}

SCENARIO_LOOP(read_times_out, READS)
{
    static const int kinds[] = {TCP, UDP, UNIX_STREAM};
    link_t link = used_link(kinds[variant % COUNT(kinds)]);
    expect_case(read_names[variant], "");
    set_timeout(link.in, SO_RCVTIMEO, SHORT_MS);
    EXPECT_FAILS(PARKS_UNTIL_SOCKET_TIMEOUT(read_as(variant, link.in, (char[9]){0}, 9, 0)), EAGAIN);
}

SCENARIO_LOOP(write_times_out_with_its_count, WRITES)
{
    link_t link = link_open(variant % STREAM_SOCKETS);
    expect_case(write_names[variant], "");
    set_timeout(link.out, SO_SNDTIMEO, SHORT_MS);
    ssize_t written = PARKS_UNTIL_SOCKET_TIMEOUT(write_as(variant, link.out, pattern(), BIG, 0));
    EXPECT(written > 0 && written < BIG);
    EXPECT_OK(close(link.out));
    receive_pattern(link.in, written);
    EXPECT_EQ(read(link.in, &(char){0}, 1), 0);
}

SCENARIO(write_that_moved_nothing_times_out_with_eagain)
{
    link_t link = link_open(UNIX_STREAM);
    fill(link.out);
    set_timeout(link.out, SO_SNDTIMEO, SHORT_MS);
    EXPECT_FAILS(PARKS_UNTIL_SOCKET_TIMEOUT(write(link.out, "x", 1)), EAGAIN);
}

SCENARIO_LOOP(waitall_times_out_with_its_count, STREAM_SOCKETS)
{
    link_t link = link_open(variant);
    send_text(link.out, "abc");
    set_timeout(link.in, SO_RCVTIMEO, SHORT_MS);
    EXPECT_EQ(PARKS_UNTIL_SOCKET_TIMEOUT(recv(link.in, (char[9]){0}, 9, MSG_WAITALL)), 3);
}

SCENARIO(accept_times_out)
{
    int listener = listening_socket(AF_INET, 1);
    set_timeout(listener, SO_RCVTIMEO, SHORT_MS);
    EXPECT_FAILS(PARKS_UNTIL_SOCKET_TIMEOUT(accept(listener, NULL, NULL)), EAGAIN);
}

SCENARIO(timeout_is_inherited_from_the_listener)
{
    int listener = listening_socket(AF_INET, 1);
    set_timeout(listener, SO_RCVTIMEO, SHORT_MS);
    connected_socket(listener);
    expect_read_to_time_out(MUST(accept(listener, NULL, NULL)));
}

SCENARIO(timeout_set_through_a_copy_applies)
{
    link_t link = used_link(TCP);
    set_timeout(MUST(dup(link.in)), SO_RCVTIMEO, SHORT_MS);
    expect_read_to_time_out(link.in);
}

SCENARIO(timeout_set_before_a_copy_applies_to_it)
{
    link_t link = used_link(TCP);
    set_timeout(link.in, SO_RCVTIMEO, SHORT_MS);
    expect_read_to_time_out(MUST(dup(link.in)));
}

SCENARIO(timeout_set_behind_libc_before_first_use_applies)
{
    link_t link = link_open(UNIX_STREAM);
    struct timeval timeout = {0, SHORT_US};
    EXPECT_OK(
        unseen_syscall(SYS_setsockopt, link.in, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout));
    expect_read_to_time_out(link.in);
}

static void set_short_timeout(int fd)
{
    set_timeout(fd, SO_RCVTIMEO, SHORT_MS);
}

SCENARIO(timeout_set_by_another_thread_applies)
{
    link_t link = used_link(TCP);
    thread_join(thread_start(set_short_timeout, link.in));
    expect_read_to_time_out(link.in);
}

SCENARIO(timeout_set_by_another_process_applies)
{
    link_t link = used_link(TCP);
    child_join(child_start(set_short_timeout, link.in));
    expect_read_to_time_out(link.in);
}

static void stay_idle(int ms)
{
    EXPECT_OK(usleep(ms * 1000));
}

SCENARIO_LOOP(timeout_can_be_removed_or_made_long, 2)
{
    link_t link = link_open(TCP);
    set_timeout(link.in, SO_RCVTIMEO, SHORT_MS);
    set_timeout(link.in, SO_SNDTIMEO, SHORT_MS);
    expect_read_to_time_out(link.in);
    set_timeout(link.in, SO_RCVTIMEO, variant ? LONG_MS : 0);
    cue(stay_idle, 2 * SHORT_MS);
    cue_write(link.out, "x");
    EXPECT_EQ(PARKS(read(link.in, &(char){0}, 1)), 1);
}

static link_t trickling;
static int trickle_ends;

static void trickle(int number)
{
    (void)number;
    while (!count_add(&trickle_ends, 0)) {
        send_text(trickling.out, "x");
        let_others_run();
    }
}

SCENARIO(arrivals_do_not_stretch_a_timeout)
{
    static char buffer[BIG];
    trickling = link_open(TCP);
    set_timeout(trickling.in, SO_RCVTIMEO, SHORT_MS);
    send_text(trickling.out, "x");
    actor_t sender = actor_start(trickle, 0);
    EXPECT_GE(PARKS_UNTIL_SOCKET_TIMEOUT(recv(trickling.in, buffer, BIG, MSG_WAITALL)), 1);
    count_add(&trickle_ends, 1);
    actor_join(sender);
}
