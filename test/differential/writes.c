/* Writing, through every spelling and to every kind of link. */
#include "test/differential/scenario.h"

#include <limits.h>
#include <sys/uio.h>
#include <termios.h>

static link_t shared;

SCENARIO_LOOP(write_waits_until_all_is_written, WRITES)
{
    for (int kind = 0; kind < (variant < SOCKET_WRITES ? STREAM_SOCKETS : STREAMS); kind++) {
        expect_case(write_names[variant], kind_names[kind]);
        link_t link = link_open(kind);
        size_t size = KIND_IS_SOCKET(kind) ? BIG : BIG / 8;
        cue_receive_pattern(link.in, size);
        EXPECT_EQ(PARKS(write_as(variant, link.out, pattern(), size, 0)), size);
        EXPECT(!really_nonblocking(link.out));
        link_close(link);
    }
}

SCENARIO_LOOP(write_from_the_stack_survives_the_wait, STREAMS)
{
    link_t link = link_open(variant);
    char buffer[72 * 1024];
    if (KIND_IS_SOCKET(variant)) {
        size_t held = fill(link.out);
        memcpy(buffer, pattern() + held, sizeof buffer);
        cue_receive_pattern(link.in, held + sizeof buffer);
    } else {
        memcpy(buffer, pattern(), sizeof buffer);
        cue_receive_pattern(link.in, sizeof buffer);
    }
    /* TCP may have found more room since it was filled. */
    witness_start();
    EXPECT_EQ(write(link.out, buffer, sizeof buffer), sizeof buffer);
    EXPECT(witness_finish() || variant == TCP);
}

SCENARIO_LOOP(writev_resumes_inside_the_longest_vector, ENDING_STREAMS)
{
    enum { PART = BIG / IOV_MAX - 3 };
    link_t link = link_open(variant);
    struct iovec parts[IOV_MAX + 1] = {0};
    for (int i = 0; i < IOV_MAX; i++)
        parts[i] = (struct iovec){(char *)pattern() + i * PART, PART};
    EXPECT_FAILS(writev(link.out, parts, IOV_MAX + 1), EINVAL);
    cue_receive_pattern(link.in, IOV_MAX * PART);
    EXPECT_EQ(PARKS(writev(link.out, parts, IOV_MAX)), IOV_MAX * PART);
    for (int i = 0; i < IOV_MAX; i++)
        EXPECT(parts[i].iov_base == pattern() + i * PART && parts[i].iov_len == PART);
}

SCENARIO_LOOP(datagram_waits_for_room, WRITES)
{
    for (int kind = UNIX_DGRAM; kind <= UNIX_PACKET; kind++) {
        expect_case(write_names[variant], kind_names[kind]);
        link_t link = link_open(kind);
        cue_receive_pattern(link.in, fill(link.out));
        EXPECT_EQ(PARKS(write_as(variant, link.out, "whole", 5, 0)), 5);
        EXPECT_EQ(read(link.in, (char[9]){0}, 9), 5);
    }
}

/* An unconnected sender polls as writable however full the receiver is. */
SCENARIO(sendto_waits_for_room_at_an_unconnected_receiver)
{
    int receiver = bound_socket(AF_UNIX, SOCK_DGRAM), sender = bound_socket(AF_UNIX, SOCK_DGRAM);
    address_t address = address_of(receiver);
    struct sockaddr *to = (struct sockaddr *)&address.storage;
    size_t held = 0;
    while (sendto(sender, pattern() + held, 1, MSG_DONTWAIT, to, address.length) == 1)
        held++;
    EXPECT_EQ(errno, EAGAIN);
    cue_receive_pattern(receiver, held);
    EXPECT_EQ(PARKS(sendto(sender, "last", 4, 0, to, address.length)), 4);
    receive_text(receiver, "last");
}

SCENARIO_LOOP(write_keeps_its_count_when_the_reader_leaves, ENDING_STREAMS)
{
    link_t link = link_open(variant);
    cue_receive_pattern(link.in, 1000);
    cue_close(link.in);
    ssize_t written = PARKS(write(link.out, pattern(), BIG));
    EXPECT_GE(written, 1000);
    EXPECT_LT(written, BIG);
    EXPECT_EQ(write(link.out, "x", 1), -1);
    EXPECT(errno == EPIPE || (variant == TCP && errno == ECONNRESET));
}

SCENARIO_LOOP(blocked_write_raises_sigpipe_when_the_reader_leaves, 2)
{
    link_t link = link_open(variant ? PIPE : FIFO);
    count_signal(SIGPIPE);
    fill(link.out);
    cue_close(link.in);
    EXPECT_FAILS(PARKS(write(link.out, "x", 1)), EPIPE);
    EXPECT_EQ(signals_handled, 1);
}

SCENARIO(send_that_moved_bytes_raises_no_sigpipe)
{
    link_t link = link_open(UNIX_STREAM);
    count_signal(SIGPIPE);
    cue_receive_pattern(link.in, 1000);
    cue_close(link.in);
    EXPECT_GE(PARKS(write(link.out, pattern(), BIG)), 1000);
    EXPECT_EQ(signals_handled, 0);
}

SCENARIO(only_msg_nosignal_holds_back_sigpipe)
{
    link_t link = link_open(UNIX_STREAM);
    count_signal(SIGPIPE);
    EXPECT_OK(close(link.in));
    for (int spelling = 0; spelling < SOCKET_WRITES; spelling++)
        EXPECT_FAILS(write_as(spelling, link.out, "x", 1, MSG_NOSIGNAL), EPIPE);
    EXPECT_EQ(signals_handled, 0);
    for (int spelling = 0; spelling < WRITES; spelling++)
        EXPECT_FAILS(write_as(spelling, link.out, "x", 1, 0), EPIPE);
    EXPECT_EQ(signals_handled, WRITES);
}

/* Several times, since the launcher takes another path once it has seen a call. */
SCENARIO_LOOP(nonblocking_socket_answers_at_once, READS)
{
    int ends[2];
    char byte;
    EXPECT_OK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends));
    for (int round = 0; round < 3; round++) {
        EXPECT_FAILS(read_as(variant, ends[round % 2], &byte, 1, 0), EAGAIN);
        EXPECT_EQ(write_as(variant % WRITES, ends[1 - round % 2], &"abc"[round], 1, 0), 1);
        EXPECT_EQ(read_as(variant, ends[round % 2], &byte, 1, 0), 1);
        EXPECT_EQ(byte, 'a' + round);
    }
    count_signal(SIGPIPE);
    EXPECT_OK(close(ends[0]));
    for (int round = 1; round <= 3; round++) {
        EXPECT_FAILS(write_as(variant % WRITES, ends[1], "x", 1, 0), EPIPE);
        EXPECT_EQ(signals_handled, round);
    }
}

SCENARIO(tcdrain_works_on_a_terminal_alone)
{
    link_t terminal = link_open(PTY_OUTPUT);
    send_text(terminal.out, "abc");
    EXPECT_OK(tcdrain(terminal.out));
    receive_text(terminal.in, "abc");
    EXPECT_FAILS(tcdrain(link_open(PIPE).out), ENOTTY);
}

/* poll calls a pipe full as soon as each of its pages is in use. */
SCENARIO_LOOP(small_writes_fill_a_pipe_to_the_last_byte, 2)
{
    link_t link = link_open(variant ? PIPE : FIFO);
    int capacity = MUST(fcntl(link.out, F_SETPIPE_SZ, 1));
    for (int written = 0; written < capacity; written += capacity / 16)
        EXPECT_EQ(write(link.out, pattern() + written, capacity / 16), capacity / 16);
    cue_receive_pattern(link.in, capacity);
    EXPECT_EQ(PARKS(write(link.out, "x", 1)), 1);
}

SCENARIO_LOOP(packets_keep_their_bounds_in_a_pipe, 2)
{
    link_t link = link_open(variant ? PIPE : FIFO);
    char buffer[9];
    EXPECT_OK(fcntl(link.out, F_SETFL, O_DIRECT));
    send_text(link.out, "one");
    send_text(link.out, "three");
    EXPECT_EQ(read(link.in, buffer, sizeof buffer), 3);
    EXPECT_EQ(read(link.in, buffer, sizeof buffer), 5);
}

enum { WRITERS = 3, RECORDS = 40, RECORD = PIPE_BUF - 1 };

static void exchange_records(int number)
{
    char record[RECORD];
    for (int i = 0; number < WRITERS && i < RECORDS; i++) {
        memset(record, 'a' + number, sizeof record);
        EXPECT_EQ(write(shared.out, record, sizeof record), sizeof record);
    }
    for (int i = 0; number == WRITERS && i < WRITERS * RECORDS; i++) {
        EXPECT_EQ(read(shared.in, record, sizeof record), sizeof record);
        EXPECT(memcmp(record, record + 1, sizeof record - 1) == 0);
    }
}

SCENARIO_LOOP(small_pipe_writes_stay_whole, 2)
{
    shared = link_open(variant ? PIPE : FIFO);
    actors_run(WRITERS + 1, exchange_records);
}

static void stream_both_ways(int number)
{
    int fd = number & 1 ? shared.in : shared.out;
    if (number & 2)
        receive_pattern(fd, BIG);
    else
        EXPECT_EQ(write(fd, pattern(), BIG), BIG);
}

SCENARIO_LOOP(a_reader_and_a_writer_share_one_socket, STREAM_SOCKETS)
{
    shared = link_open(variant);
    actors_run(4, stream_both_ways);
}
