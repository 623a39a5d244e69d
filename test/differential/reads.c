/* Reading, through every spelling and from every kind of link. */
#include "test/differential/scenario.h"

#include <sys/eventfd.h>
#include <sys/uio.h>

static link_t shared;

SCENARIO_LOOP(read_waits_for_data, READS)
{
    for (int kind = 0; kind < KINDS; kind++) {
        expect_case(read_names[variant], kind_names[kind]);
        link_t link = link_open(kind);
        char buffer[9] = "";
        if (variant < SOCKET_READS && !KIND_IS_SOCKET(kind)) {
            EXPECT_FAILS(read_as(variant, link.in, buffer, sizeof buffer, 0), ENOTSOCK);
            continue;
        }
        cue_write(link.out, "hello");
        EXPECT_EQ(PARKS(read_as(variant, link.in, buffer, sizeof buffer, 0)), 5);
        EXPECT_TEXT(buffer, "hello");
        EXPECT(!really_nonblocking(link.in));
        link_close(link);
    }
}

SCENARIO_LOOP(read_waits_for_end_of_file, ENDING_STREAMS)
{
    link_t link = link_open(variant);
    char byte;
    cue_close(link.out);
    EXPECT_EQ(PARKS(read(link.in, &byte, 1)), 0);
    EXPECT_EQ(read(link.in, &byte, 1), 0);
}

static void shut_both_ways(int fd)
{
    EXPECT_OK(shutdown(fd, SHUT_RDWR));
}

SCENARIO_LOOP(shutdown_ends_a_read_of_the_same_socket, STREAM_SOCKETS)
{
    link_t link = link_open(variant);
    cue(shut_both_ways, link.in);
    EXPECT_EQ(PARKS(read(link.in, &(char){0}, 1)), 0);
}

SCENARIO_LOOP(read_reports_a_reset_once, STREAM_SOCKETS)
{
    link_t link = link_open(variant);
    send_text(link.in, "never read");
    EXPECT_EQ(poll_as(POLL, link.out, POLLIN, -1, NULL), 1);
    cue_close(link.out);
    EXPECT_FAILS(PARKS(read(link.in, &(char){0}, 1)), ECONNRESET);
    EXPECT_EQ(read(link.in, &(char){0}, 1), 0);
}

SCENARIO(read_reports_a_refused_datagram)
{
    link_t link = link_open(UDP);
    /* The port stays ours, but no longer takes datagrams from `in`. */
    EXPECT_OK(connect_to(link.out, link.out));
    cue_write(link.in, "anyone?");
    EXPECT_FAILS(PARKS(read(link.in, &(char){0}, 1)), ECONNREFUSED);
}

SCENARIO(read_of_nothing_does_not_wait)
{
    for (int kind = 0; kind < KINDS; kind++) {
        expect_case("read", kind_names[kind]);
        link_t link = link_open(kind);
        char byte = 0;
        EXPECT_EQ(read(link.in, &byte, 0), 0);
        EXPECT_EQ(readv(link.in, &(struct iovec){&byte, 0}, 1), 0);
    }
}

SCENARIO(bad_descriptors_fail_at_once)
{
    link_t link = link_open(PIPE);
    char byte = 0;
    for (int spelling = 0; spelling < READS; spelling++) {
        EXPECT_FAILS(read_as(spelling, -1, &byte, 1, 0), EBADF);
        EXPECT_FAILS(read_as(spelling, 1 << 30, &byte, 1, 0), EBADF);
    }
    for (int spelling = 0; spelling < WRITES; spelling++)
        EXPECT_FAILS(write_as(spelling, 900, &byte, 1, 0), EBADF);
    EXPECT_FAILS(pread(link.in, &byte, 1, 0), ESPIPE);
    EXPECT_FAILS(read(listening_socket(AF_INET, 1), &byte, 1), ENOTCONN);
    EXPECT_FAILS(read(MUST(open("/", O_RDONLY)), &byte, 1), EISDIR);
    EXPECT_FAILS(close(900), EBADF);
}

SCENARIO(call_that_can_never_succeed_does_not_wait_for_readiness)
{
    /* Without preadv2, waiting for readiness is the only way to try a call. */
    skip_unless(!is_emulated(), "a real kernel");
    link_t link = link_open(PIPE);
    char buffer[4] = "";
    EXPECT_FAILS(read(link.out, buffer, 1), EBADF);
    EXPECT_FAILS(write(link.in, buffer, 1), EBADF);
    EXPECT_FAILS(read(MUST(eventfd(0, 0)), buffer, sizeof buffer), EINVAL);
}

static void clobber_errno(int value)
{
    errno = value;
}

SCENARIO(success_leaves_errno_alone)
{
    link_t link = link_open(TCP);
    cue(clobber_errno, ENOENT);
    cue_write(link.out, "x");
    EXPECT_EQ(PARKS((errno = EDOM, read(link.in, &(char){0}, 1))), 1);
    EXPECT_EQ(errno, EDOM);
}

static void send_and_close(int fd)
{
    send_text(fd, "last");
    EXPECT_OK(close(fd));
}

SCENARIO_LOOP(short_read_does_not_hide_end_of_file, ENDING_STREAMS)
{
    link_t link = link_open(variant);
    char buffer[64];
    cue(send_and_close, link.out);
    EXPECT_EQ(PARKS(read(link.in, buffer, sizeof buffer)), 4);
    EXPECT_EQ(read(link.in, buffer, sizeof buffer), 0);
}

static void send_three_datagrams(int fd)
{
    send_text(fd, "one");
    EXPECT_EQ(send(fd, "", 0, 0), 0);
    send_text(fd, "three");
}

SCENARIO_LOOP(short_read_does_not_hide_the_next_datagram, KINDS - STREAMS)
{
    link_t link = link_open(STREAMS + variant);
    char buffer[64];
    cue(send_three_datagrams, link.out);
    EXPECT_EQ(PARKS(read(link.in, buffer, sizeof buffer)), 3);
    EXPECT_EQ(read(link.in, buffer, sizeof buffer), 0);
    EXPECT_EQ(read(link.in, buffer, sizeof buffer), 5);
}

SCENARIO(short_read_does_not_hide_the_next_pipe_packet)
{
    int ends[2];
    char buffer[64];
    EXPECT_OK(pipe2(ends, O_DIRECT));
    cue_write(ends[1], "one");
    cue_write(ends[1], "three");
    EXPECT_EQ(PARKS(read(ends[0], buffer, sizeof buffer)), 3);
    EXPECT_EQ(read(ends[0], buffer, sizeof buffer), 5);
}

SCENARIO_LOOP(one_arrival_serves_many_small_reads, STREAMS)
{
    link_t link = link_open(variant);
    char byte;
    cue_write(link.out, "abcdef");
    EXPECT_EQ(PARKS(read(link.in, &byte, 1)), 1);
    receive_text(link.in, "bc");
    let_others_run();
    receive_text(link.in, "def");
}

SCENARIO_LOOP(nonblocking_read_sees_data_that_follows_a_short_read, STREAM_SOCKETS)
{
    link_t link = link_open(variant);
    char buffer[64];
    cue_write(link.out, "one");
    EXPECT_EQ(PARKS(read(link.in, buffer, sizeof buffer)), 3);
    send_text(link.out, "three");
    ssize_t got;
    while ((got = recv(link.in, buffer, sizeof buffer, MSG_DONTWAIT)) < 0)
        EXPECT_EQ(errno, EAGAIN);
    EXPECT_EQ(got, 5);
}

static int bytes_taken;

static void take_one_byte(int number)
{
    (void)number;
    char byte;
    EXPECT_EQ(read(shared.in, &byte, 1), 1);
    count_add(&bytes_taken, byte - '0');
}

SCENARIO_LOOP(several_readers_share_one_arrival, STREAMS)
{
    shared = link_open(variant);
    cue_write(shared.out, "124");
    cue_write(shared.out, "8");
    PARKS((actors_run(4, take_one_byte), 0));
    EXPECT_EQ(bytes_taken, 15);
}

static void ping_pong(int side)
{
    int fd = side ? shared.in : shared.out;
    for (int round = 0; round < 500; round++) {
        char buffer[64];
        if (side)
            send_text(fd, "ping");
        EXPECT_EQ(read(fd, buffer, sizeof buffer), 4);
        if (!side)
            send_text(fd, "pong");
    }
}

SCENARIO_LOOP(no_wake_up_is_lost_in_a_long_exchange, STREAM_SOCKETS)
{
    shared = link_open(variant);
    actors_run(2, ping_pong);
}

SCENARIO(fifo_that_never_had_a_writer_is_at_its_end)
{
    char byte;
    int fifo = temporary_fifo(), in = reopen(fifo, O_RDONLY | O_NONBLOCK);
    set_nonblocking(in, false);
    EXPECT_EQ(read(in, &byte, 1), 0);
    EXPECT_EQ(read(in, &byte, 1), 0);
    cue_close(reopen(fifo, O_WRONLY));
    EXPECT_EQ(PARKS(read(in, &byte, 1)), 0);
}
