/* The poll, select and epoll families. */
#include "test/differential/scenario.h"

#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/syscall.h>

static link_t shared;

SCENARIO_LOOP(poll_waits_for_input, POLLS)
{
    for (int kind = 0; kind < KINDS; kind++) {
        expect_case(poll_names[variant], kind_names[kind]);
        link_t link = link_open(kind);
        EXPECT_EQ(poll_as(variant, link.in, POLLIN, 0, NULL), 0);
        cue_write(link.out, "ab");
        EXPECT_EQ(PARKS(poll_as(variant, link.in, POLLIN, kind % 2 ? -1 : LONG_MS, NULL)), 1);
        EXPECT_EQ(poll_as(variant, link.in, POLLIN, -1, NULL), 1);
        receive_text(link.in, "ab");
        EXPECT_EQ(poll_as(variant, link.in, POLLIN, 0, NULL), 0);
    }
}

SCENARIO_LOOP(poll_waits_for_room, POLLS)
{
    for (int kind = UNIX_STREAM; kind < ENDING_STREAMS; kind++) {
        expect_case(poll_names[variant], kind_names[kind]);
        link_t link = link_open(kind);
        cue_receive_pattern(link.in, fill(link.out));
        EXPECT_EQ(PARKS(poll_as(variant, link.out, POLLOUT, -1, NULL)), 1);
    }
}

SCENARIO_LOOP(poll_times_out_despite_other_events, POLLS)
{
    link_t link = link_open(UNIX_STREAM);
    expect_case(poll_names[variant], "");
    cue_receive_pattern(link.in, fill(link.out));
    EXPECT_EQ(PARKS_FOR(SHORT_MS, poll_as(variant, link.out, POLLIN, SHORT_MS, NULL)), 0);
}

SCENARIO(poll_takes_repeated_and_negative_descriptors)
{
    link_t link = link_open(TCP), idle = link_open(PIPE);
    struct pollfd fds[] = {{link.in, POLLIN, -1},
                           {-1, POLLIN, -1},
                           {idle.in, POLLIN, -1},
                           {link.in, POLLPRI, -1},
                           {link.in, POLLRDNORM, -1}};
    cue_write(link.out, "x");
    EXPECT_EQ(PARKS(poll(fds, COUNT(fds), -1)), 2);
    EXPECT(fds[0].revents == POLLIN && fds[4].revents == POLLRDNORM);
    EXPECT(!fds[1].revents && !fds[2].revents && !fds[3].revents);
}

SCENARIO(bad_descriptors_and_files_end_a_poll_at_once)
{
    int idle = link_open(PIPE).in;
    struct pollfd fds[] = {{idle, POLLIN, 0}, {900, POLLIN, 0}, {temporary_file(), POLLIN, 0}};
    EXPECT_EQ(poll(fds, COUNT(fds), -1), 2);
    EXPECT(fds[0].revents == 0 && fds[1].revents == POLLNVAL && fds[2].revents == POLLIN);
    int closed = MUST(dup(idle));
    EXPECT_OK(close(closed));
    fd_set set;
    FD_ZERO(&set);
    FD_SET(closed, &set);
    EXPECT_FAILS(select(closed + 1, &set, NULL, NULL, NULL), EBADF);
}

SCENARIO(poll_waits_beside_a_file_that_epoll_would_refuse)
{
    link_t link = link_open(PIPE);
    struct pollfd fds[] = {{temporary_file(), POLLPRI, 0}, {link.in, POLLIN, 0}};
    cue_write(link.out, "x");
    EXPECT_EQ(PARKS(poll(fds, COUNT(fds), -1)), 1);
    EXPECT_EQ(fds[1].revents, POLLIN);
}

SCENARIO(bad_arguments_to_polls_fail_at_once)
{
    struct epoll_event event;
    EXPECT_FAILS(ppoll(NULL, 0, &(struct timespec){0, -1}, NULL), EINVAL);
    EXPECT_FAILS(select(-1, NULL, NULL, NULL, NULL), EINVAL);
    EXPECT_FAILS(select(0, NULL, NULL, NULL, &(struct timeval){-1, 0}), EINVAL);
    EXPECT_FAILS(pselect(0, NULL, NULL, NULL, &(struct timespec){0, 1000000000}, NULL), EINVAL);
    EXPECT_FAILS(epoll_wait(900, &event, 1, -1), EBADF);
    EXPECT_FAILS(epoll_wait(link_open(PIPE).in, &event, 1, -1), EINVAL);
}

static short awaited(int fd, short events)
{
    struct pollfd one = {fd, events, 0};
    EXPECT_EQ(PARKS(poll(&one, 1, -1)), 1);
    return one.revents;
}

SCENARIO(poll_reports_hang_ups_and_errors)
{
    link_t link = link_open(PIPE);
    cue_close(link.out);
    EXPECT_EQ(awaited(link.in, 0), POLLHUP);
    link = link_open(PIPE);
    cue_close(link.in);
    EXPECT_EQ(awaited(link.out, 0), POLLERR);
    link = link_open(TCP);
    cue_write(link.out, "not a hang-up");
    cue(shut_output, link.out);
    EXPECT_EQ(awaited(link.in, POLLRDHUP), POLLRDHUP);
}

/* An earlier wait has asked for more, which the later ones must not report. */
SCENARIO_LOOP(woken_poll_reports_just_what_was_asked, STREAM_SOCKETS)
{
    link_t link = link_open(variant);
    struct pollfd one = {link.in, POLLIN | POLLRDNORM | POLLRDHUP, 0};
    cue_write(link.out, "x");
    EXPECT_EQ(PARKS(poll(&one, 1, -1)), 1);
    EXPECT_EQ(one.revents, POLLIN | POLLRDNORM);
    receive_text(link.in, "x");
    one.events = POLLIN;
    cue(shut_output, link.out);
    EXPECT_EQ(PARKS(poll(&one, 1, -1)), 1);
    EXPECT_EQ(one.revents, POLLIN);
}

/* As login_tty replaces descriptor 0. */
SCENARIO(poll_ignores_the_file_that_its_number_once_meant)
{
    link_t old = link_open(PIPE), fresh = link_open(PIPE);
    struct pollfd one = {MUST(dup(old.in)), POLLIN, 0};
    EXPECT_EQ(poll(&one, 1, 1), 0);
    EXPECT_EQ(unseen_syscall(SYS_dup3, fresh.in, one.fd, 0), one.fd);
    cue_write(old.out, "x");
    EXPECT_EQ(PARKS(poll(&one, 1, 3 * SHORT_MS)), 0);
}

SCENARIO(poll_finds_one_among_hundreds)
{
    struct pollfd fds[300];
    for (int i = 0; i < COUNT(fds); i++) {
        shared = link_open(PIPE);
        fds[i] = (struct pollfd){shared.in, POLLIN, -1};
    }
    cue_write(shared.out, "x");
    EXPECT_EQ(PARKS(poll(fds, COUNT(fds), -1)), 1);
    for (int i = 0; i < COUNT(fds); i++)
        EXPECT_EQ(fds[i].revents, i == COUNT(fds) - 1 ? POLLIN : 0);
}

static void poll_shared(int spelling)
{
    EXPECT_EQ(poll_as(spelling, shared.in, POLLIN, -1, NULL), 1);
}

SCENARIO(one_arrival_wakes_every_poller)
{
    shared = link_open(TCP);
    cue_write(shared.out, "x");
    PARKS((actors_run(POLLS, poll_shared), 0));
}

static void send_urgent(int fd)
{
    EXPECT_EQ(send(fd, "!", 1, MSG_OOB), 1);
}

SCENARIO(select_keeps_only_what_is_ready_and_counts_its_time_down)
{
    link_t link = link_open(TCP), idle = link_open(PIPE);
    struct timeval left = {100, 0};
    fd_set in, urgent;
    FD_ZERO(&in);
    FD_SET(idle.in, &in);
    urgent = in;
    FD_SET(link.in, &urgent);
    cue(send_urgent, link.out);
    EXPECT_EQ(PARKS(select(FD_SETSIZE, &in, NULL, &urgent, &left)), 1);
    EXPECT(FD_ISSET(link.in, &urgent) && !FD_ISSET(idle.in, &urgent) && !FD_ISSET(idle.in, &in));
    EXPECT(left.tv_sec > 50 && left.tv_sec * 1000000 + left.tv_usec <= 100 * 1000000);
    left = (struct timeval){0, SHORT_US};
    FD_SET(idle.in, &in);
    EXPECT_EQ(PARKS_FOR(SHORT_MS, select(FD_SETSIZE, &in, NULL, NULL, &left)), 0);
    EXPECT(left.tv_sec == 0 && left.tv_usec == 0 && !FD_ISSET(idle.in, &in));
}

static int epoll_of(int fd, unsigned events)
{
    int epoll = MUST(epoll_create(1));
    EXPECT_OK(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){events, {.fd = fd}}));
    return epoll;
}

SCENARIO_LOOP(nested_epoll_can_be_polled, POLLS)
{
    link_t link = link_open(TCP);
    int inner = epoll_of(link.in, EPOLLIN);
    cue_write(link.out, "x");
    EXPECT_EQ(PARKS(poll_as(variant, inner, POLLIN, -1, NULL)), 1);
}

SCENARIO(edge_triggered_epoll_reports_each_arrival_once)
{
    link_t link = link_open(UNIX_STREAM);
    int epoll = epoll_of(link.in, EPOLLIN | EPOLLET);
    struct epoll_event event;
    for (int round = 0; round < 3; round++) {
        cue_write(link.out, "x");
        EXPECT_EQ(PARKS(epoll_wait(epoll, &event, 1, -1)), 1);
        EXPECT_EQ(epoll_wait(epoll, &event, 1, 0), 0);
    }
}

static void watch_for_room(int epoll)
{
    struct epoll_event room = {EPOLLOUT, {.fd = shared.out}};
    EXPECT_OK(epoll_ctl(epoll, EPOLL_CTL_ADD, shared.out, &room));
}

SCENARIO(epoll_wait_sees_a_descriptor_added_meanwhile)
{
    shared = link_open(PIPE);
    int epoll = epoll_of(shared.in, EPOLLIN);
    struct epoll_event event;
    cue(watch_for_room, epoll);
    EXPECT_EQ(PARKS(epoll_wait(epoll, &event, 1, -1)), 1);
    EXPECT_EQ(event.data.fd, shared.out);
}
