#include "test/hooks/waits.h"

#include "test/differential/support/file_locks.h"
#include "test/hooks/hooks.h"

#include <semaphore.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/sendfile.h>
#include <sys/wait.h>

static link_t ends, second;
static int subject;
static size_t filled;
static held_child_t child;
static sigset_t signals;
static sem_t sem;
static FILE *stream;

static int outcome(long result, long expected)
{
    if (result < 0)
        return errno;
    EXPECT_EQ(result, expected);
    return 0;
}

static int open_empty(int kind)
{
    ends = link_open(kind);
    return ends.in;
}

static int open_full(int kind)
{
    ends = link_open(kind);
    filled = fill(ends.out);
    return ends.out;
}

static int open_eventfd(int unused)
{
    (void)unused;
    return ends.in = ends.out = MUST(eventfd(0, 0));
}

static int open_for_splice(int kind)
{
    second = link_open(PIPE);
    return open_empty(kind);
}

static int open_for_sendfile(int kind)
{
    subject = temporary_file();
    send_text(subject, "8 bytes!");
    ends = link_open(kind);
    filled = fill_with_pages(ends.out);
    return ends.out;
}

static int open_stream(int kind)
{
    stream = fdopen(open_empty(kind), "r");
    EXPECT(stream);
    return ends.in;
}

static int open_epoll(int kind)
{
    subject = MUST(epoll_create1(0));
    struct epoll_event input = {.events = EPOLLIN};
    EXPECT_OK(epoll_ctl(subject, EPOLL_CTL_ADD, open_empty(kind), &input));
    return subject;
}

static int open_listener(int family)
{
    return subject = listening_socket(family, 1);
}

static int open_client(int family)
{
    subject = full_listener(family);
    return ends.out = MUST(socket(family, SOCK_STREAM, 0));
}

static int open_pipe_to_poll(int spelling)
{
    (void)spelling;
    return open_empty(PIPE);
}

static int open_locked_file(int spelling)
{
    subject = temporary_file();
    child = child_hold_lock(spelling, subject);
    return subject;
}

enum { WAITPID, WAITID, SIGWAIT, SEMAPHORE, OPEN_FIFO };

static int prepare_other(int what)
{
    if (what == SIGWAIT)
        signals = block_signal(SIGUSR2);
    else if (what == SEMAPHORE)
        EXPECT_OK(sem_init(&sem, 0, 0));
    else if (what == OPEN_FIFO)
        subject = temporary_fifo();
    else
        child = child_hold(NULL, 0);
    return -1;
}

static int call_other(int what)
{
    siginfo_t info;
    switch (what) {
    case WAITPID:
        return outcome(waitpid(child.pid, NULL, 0), child.pid);
    case WAITID:
        return outcome(waitid(P_ALL, 0, &info, WEXITED), 0);
    case SIGWAIT:
        return outcome(sigwaitinfo(&signals, &info), SIGUSR2);
    case SEMAPHORE:
        return outcome(sem_wait(&sem), 0);
    default:
        return reopen(subject, O_RDONLY) < 0 ? errno : 0;
    }
}

static void release_child(int unused)
{
    (void)unused;
    send_text(child.release, "x");
}

static void satisfy_other(int what)
{
    if (what == SIGWAIT)
        EXPECT_OK(kill(getpid(), SIGUSR2));
    else if (what == SEMAPHORE)
        EXPECT_OK(sem_post(&sem));
    else if (what == OPEN_FIFO)
        MUST(reopen(subject, O_RDWR));
    else
        release_child(0);
}

enum { READ, WRITE, SPLICE, SENDFILE, ACCEPT, CONNECT, FGETS, EPOLL };

static int call_on_descriptor(int how)
{
    char buffer[9] = "8 bytes!";
    switch (how) {
    case READ:
        return outcome(read(ends.in, buffer, 8), 8);
    case WRITE:
        return outcome(write(ends.out, buffer, 8), 8);
    case SPLICE:
        return outcome(splice(ends.in, NULL, second.out, NULL, 8, 0), 8);
    case SENDFILE:
        return outcome(sendfile(ends.out, subject, &(off_t){0}, 8), 8);
    case ACCEPT:
        return accept(subject, NULL, NULL) < 0 ? errno : 0;
    case CONNECT:
        return outcome(connect_to(ends.out, subject), 0);
    case FGETS:
        clearerr(stream);
        return fgets(buffer, sizeof buffer, stream) ? 0 : errno;
    default:
        return outcome(epoll_wait(subject, &(struct epoll_event){0}, 1, -1), 1);
    }
}

static void satisfy_descriptor(int how)
{
    if (how == WRITE || how == SENDFILE)
        receive_pattern(ends.in, filled);
    else if (how == ACCEPT)
        connected_socket(subject);
    else if (how == CONNECT)
        MUST(accept(subject, NULL, NULL));
    else
        send_text(ends.out, "8 bytes!");
}

static int call_poll(int spelling)
{
    return outcome(poll_as(spelling, ends.in, POLLIN, -1, NULL), 1);
}

static void satisfy_poll(int spelling)
{
    (void)spelling;
    satisfy_descriptor(READ);
}

static int call_lock(int spelling)
{
    return outcome(lock_file_as(spelling, subject), 0);
}

#define ON_DESCRIPTOR(how, prepare, kind)                                                          \
    {#how " " #kind, prepare, call_on_descriptor, satisfy_descriptor, kind, how}
#define POLLING(spelling) {#spelling, open_pipe_to_poll, call_poll, satisfy_poll, 0, spelling}
#define LOCKING(spelling)                                                                          \
    {#spelling, open_locked_file, call_lock, release_child, spelling, spelling}
#define OTHER(what) {#what, prepare_other, call_other, satisfy_other, what, what}

static const struct {
    const char *name;
    int (*prepare)(int kind);
    int (*call)(int how);
    void (*satisfy)(int how);
    int kind, how;
} waits[] = {
    ON_DESCRIPTOR(READ, open_empty, TCP),
    ON_DESCRIPTOR(READ, open_empty, UDP),
    ON_DESCRIPTOR(READ, open_empty, PIPE),
    ON_DESCRIPTOR(READ, open_empty, FIFO),
    ON_DESCRIPTOR(READ, open_empty, PTY_INPUT),
    ON_DESCRIPTOR(READ, open_eventfd, 0),
    ON_DESCRIPTOR(WRITE, open_full, UNIX_STREAM),
    ON_DESCRIPTOR(WRITE, open_full, PIPE),
    ON_DESCRIPTOR(WRITE, open_full, FIFO),
    ON_DESCRIPTOR(SPLICE, open_for_splice, TCP),
    ON_DESCRIPTOR(SENDFILE, open_for_sendfile, UNIX_STREAM),
    ON_DESCRIPTOR(ACCEPT, open_listener, AF_INET),
    ON_DESCRIPTOR(CONNECT, open_client, AF_UNIX),
    ON_DESCRIPTOR(FGETS, open_stream, TCP),
    ON_DESCRIPTOR(EPOLL, open_epoll, PIPE),
    POLLING(POLL),
    POLLING(PPOLL),
    POLLING(SELECT),
    LOCKING(BY_FLOCK),
    LOCKING(BY_OFD_SETLKW),
    LOCKING(BY_LOCKF),
    OTHER(WAITPID),
    OTHER(WAITID),
    OTHER(SIGWAIT),
    OTHER(SEMAPHORE),
    OTHER(OPEN_FIFO),
};
static_assert(COUNT(waits) == WAITS, "WAITS counts the table");

int wait_prepare(int wait)
{
    expect_case(waits[wait].name, "");
    return waits[wait].prepare(waits[wait].kind);
}

int wait_call(int wait)
{
    return waits[wait].call(waits[wait].how);
}

int wait_error_once_broken(int wait)
{
    int how = waits[wait].how;
    if (waits[wait].call != call_on_descriptor || waits[wait].kind >= STREAM_SOCKETS ||
        how == ACCEPT || how == CONNECT || waits[wait].prepare == open_eventfd)
        return 0;
    return how == WRITE || how == SENDFILE ? EPIPE : ECONNRESET;
}

void wait_satisfy(int wait)
{
    waits[wait].satisfy(waits[wait].how);
}
