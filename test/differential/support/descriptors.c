#include "test/differential/support/descriptors.h"

#include "test/differential/support/expect.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <gnu/lib-names.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pty.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

const char *const kind_names[KINDS] = {
    "TCP", "Unix stream",   "pipe",        "FIFO", "terminal input", "terminal output",
    "UDP", "Unix datagram", "Unix packet",
};

long (*unseen_syscall)(long number, ...);

__attribute__((constructor)) static void find_unseen_syscall(void)
{
    void *libc = dlopen(LIBC_SO, RTLD_NOW | RTLD_NOLOAD);
    unseen_syscall = (long (*)(long, ...))dlsym(libc, "syscall");
}

void set_option(int fd, int name, int value)
{
    EXPECT_OK(setsockopt(fd, SOL_SOCKET, name, &value, sizeof value));
}

void set_timeout(int fd, int name, int ms)
{
    struct timeval timeout = {ms / 1000, ms % 1000 * 1000};
    EXPECT_OK(setsockopt(fd, SOL_SOCKET, name, &timeout, sizeof timeout));
}

void set_nonblocking(int fd, int on)
{
    int flags = MUST(fcntl(fd, F_GETFL));
    EXPECT_OK(fcntl(fd, F_SETFL, on ? flags | O_NONBLOCK : flags & ~O_NONBLOCK));
}

int really_nonblocking(int fd)
{
    return (MUST(unseen_syscall(SYS_fcntl, fd, F_GETFL)) & O_NONBLOCK) != 0;
}

/* Fixed buffers keep TCP from growing them past BIG, and no small write is held back. */
static int new_socket(int family, int type)
{
    int fd = MUST(socket(family, type, 0));
    if (family == AF_INET && type == SOCK_STREAM) {
        set_option(fd, SO_SNDBUF, 64 * 1024);
        set_option(fd, SO_RCVBUF, 128 * 1024);
        EXPECT_OK(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)));
    }
    return fd;
}

int bound_socket(int family, int type)
{
    int fd = new_socket(family, type);
    struct sockaddr_in any = {.sin_family = family, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t length = family == AF_UNIX ? sizeof(sa_family_t) : sizeof any;
    EXPECT_OK(bind(fd, (struct sockaddr *)&any, length));
    return fd;
}

int listening_socket(int family, int backlog)
{
    int fd = bound_socket(family, SOCK_STREAM);
    EXPECT_OK(listen(fd, backlog));
    return fd;
}

address_t address_of(int fd)
{
    address_t address = {.length = sizeof address.storage};
    EXPECT_OK(getsockname(fd, (struct sockaddr *)&address.storage, &address.length));
    return address;
}

int connect_to(int fd, int listener)
{
    address_t address = address_of(listener);
    return connect(fd, (struct sockaddr *)&address.storage, address.length);
}

int connected_socket(int listener)
{
    int fd = new_socket(address_of(listener).storage.ss_family, SOCK_STREAM);
    EXPECT_OK(connect_to(fd, listener));
    return fd;
}

int full_listener(int family)
{
    int listener = listening_socket(family, 0);
    connected_socket(listener);
    return listener;
}

int temporary_file(void)
{
    char path[] = "/var/tmp/corun-test-XXXXXX";
    int fd = MUST(mkstemp(path));
    EXPECT_OK(unlink(path));
    return fd;
}

int temporary_fifo(void)
{
    char folder[] = "/tmp/corun-test-XXXXXX", path[64];
    EXPECT(mkdtemp(folder));
    snprintf(path, sizeof path, "%s/fifo", folder);
    EXPECT_OK(mkfifo(path, 0600));
    int fd = MUST(open(path, O_PATH));
    EXPECT_OK(unlink(path));
    EXPECT_OK(rmdir(folder));
    return fd;
}

int reopen(int fd, int flags)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    return open(path, flags);
}

static link_t tcp_link(void)
{
    int listener = listening_socket(AF_INET, 1);
    int out = connected_socket(listener);
    int in = MUST(accept(listener, NULL, NULL));
    EXPECT_OK(close(listener));
    return (link_t){in, out};
}

static link_t udp_link(void)
{
    link_t link = {bound_socket(AF_INET, SOCK_DGRAM), bound_socket(AF_INET, SOCK_DGRAM)};
    EXPECT_OK(connect_to(link.in, link.out));
    EXPECT_OK(connect_to(link.out, link.in));
    return link;
}

static link_t unix_link(int type)
{
    int ends[2];
    EXPECT_OK(socketpair(AF_UNIX, type, 0, ends));
    return (link_t){ends[0], ends[1]};
}

static link_t pipe_link(void)
{
    int ends[2];
    EXPECT_OK(pipe(ends));
    return (link_t){ends[0], ends[1]};
}

static link_t fifo_link(void)
{
    int fifo = temporary_fifo();
    int in = MUST(reopen(fifo, O_RDONLY | O_NONBLOCK));
    int out = MUST(reopen(fifo, O_WRONLY));
    set_nonblocking(in, 0);
    EXPECT_OK(close(fifo));
    return (link_t){in, out};
}

static link_t terminal_link(int kind)
{
    int master, slave;
    struct termios raw = {0};
    cfmakeraw(&raw);
    EXPECT_OK(openpty(&master, &slave, NULL, &raw, NULL));
    return kind == PTY_INPUT ? (link_t){slave, master} : (link_t){master, slave};
}

void close_now(int fd)
{
    EXPECT_OK(close(fd));
}

void shut_output(int fd)
{
    EXPECT_OK(shutdown(fd, SHUT_WR));
}

link_t link_open(int kind)
{
    switch (kind) {
    case TCP:
        return tcp_link();
    case UDP:
        return udp_link();
    case UNIX_STREAM:
        return unix_link(SOCK_STREAM);
    case UNIX_DGRAM:
        return unix_link(SOCK_DGRAM);
    case UNIX_PACKET:
        return unix_link(SOCK_SEQPACKET);
    case PIPE:
        return pipe_link();
    case FIFO:
        return fifo_link();
    default:
        return terminal_link(kind);
    }
}

void link_close(link_t link)
{
    EXPECT_OK(close(link.in));
    EXPECT_OK(close(link.out));
}

static char pattern_bytes[BIG];

__attribute__((constructor)) static void make_pattern(void)
{
    for (unsigned i = 0; i < BIG; i++)
        pattern_bytes[i] = (char)(i * 2654435761U >> 24);
}

const char *pattern(void)
{
    return pattern_bytes;
}

static void receive_exactly(int fd, const char *expected, size_t size)
{
    char buffer[8192];
    for (size_t done = 0; done < size;) {
        ssize_t got = read(fd, buffer, size - done < sizeof buffer ? size - done : sizeof buffer);
        EXPECT_GE(got, 1);
        if (memcmp(buffer, expected + done, got) != 0)
            FAIL("wrong data in the %zd bytes from offset %zu", got, done);
        done += got;
    }
}

void receive_pattern(int fd, size_t size)
{
    receive_exactly(fd, pattern(), size);
}

void receive_text(int fd, const char *text)
{
    receive_exactly(fd, text, strlen(text));
}

void send_text(int fd, const char *text)
{
    EXPECT_EQ(write(fd, text, strlen(text)), strlen(text));
}

size_t fill(int fd)
{
    size_t total = 0;
    set_nonblocking(fd, 1);
    for (ssize_t put; (put = write(fd, pattern() + total, 4096)) > 0;)
        total += put;
    EXPECT_EQ(errno, EAGAIN);
    set_nonblocking(fd, 0);
    return total;
}

size_t fill_with_pages(int fd)
{
    int file = temporary_file();
    EXPECT_EQ(pwrite(file, pattern(), BIG, 0), BIG);
    off_t total = fill(fd);
    set_nonblocking(fd, 1);
    while (sendfile(fd, file, &total, BIG) > 0)
        continue;
    EXPECT_EQ(errno, EAGAIN);
    set_nonblocking(fd, 0);
    EXPECT_OK(close(file));
    return total;
}
