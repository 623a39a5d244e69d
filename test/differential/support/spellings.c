#include "test/differential/support/spellings.h"

#include "test/differential/support/clocks.h"
#include "test/differential/support/expect.h"
#include "test/differential/support/processes.h"

#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <threads.h>
#include <unistd.h>

/* What _FORTIFY_SOURCE turns calls into. */
ssize_t __read_chk(int, void *, size_t, size_t);
ssize_t __recv_chk(int, void *, size_t, size_t, int);
ssize_t __recvfrom_chk(int, void *, size_t, size_t, int, __SOCKADDR_ARG, socklen_t *);
int __poll_chk(struct pollfd *, nfds_t, int, size_t);
int __ppoll_chk(struct pollfd *, nfds_t, const struct timespec *, const sigset_t *, size_t);

/* glibc 2.35 and Linux 5.11 added this. */
__attribute__((weak)) int epoll_pwait2(int, struct epoll_event *, int, const struct timespec *,
                                       const sigset_t *);

/* A buffer in three parts, the middle one empty. */
#define PARTS(buffer, size)                                                                        \
    {{(char *)(buffer), (size) / 3},                                                               \
     {NULL, 0},                                                                                    \
     {(char *)(buffer) + (size) / 3, (size) - (size) / 3}}

const char *const read_names[READS] = {
    "recv", "recvfrom",   "recvmsg", "recvmmsg", "__recv_chk", "__recvfrom_chk",
    "read", "__read_chk", "readv",   "preadv2",  "preadv64v2",
};

ssize_t read_as(int spelling, int fd, void *buffer, size_t size, int flags)
{
    struct iovec parts[] = PARTS(buffer, size);
    struct mmsghdr message = {.msg_hdr = {.msg_iov = parts, .msg_iovlen = COUNT(parts)}};
    struct sockaddr_storage from;
    socklen_t length = sizeof from;
    switch (spelling) {
    case 0:
        return recv(fd, buffer, size, flags);
    case 1:
        return recvfrom(fd, buffer, size, flags, (struct sockaddr *)&from, &length);
    case 2:
        return recvmsg(fd, &message.msg_hdr, flags);
    case 3:
        return recvmmsg(fd, &message, 1, flags, NULL) == 1 ? (ssize_t)message.msg_len : -1;
    case 4:
        return __recv_chk(fd, buffer, size, size, flags);
    case 5:
        return __recvfrom_chk(fd, buffer, size, size, flags, (struct sockaddr *)&from, &length);
    case 6:
        return read(fd, buffer, size);
    case 7:
        return __read_chk(fd, buffer, size, size);
    case 8:
        return readv(fd, parts, COUNT(parts));
    case 9:
        return preadv2(fd, parts, COUNT(parts), -1, 0);
    default:
        return preadv64v2(fd, parts, COUNT(parts), -1, 0);
    }
}

const char *const write_names[WRITES] = {
    "send", "sendto", "sendmsg", "sendmmsg", "write", "writev", "pwritev2", "pwritev64v2",
};

ssize_t write_as(int spelling, int fd, const void *buffer, size_t size, int flags)
{
    struct iovec parts[] = PARTS(buffer, size);
    struct mmsghdr message = {.msg_hdr = {.msg_iov = parts, .msg_iovlen = COUNT(parts)}};
    switch (spelling) {
    case 0:
        return send(fd, buffer, size, flags);
    case 1:
        return sendto(fd, buffer, size, flags, NULL, 0);
    case 2:
        return sendmsg(fd, &message.msg_hdr, flags);
    case 3:
        return sendmmsg(fd, &message, 1, flags) == 1 ? (ssize_t)message.msg_len : -1;
    case 4:
        return write(fd, buffer, size);
    case 5:
        return writev(fd, parts, COUNT(parts));
    case 6:
        return pwritev2(fd, parts, COUNT(parts), -1, 0);
    default:
        return pwritev64v2(fd, parts, COUNT(parts), -1, 0);
    }
}

const char *const poll_names[POLLS] = {
    "ppoll", "__ppoll_chk", "pselect", "epoll_pwait", "epoll_pwait2",
    "poll",  "__poll_chk",  "select",  "epoll_wait",
};

static int by_poll(int spelling, struct pollfd one, int ms, const sigset_t *mask)
{
    struct timespec span = span_ms(ms), *timeout = ms < 0 ? NULL : &span;
    int count = spelling == POLL       ? poll(&one, 1, ms)
                : spelling == POLL_CHK ? __poll_chk(&one, 1, ms, sizeof one)
                : spelling == PPOLL    ? ppoll(&one, 1, timeout, mask)
                                       : __ppoll_chk(&one, 1, timeout, mask, sizeof one);
    if (count >= 0)
        EXPECT_EQ(one.revents & one.events, count ? one.events : 0);
    return count;
}

static int by_select(int spelling, struct pollfd one, int ms, const sigset_t *mask)
{
    struct timespec span = span_ms(ms);
    struct timeval coarse = {span.tv_sec, span.tv_nsec / 1000};
    fd_set set, *in = one.events == POLLIN ? &set : NULL, *out = in ? NULL : &set;
    FD_ZERO(&set);
    FD_SET(one.fd, &set);
    int count = spelling == SELECT
                    ? select(one.fd + 1, in, out, NULL, ms < 0 ? NULL : &coarse)
                    : pselect(one.fd + 1, in, out, NULL, ms < 0 ? NULL : &span, mask);
    if (count >= 0)
        EXPECT_EQ(FD_ISSET(one.fd, &set), count);
    return count;
}

static int by_epoll(int spelling, struct pollfd one, int ms, const sigset_t *mask)
{
    struct timespec span = span_ms(ms);
    struct epoll_event wanted = {one.events, {.u64 = 77}}, got = {0};
    int epoll = MUST(epoll_create1(0));
    EXPECT_OK(epoll_ctl(epoll, EPOLL_CTL_ADD, one.fd, &wanted));
    int count = spelling == EPOLL_WAIT ? epoll_wait(epoll, &got, 1, ms)
                : spelling == EPOLL_PWAIT
                    ? epoll_pwait(epoll, &got, 1, ms, mask)
                    : epoll_pwait2(epoll, &got, 1, ms < 0 ? NULL : &span, mask);
    if (count > 0)
        EXPECT(got.data.u64 == 77 && (got.events & one.events));
    EXPECT_OK(close(epoll));
    return count;
}

static bool has_epoll_pwait2(void)
{
    int saved_errno = errno;
    struct epoll_event event;
    bool has = epoll_pwait2 && !is_emulated() &&
               !(epoll_pwait2(-1, &event, 1, &(struct timespec){0}, NULL) < 0 && errno == ENOSYS);
    errno = saved_errno;
    return has;
}

int poll_as(int spelling, int fd, short event, int timeout_ms, const sigset_t *mask)
{
    struct pollfd one = {fd, event, -1};
    if (spelling == EPOLL_PWAIT2 && !has_epoll_pwait2())
        spelling = EPOLL_PWAIT;
    if (spelling == SELECT || spelling == PSELECT)
        return by_select(spelling, one, timeout_ms, mask);
    if (spelling == EPOLL_WAIT || spelling == EPOLL_PWAIT || spelling == EPOLL_PWAIT2)
        return by_epoll(spelling, one, timeout_ms, mask);
    return by_poll(spelling, one, timeout_ms, mask);
}

const char *const sleep_names[SLEEPS] = {
    "usleep",
    "nanosleep",
    "clock_nanosleep for a monotonic span",
    "clock_nanosleep for a wall-clock span",
    "clock_nanosleep until a monotonic time",
    "clock_nanosleep until a wall-clock time",
    "clock_nanosleep until a boot time",
    "poll of nothing",
    "select of nothing",
    "thrd_sleep",
};

static int sleep_until(clockid_t clock, int ms)
{
    return clock_nanosleep(clock, TIMER_ABSTIME, in_ms(clock, ms), NULL);
}

int sleep_as(int spelling, int ms)
{
    struct timespec span = span_ms(ms);
    struct timeval coarse = {span.tv_sec, span.tv_nsec / 1000};
    switch (spelling) {
    case 0:
        return usleep(ms * 1000U) ? errno : 0;
    case 1:
        return nanosleep(&span, &span) ? errno : 0;
    case 2:
        return clock_nanosleep(CLOCK_MONOTONIC, 0, &span, NULL);
    case 3:
        return clock_nanosleep(CLOCK_REALTIME, 0, &span, NULL);
    case 4:
        return sleep_until(CLOCK_MONOTONIC, ms);
    case 5:
        return sleep_until(CLOCK_REALTIME, ms);
    case 6:
        return sleep_until(CLOCK_BOOTTIME, ms);
    case 7:
        return poll(NULL, 0, ms) ? errno : 0;
    case 8:
        return select(0, NULL, NULL, NULL, &coarse) ? errno : 0;
    default:
        return thrd_sleep(&span, NULL);
    }
}
