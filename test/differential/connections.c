/* accept and connect. */
#include "test/differential/scenario.h"

#include <sys/syscall.h>

static const int families[] = {AF_INET, AF_UNIX};
static int listener;

static void connect_and_greet(int to)
{
    send_text(connected_socket(to), "hello");
}

static void accept_one(int from)
{
    MUST(accept(from, NULL, NULL));
}

static int new_socket(int family)
{
    return MUST(socket(family, SOCK_STREAM, 0));
}

SCENARIO_LOOP(accept_waits_for_a_client, COUNT(families))
{
    address_t peer = {.length = sizeof peer.storage};
    listener = listening_socket(families[variant], 1);
    cue(connect_and_greet, listener);
    int fd = MUST(PARKS(accept(listener, (struct sockaddr *)&peer.storage, &peer.length)));
    EXPECT_EQ(peer.storage.ss_family, families[variant]);
    EXPECT_LT(peer.length, sizeof peer.storage);
    EXPECT(!really_nonblocking(fd));
    EXPECT_EQ(fcntl(fd, F_GETFD), 0);
    EXPECT_EQ(fcntl(listener, F_GETFL) & O_NONBLOCK, 0);
    receive_text(fd, "hello");
}

SCENARIO(accept4_waits_and_applies_its_flags_to_the_new_socket)
{
    listener = listening_socket(AF_INET, 1);
    cue(connect_and_greet, listener);
    int fd = MUST(PARKS(accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC)));
    EXPECT_EQ(fcntl(fd, F_GETFD), FD_CLOEXEC);
    EXPECT_EQ(poll_as(POLL, fd, POLLIN, -1, NULL), 1);
    receive_text(fd, "hello");
    EXPECT_FAILS(read(fd, &(char){0}, 1), EAGAIN);
}

SCENARIO(accept_fails_at_once_where_the_kernel_does)
{
    int unlistening = bound_socket(AF_INET, SOCK_STREAM);
    EXPECT_FAILS(accept(unlistening, NULL, NULL), EINVAL);
    EXPECT(!really_nonblocking(unlistening));
    EXPECT_FAILS(accept(link_open(UDP).in, NULL, NULL), EOPNOTSUPP);
    EXPECT_FAILS(accept(link_open(PIPE).in, NULL, NULL), ENOTSOCK);
    EXPECT_FAILS(accept4(listening_socket(AF_INET, 1), NULL, NULL, 1), EINVAL);
}

SCENARIO(listener_follows_the_flag_that_the_program_sets)
{
    listener = listening_socket(AF_INET, 1);
    for (int round = 0; round < 2; round++) {
        cue(connect_and_greet, listener);
        MUST(PARKS(accept(listener, NULL, NULL)));
        set_nonblocking(listener, 1);
        EXPECT_EQ(fcntl(listener, F_GETFL) & O_NONBLOCK, O_NONBLOCK);
        EXPECT_FAILS(accept(listener, NULL, NULL), EAGAIN);
        set_nonblocking(listener, 0);
    }
}

SCENARIO(copy_of_a_used_listener_still_blocks)
{
    listener = listening_socket(AF_INET, 1);
    cue(connect_and_greet, listener);
    MUST(PARKS(accept(listener, NULL, NULL)));
    int copy = MUST(dup(listener));
    EXPECT_OK(close(listener));
    EXPECT_EQ(fcntl(copy, F_GETFL) & O_NONBLOCK, 0);
    cue(connect_and_greet, copy);
    MUST(PARKS(accept(copy, NULL, NULL)));
}

SCENARIO(copy_made_before_the_first_accept_still_blocks)
{
    listener = listening_socket(AF_INET, 1);
    int copy = MUST(dup(listener));
    cue(connect_and_greet, listener);
    MUST(PARKS(accept(listener, NULL, NULL)));
    EXPECT_EQ(fcntl(copy, F_GETFL) & O_NONBLOCK, 0);
    cue(connect_and_greet, copy);
    MUST(PARKS(accept(copy, NULL, NULL)));
}

SCENARIO_LOOP(shared_listener_stays_blocking_for_other_programs, COUNT(families))
{
    address_t peer = {.length = sizeof peer.storage};
    listener = MUST(dup(listening_socket(families[variant], 1)));
    int flags = MUST(unseen_syscall(SYS_fcntl, listener, F_GETFL));
    cue(connect_and_greet, listener);
    int fd = MUST(
        PARKS(accept4(listener, (struct sockaddr *)&peer.storage, &peer.length, SOCK_CLOEXEC)));
    EXPECT_EQ(unseen_syscall(SYS_fcntl, listener, F_GETFL), flags);
    EXPECT_EQ(peer.storage.ss_family, families[variant]);
    EXPECT_LT(peer.length, sizeof peer.storage);
    EXPECT_EQ(fcntl(fd, F_GETFD), FD_CLOEXEC);
    EXPECT(!really_nonblocking(fd));
    receive_text(fd, "hello");
}

static void stop_listening(int fd)
{
    EXPECT_OK(shutdown(fd, SHUT_RDWR));
}

SCENARIO_LOOP(shutdown_ends_an_accept, COUNT(families))
{
    listener = listening_socket(families[variant], 1);
    cue(stop_listening, listener);
    EXPECT_FAILS(PARKS(accept(listener, NULL, NULL)), EINVAL);
}

enum { CROWD = 20 };

static void accept_or_connect(int number)
{
    if (number < CROWD)
        receive_text(MUST(accept(listener, NULL, NULL)), "hello");
    else
        connect_and_greet(listener);
}

SCENARIO_LOOP(several_acceptors_share_a_listener, COUNT(families))
{
    listener = listening_socket(families[variant], CROWD);
    actors_run(2 * CROWD, accept_or_connect);
}

SCENARIO_LOOP(refused_connect_fails_and_can_be_tried_again, COUNT(families))
{
    listener = bound_socket(families[variant], SOCK_STREAM);
    int fd = new_socket(families[variant]);
    EXPECT_FAILS(connect_to(fd, listener), ECONNREFUSED);
    EXPECT(!really_nonblocking(fd));
    EXPECT_OK(listen(listener, 1));
    EXPECT_OK(connect_to(fd, listener));
    EXPECT_FAILS(connect_to(fd, listener), EISCONN);
    cue_write(MUST(accept(listener, NULL, NULL)), "x");
    EXPECT_EQ(PARKS(read(fd, &(char){0}, 1)), 1);
}

SCENARIO(tcp_connect_times_out_and_stays_in_progress)
{
    listener = full_listener(AF_INET);
    int fd = new_socket(AF_INET);
    /* On a busy machine a short timeout can pass during the first try, before the call parks. */
    set_timeout(fd, SO_SNDTIMEO, 10 * SHORT_MS);
    EXPECT_FAILS(PARKS_UNTIL_SOCKET_TIMEOUT(connect_to(fd, listener)), EINPROGRESS);
    EXPECT_FAILS(PARKS_UNTIL_SOCKET_TIMEOUT(connect_to(fd, listener)), EALREADY);
    EXPECT(!really_nonblocking(fd));
}

SCENARIO(unix_connect_waits_for_room_in_the_backlog)
{
    listener = full_listener(AF_UNIX);
    int fd = new_socket(AF_UNIX);
    cue(accept_one, listener);
    EXPECT_OK(PARKS(connect_to(fd, listener)));
    send_text(fd, "hello");
    receive_text(MUST(accept(listener, NULL, NULL)), "hello");
}

SCENARIO(unix_connect_to_a_full_backlog_times_out_or_is_refused)
{
    listener = full_listener(AF_UNIX);
    int fd = new_socket(AF_UNIX);
    address_t address = address_of(listener);
    set_timeout(fd, SO_SNDTIMEO, SHORT_MS);
    EXPECT_FAILS(PARKS_UNTIL_SOCKET_TIMEOUT(connect_to(fd, listener)), EAGAIN);
    set_timeout(fd, SO_SNDTIMEO, 0);
    cue_close(listener);
    EXPECT_FAILS(PARKS(connect(fd, (struct sockaddr *)&address.storage, address.length)),
                 ECONNREFUSED);
}

SCENARIO(nonblocking_connect_leaves_its_error_for_the_program)
{
    int fd = MUST(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0)), error = 0;
    EXPECT_FAILS(connect_to(fd, bound_socket(AF_INET, SOCK_STREAM)), EINPROGRESS);
    EXPECT_EQ(poll_as(POLL, fd, POLLOUT, -1, NULL), 1);
    EXPECT_OK(getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error}));
    EXPECT_EQ(error, ECONNREFUSED);
    EXPECT(really_nonblocking(fd));
    fd = MUST(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0));
    EXPECT_FAILS(connect_to(fd, full_listener(AF_UNIX)), EAGAIN);
}

SCENARIO(lingering_close_waits_until_the_data_is_taken)
{
    link_t link = link_open(TCP);
    struct linger linger = {1, LONG_MS / 1000};
    EXPECT_OK(setsockopt(link.out, SOL_SOCKET, SO_LINGER, &linger, sizeof linger));
    /* The sender then holds more than the receiver can ever make room for by itself. */
    set_option(link.out, SO_SNDBUF, 200 * 1024);
    cue_receive_pattern(link.in, fill(link.out));
    EXPECT_OK(PARKS(close(link.out)));
    EXPECT_EQ(read(link.in, &(char){0}, 1), 0);
}
