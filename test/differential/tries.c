/* Where a try that cannot block would differ from the blocking call, or show to another thread. */
#include "test/differential/scenario.h"

#include <netinet/in.h>
#include <sys/eventfd.h>
#include <sys/sendfile.h>

static void shut_down(int fd)
{
    /* An unconnected socket is shut down too, though the call fails. */
    EXPECT(!shutdown(fd, SHUT_RD) || errno == ENOTCONN);
}

SCENARIO_LOOP(shutdown_releases_a_datagram_reader, 3)
{
    char buffer[9];
    for (int spelling = 0; spelling < READS; spelling++) {
        int fd = variant == 2 ? bound_socket(AF_INET, SOCK_DGRAM) : link_open(UDP + variant).in;
        cue(shut_down, fd);
        EXPECT_EQ(PARKS(read_as(spelling, fd, buffer, sizeof buffer, 0)), 0);
        EXPECT_EQ(read_as(spelling, fd, buffer, sizeof buffer, 0), 0);
        EXPECT_EQ(recv(fd, buffer, sizeof buffer, MSG_PEEK), 0);
        set_nonblocking(fd, 1);
        EXPECT_FAILS(read_as(spelling, fd, buffer, sizeof buffer, 0), EAGAIN);
    }
}

SCENARIO(shutdown_releases_accept_on_a_shared_unix_listener)
{
    int listener = listening_socket(AF_UNIX, 1);
    MUST(dup(listener));
    cue(shut_down, listener);
    EXPECT_FAILS(PARKS(accept(listener, NULL, NULL)), EINVAL);
}

SCENARIO_LOOP(read_waits_despite_a_flag_that_its_socket_ignores, 2)
{
    link_t link = link_open(variant ? UNIX_STREAM : UDP);
    cue_write(link.out, "x");
    EXPECT_EQ(PARKS(recv(link.in, &(char){0}, 1, variant ? MSG_ERRQUEUE : MSG_OOB)), 1);
}

SCENARIO(fast_open_send_waits_for_its_connection)
{
    int listener = listening_socket(AF_INET, 1), fd = MUST(socket(AF_INET, SOCK_STREAM, 0));
    address_t to = address_of(listener);
    ssize_t sent = sendto(fd, "hello", 5, MSG_FASTOPEN, (struct sockaddr *)&to.storage, to.length);
    skip_unless(sent >= 0 || errno != EOPNOTSUPP, "TCP Fast Open");
    EXPECT_EQ(sent, 5);
    receive_text(MUST(accept(listener, NULL, NULL)), "hello");
}

enum { BY_SENDFILE, BY_SPLICE_OUT, BY_SPLICE_IN, BY_EVENTFD, BY_CONNECT, FLAGLESS_CALLS };
enum { ROUNDS = 300, LOOKS = 3000 };
static int looks, finished;

static void expect_to_stay_blocking(int fd)
{
    for (; !count_add(&finished, 0); count_add(&looks, 1))
        EXPECT(!really_nonblocking(fd));
}

SCENARIO_LOOP(no_other_thread_sees_a_descriptor_turn_nonblocking, FLAGLESS_CALLS)
{
    link_t link = link_open(TCP), through = link_open(PIPE);
    int file = temporary_file(), listener = listening_socket(AF_INET, 1);
    int fd = variant == BY_EVENTFD   ? MUST(eventfd(0, 0))
             : variant == BY_CONNECT ? MUST(socket(AF_INET, SOCK_STREAM, 0))
                                     : link.out;
    send_text(file, "x");
    pthread_t observer = thread_start(expect_to_stay_blocking, fd);
    await_count(&looks, 1);
    for (int i = 0; i < ROUNDS || count_add(&looks, 0) < LOOKS; i++) {
        if (variant == BY_EVENTFD) {
            EXPECT_OK(eventfd_write(fd, 2));
        } else if (variant == BY_CONNECT) {
            EXPECT_OK(connect_to(fd, listener));
            close_now(MUST(accept(listener, NULL, NULL)));
            EXPECT_OK(connect(fd, &(struct sockaddr){AF_UNSPEC, {0}}, sizeof(struct sockaddr)));
        } else if (variant == BY_SENDFILE) {
            EXPECT_EQ(sendfile(fd, file, &(off_t){0}, 1), 1);
            receive_text(link.in, "x");
        } else {
            bool out = variant == BY_SPLICE_OUT;
            send_text(out ? through.out : link.in, "x");
            EXPECT_EQ(splice(out ? through.in : fd, NULL, out ? fd : through.out, NULL, 1, 0), 1);
            receive_text(out ? link.in : through.in, "x");
        }
    }
    count_add(&finished, 1);
    thread_join(observer);
}
