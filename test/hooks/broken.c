/* A cancel or a deadline that cuts a hooked wait short breaks the connection, and nothing else. */
#include "test/hooks/hooks.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>

static void expire(void)
{
    EXPECT_OK(co_set_deadline(co_now() + CO_MSEC(1), NULL));
}

static void lift_deadline(void)
{
    EXPECT_OK(co_set_deadline(CO_FOREVER, NULL));
}

static link_t broken_link(int kind)
{
    link_t link = link_open(kind);
    expire();
    EXPECT_FAILS(read(link.in, &(char){0}, 1), ETIMEDOUT);
    lift_deadline();
    return link;
}

static const int connections[] = {TCP, UNIX_STREAM, UNIX_PACKET};

/* SIGPIPE would end the test. */
SCENARIO_LOOP(no_call_takes_a_late_reply_or_sends_a_request, COUNT(connections))
{
    link_t link = broken_link(connections[variant]);
    char buffer[9];
    send_text(link.out, "late");
    for (int spelling = 0; spelling < READS; spelling++)
        EXPECT_FAILS(read_as(spelling, link.in, buffer, sizeof buffer, 0), ECONNRESET);
    for (int spelling = 0; spelling < WRITES; spelling++)
        EXPECT_FAILS(write_as(spelling, link.in, "next", 4, 0), EPIPE);
    EXPECT_FAILS(splice(link.in, NULL, link_open(PIPE).out, NULL, 1, 0), ECONNRESET);
    set_nonblocking(link.in, 1);
    EXPECT_FAILS(read(link.in, buffer, sizeof buffer), ECONNRESET);
    EXPECT_FAILS(recv(link.out, buffer, sizeof buffer, MSG_DONTWAIT), EAGAIN);
}

SCENARIO(shielded_goodbye_goes_out_but_no_reply_comes_in)
{
    link_t link = broken_link(TCP);
    send_text(link.out, "late");
    co_shield(true);
    struct pollfd room = {link.in, POLLOUT, 0};
    EXPECT(poll(&room, 1, -1) == 1 && room.revents == POLLOUT);
    cue_receive_pattern(link.out, BIG);
    EXPECT_EQ(PARKS(write(link.in, pattern(), BIG)), BIG);
    EXPECT_FAILS(read(link.in, &(char){0}, 1), ECONNRESET);
}

static const int polls[] = {POLL, PPOLL, SELECT};

SCENARIO_LOOP(cut_poll_reports_the_connection_as_reset, COUNT(polls))
{
    link_t link = link_open(TCP);
    expire();
    EXPECT_EQ(poll_as(polls[variant], link.in, POLLIN, -1, NULL), 1);
    lift_deadline();
    EXPECT_EQ(poll_as(polls[variant], link.in, POLLIN, -1, NULL), 1);
    EXPECT_FAILS(read(link.in, &(char){0}, 1), ECONNRESET);
}

SCENARIO(cut_poll_breaks_only_connections)
{
    link_t connection = link_open(TCP), spared[] = {link_open(PIPE), link_open(UDP), {0}, {0}};
    int pair[2], listener = listening_socket(AF_INET, 1);
    EXPECT_OK(socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
    spared[2] = (link_t){pair[0], pair[1]};
    spared[3].in = spared[3].out = MUST(eventfd(0, 0));
    struct pollfd fds[2 + COUNT(spared)] = {{connection.in, POLLIN, 0}, {listener, POLLIN, 0}};
    for (int i = 0; i < COUNT(spared); i++)
        fds[2 + i] = (struct pollfd){spared[i].in, POLLIN, 0};
    expire();
    EXPECT_FAILS(poll(fds + 1, COUNT(fds) - 1, -1), ETIMEDOUT);
    EXPECT_EQ(poll(fds, COUNT(fds), -1), 1);
    EXPECT_EQ(fds[0].revents, POLLIN | POLLERR | POLLHUP);
    lift_deadline();
    for (int i = 0; i < COUNT(spared); i++) {
        char buffer[8];
        send_text(spared[i].out, "8 bytes!");
        EXPECT_EQ(read(spared[i].in, buffer, 8), 8);
    }
    connected_socket(listener);
    MUST(accept(listener, NULL, NULL));
}

/* libcurl polls so during a name lookup, and takes a poll that fails for a bad argument. */
SCENARIO(cut_poll_of_two_socketpairs_spares_the_last)
{
    int reply[2], wake[2];
    EXPECT_OK(socketpair(AF_UNIX, SOCK_STREAM, 0, reply));
    EXPECT_OK(socketpair(AF_UNIX, SOCK_STREAM, 0, wake));
    struct pollfd fds[] = {{reply[0], POLLIN, 0}, {wake[0], POLLIN, 0}};
    expire();
    EXPECT_EQ(poll(fds, COUNT(fds), -1), 1);
    EXPECT_EQ(fds[0].revents, POLLIN | POLLERR | POLLHUP);
    lift_deadline();
    send_text(wake[1], "x");
    receive_text(wake[0], "x");
}

SCENARIO(own_waits_and_timeouts_leave_a_connection_whole)
{
    link_t link = link_open(TCP);
    struct pollfd input = {link.in, POLLIN, 0};
    set_timeout(link.in, SO_RCVTIMEO, 1);
    EXPECT_FAILS(read(link.in, &(char){0}, 1), EAGAIN);
    EXPECT_EQ(poll(&input, 1, 1), 0);
    expire();
    EXPECT_FAILS(co_poll(co_get_epoll_ct(), &input, 1, -1), ETIMEDOUT);
    co_case_t readable = {.op = CO_READABLE, .fd = link.in};
    EXPECT_EQ(co_select(&readable, 1, CO_FOREVER, &(int){0}), ETIMEDOUT);
    lift_deadline();
    set_timeout(link.in, SO_RCVTIMEO, 0);
    send_text(link.out, "reply");
    receive_text(link.in, "reply");
}

SCENARIO_LOOP(no_new_connection_starts_after_the_deadline, 2)
{
    int listener = listening_socket(AF_INET, 1), fd = MUST(socket(AF_INET, SOCK_STREAM, 0));
    set_nonblocking(fd, variant);
    EXPECT_OK(co_set_deadline(co_now(), NULL));
    EXPECT_FAILS(connect_to(fd, listener), ETIMEDOUT);
    EXPECT_EQ(poll_as(POLL, listener, POLLIN, 0, NULL), 0);
    co_shield(true);
    EXPECT(!connect_to(fd, listener) || errno == EINPROGRESS);
}

static link_t inherited;
static int go_on[2];

static void wait_and_answer(int unused)
{
    (void)unused;
    receive_text(go_on[0], "x");
    receive_text(inherited.in, "ping");
    send_text(inherited.in, "pong");
}

SCENARIO(another_process_keeps_the_connection)
{
    inherited = link_open(TCP);
    EXPECT_OK(pipe(go_on));
    pid_t child = child_start(wait_and_answer, 0);
    expire();
    EXPECT_FAILS(read(inherited.in, &(char){0}, 1), ETIMEDOUT);
    lift_deadline();
    send_text(go_on[1], "x");
    send_text(inherited.out, "ping");
    receive_text(inherited.out, "pong");
    child_join(child);
}

SCENARIO_LOOP(next_user_of_the_number_starts_whole, 2)
{
    link_t fresh = link_open(TCP), link = broken_link(TCP);
    MUST(variant ? unseen_syscall(SYS_dup3, fresh.in, link.in, 0) : dup2(fresh.in, link.in));
    send_text(link.in, "hello");
    receive_text(fresh.out, "hello");
}
