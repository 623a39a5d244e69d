/* The flags and options that change when a receive returns. */
#include "test/differential/scenario.h"

#include <sys/ioctl.h>
#include <sys/uio.h>

SCENARIO_LOOP(waitall_gathers_pieces, SOCKET_READS)
{
    for (int kind = 0; kind < STREAM_SOCKETS; kind++) {
        expect_case(read_names[variant], kind_names[kind]);
        link_t link = link_open(kind);
        char buffer[9];
        send_text(link.out, "ab");
        cue_write(link.out, "cde");
        cue_write(link.out, "fghijk");
        EXPECT_EQ(PARKS(read_as(variant, link.in, buffer, sizeof buffer, MSG_WAITALL)), 9);
        EXPECT_TEXT(buffer, "abcdefghi");
        receive_text(link.in, "jk");
    }
}

SCENARIO_LOOP(waitall_takes_more_than_the_socket_holds, STREAM_SOCKETS)
{
    static char buffer[BIG];
    link_t link = link_open(variant);
    cue_send_pattern(link.out, BIG);
    EXPECT_EQ(PARKS(recv(link.in, buffer, BIG, MSG_WAITALL)), BIG);
    EXPECT(memcmp(buffer, pattern(), BIG) == 0);
}

SCENARIO_LOOP(waitall_stops_at_end_of_file, STREAM_SOCKETS)
{
    link_t link = link_open(variant);
    cue_write(link.out, "abc");
    cue_close(link.out);
    EXPECT_EQ(PARKS(recv(link.in, (char[9]){0}, 9, MSG_WAITALL)), 3);
}

SCENARIO(waitall_leaves_a_reset_for_the_next_call)
{
    link_t link = link_open(TCP);
    char buffer[9];
    struct linger reset = {1, 0};
    EXPECT_OK(setsockopt(link.out, SOL_SOCKET, SO_LINGER, &reset, sizeof reset));
    cue_write(link.out, "abc");
    cue_close(link.out);
    EXPECT_EQ(PARKS(recv(link.in, buffer, sizeof buffer, MSG_WAITALL)), 3);
    EXPECT_FAILS(recv(link.in, buffer, sizeof buffer, 0), ECONNRESET);
}

SCENARIO_LOOP(waitall_takes_one_datagram, KINDS - STREAMS)
{
    link_t link = link_open(STREAMS + variant);
    cue_write(link.out, "abc");
    cue_write(link.out, "defg");
    EXPECT_EQ(PARKS(recv(link.in, (char[9]){0}, 9, MSG_WAITALL)), 3);
    receive_text(link.in, "defg");
}

SCENARIO_LOOP(peek_waits_and_leaves_the_data, KINDS)
{
    if (!KIND_IS_SOCKET(variant))
        return;
    link_t link = link_open(variant);
    char buffer[9];
    cue_write(link.out, "abc");
    EXPECT_EQ(PARKS(recv(link.in, buffer, sizeof buffer, MSG_PEEK)), 3);
    EXPECT_EQ(recv(link.in, buffer, sizeof buffer, MSG_PEEK), 3);
    receive_text(link.in, "abc");
}

SCENARIO(tcp_peek_with_waitall_waits_for_everything)
{
    link_t link = link_open(TCP);
    char buffer[6];
    cue_write(link.out, "abc");
    cue_write(link.out, "def");
    EXPECT_EQ(PARKS(recv(link.in, buffer, sizeof buffer, MSG_PEEK | MSG_WAITALL)), 6);
    EXPECT_TEXT(buffer, "abcdef");
    cue_close(link.out);
    EXPECT_EQ(PARKS(recv(link.in, (char[9]){0}, 9, MSG_PEEK | MSG_WAITALL)), 6);
    receive_text(link.in, "abcdef");
}

SCENARIO(unix_peek_with_waitall_gives_what_there_is)
{
    link_t link = link_open(UNIX_STREAM);
    cue_write(link.out, "abc");
    EXPECT_EQ(PARKS(recv(link.in, (char[9]){0}, 9, MSG_PEEK | MSG_WAITALL)), 3);
}

SCENARIO_LOOP(dontwait_never_waits, STREAM_SOCKETS)
{
    link_t link = link_open(variant);
    char buffer[9];
    for (int spelling = 0; spelling < SOCKET_READS; spelling++)
        EXPECT_FAILS(read_as(spelling, link.in, buffer, sizeof buffer, MSG_DONTWAIT), EAGAIN);
    cue_write(link.out, "abc");
    EXPECT_EQ(PARKS(poll_as(POLL, link.in, POLLIN, -1, NULL)), 1);
    EXPECT_EQ(recv(link.in, buffer, sizeof buffer, MSG_DONTWAIT | MSG_WAITALL), 3);
    for (int spelling = 0; spelling < SOCKET_WRITES; spelling++) {
        ssize_t sent = write_as(spelling, link.out, pattern(), BIG, MSG_DONTWAIT);
        EXPECT(sent < 0 ? spelling > 0 && errno == EAGAIN : sent < BIG);
    }
}

SCENARIO(the_error_queue_never_waits)
{
    EXPECT_FAILS(recv(link_open(UDP).in, &(char){0}, 1, MSG_ERRQUEUE), EAGAIN);
    EXPECT_FAILS(recv(link_open(TCP).in, &(char){0}, 1, MSG_ERRQUEUE), EAGAIN);
}

SCENARIO_LOOP(trunc_gives_the_whole_length, KINDS - STREAMS)
{
    link_t link = link_open(STREAMS + variant);
    cue_write(link.out, "a long datagram");
    EXPECT_EQ(PARKS(recv(link.in, (char[4]){0}, 4, MSG_TRUNC)), 15);
}

static void send_urgent(int fd)
{
    EXPECT_EQ(send(fd, "ab!", 3, MSG_OOB), 3);
    send_text(fd, "cd");
}

SCENARIO(urgent_data_wakes_poll_and_never_waits)
{
    link_t link = link_open(TCP);
    struct pollfd urgent = {link.in, POLLPRI, 0};
    char byte;
    EXPECT_FAILS(recv(link.in, &byte, 1, MSG_OOB), EINVAL);
    cue(send_urgent, link.out);
    EXPECT_EQ(PARKS(poll(&urgent, 1, -1)), 1);
    EXPECT_EQ(urgent.revents, POLLPRI);
    EXPECT_EQ(recv(link.in, &byte, 1, MSG_OOB), 1);
    EXPECT_EQ(byte, '!');
}

SCENARIO_LOOP(short_read_at_the_urgent_mark_does_not_hide_the_rest, 2)
{
    link_t link = link_open(TCP);
    char buffer[64];
    cue(send_urgent, link.out);
    EXPECT_EQ(PARKS(recv(link.in, buffer, sizeof buffer, variant ? MSG_WAITALL : 0)), 2);
    EXPECT_EQ(sockatmark(link.in), 1);
    EXPECT_EQ(read(link.in, buffer, sizeof buffer), 2);
    EXPECT_TEXT(buffer, "cd");
}

SCENARIO_LOOP(low_water_mark_holds_a_read_back, READS)
{
    link_t link = link_open(variant % STREAM_SOCKETS);
    expect_case(read_names[variant], "");
    char buffer[64];
    set_option(link.in, SO_RCVLOWAT, 4);
    send_text(link.out, "ab");
    cue_write(link.out, "cdef");
    EXPECT_EQ(PARKS(read_as(variant, link.in, buffer, sizeof buffer, 0)), 6);
    EXPECT_TEXT(buffer, "abcdef");
    cue_write(link.out, "g");
    cue_close(link.out);
    EXPECT_EQ(PARKS(read(link.in, buffer, sizeof buffer)), 1);
}

SCENARIO_LOOP(low_water_mark_is_capped_by_the_request, STREAM_SOCKETS)
{
    link_t link = link_open(variant);
    set_option(link.in, SO_RCVLOWAT, 100);
    send_text(link.out, "abc");
    for (int queued = 0; queued < 3;)
        EXPECT_OK(ioctl(link.in, FIONREAD, &queued));
    receive_text(link.in, "ab");
    EXPECT_EQ(recv(link.in, (char[9]){0}, 9, MSG_DONTWAIT), 1);
}

SCENARIO(low_water_mark_does_not_cut_a_vector_short)
{
    link_t link = link_open(UNIX_STREAM);
    char buffer[12];
    struct iovec parts[] = {{buffer, 6}, {buffer + 6, 6}};
    set_option(link.in, SO_RCVLOWAT, 4);
    send_text(link.out, "ab");
    cue_write(link.out, "cdefghij");
    EXPECT_EQ(PARKS(readv(link.in, parts, COUNT(parts))), 10);
    EXPECT_TEXT(buffer, "abcdefghij");
}

SCENARIO(tcp_peek_below_the_low_water_mark_stops_at_end_of_file)
{
    link_t link = link_open(TCP);
    set_option(link.in, SO_RCVLOWAT, 4);
    send_text(link.out, "ab");
    cue_close(link.out);
    EXPECT_EQ(PARKS(recv(link.in, (char[9]){0}, 9, MSG_PEEK)), 2);
}

SCENARIO(low_water_mark_holds_tcp_poll_back)
{
    link_t link = link_open(TCP);
    set_option(link.in, SO_RCVLOWAT, 4);
    cue_write(link.out, "ab");
    EXPECT_EQ(PARKS_FOR(SHORT_MS, poll_as(POLL, link.in, POLLIN, SHORT_MS, NULL)), 0);
    cue_write(link.out, "cd");
    EXPECT_EQ(PARKS(poll_as(POLL, link.in, POLLIN, -1, NULL)), 1);
}
