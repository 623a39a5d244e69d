/* Usage: SERVER [WORKERS]
 * Plain blocking code with one flow of control for each connection: see protocol.h. */
#include "flows.h"
#include "protocol.h"

#include <err.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { CANCEL_AFTER_USEC = 2000, HOLD_UP_NSEC = 3000000, STACK_IN_USE = 16 << 10 };

static volatile sig_atomic_t signalled;

static void note_signal(int number)
{
    (void)number;
    signalled = 1;
}

/* A signal can cut a send short. */
static bool send_whole(int fd, const char *bytes, ssize_t size)
{
    for (ssize_t sent; size; bytes += sent, size -= sent)
        if ((sent = send(fd, bytes, size, MSG_NOSIGNAL)) < 0)
            return false;
    return true;
}

static void *echo(void *connection)
{
    int fd = (int)(intptr_t)connection;
    char buffer[2048];
    ssize_t size;
    while ((size = read(fd, buffer, sizeof buffer)) > 0 && send_whole(fd, buffer, size))
        continue;
    return NULL;
}

static void echo_one_byte_from_a_child(int fd)
{
    pid_t child = fork();
    if (child == 0) {
        char byte;
        if (read(fd, &byte, 1) == 1)
            send_whole(fd, &byte, 1);
        _exit(SERVICE_FORK);
    }
    int status;
    if (child < 0 || waitpid(child, &status, 0) != child)
        err(1, "cannot run a child");
    if (status != W_EXITCODE(SERVICE_FORK, 0))
        errx(1, "a child ended with wait status %#x", status);
}

static void compute(void)
{
    struct timespec from, now;
    clock_gettime(CLOCK_MONOTONIC, &from);
    do
        clock_gettime(CLOCK_MONOTONIC, &now);
    while (now.tv_sec == from.tv_sec && now.tv_nsec - from.tv_nsec < HOLD_UP_NSEC);
}

static int compute_in_child(void *unused)
{
    (void)unused;
    compute();
    return 0;
}

static __attribute__((noinline)) void block_in_the_kernel(void)
{
    char stack[STACK_IN_USE / 2] __attribute__((aligned(16)));
    pid_t child =
        clone(compute_in_child, stack + sizeof stack, CLONE_VM | CLONE_VFORK | SIGCHLD, NULL);
    if (child < 0 || waitpid(child, NULL, 0) != child)
        err(1, "cannot wait for a child");
}

/* Otherwise each stack would grow when a signal first lands on it, which looks like a slow leak. */
static __attribute__((noinline)) void touch_stack(void)
{
    volatile char room[STACK_IN_USE];
    for (size_t i = 0; i < sizeof room; i += 1024)
        room[i] = 0;
}

static void *serve(void *connection)
{
    touch_stack();
    int fd = (int)(intptr_t)connection;
    char service = 0;
    recv(fd, &service, 1, MSG_PEEK);
    if (service == SERVICE_QUIT)
        _exit(!signalled);
    if (prctl(PR_GET_KEEPCAPS))
        errx(1, "a thread's change of rights has spread");
    if (service == SERVICE_COMPUTE)
        compute();
    if (service == SERVICE_BLOCK)
        block_in_the_kernel();
    if (service == SERVICE_RIGHTS)
        flow_change_rights();
    if (service == SERVICE_FORK)
        echo_one_byte_from_a_child(fd);
    if (service == SERVICE_CANCEL)
        flow_run_and_cancel(echo, connection, CANCEL_AFTER_USEC);
    else
        echo(connection);
    if (close(fd))
        err(1, "close");
    return NULL;
}

static void *accept_connections(void *unused)
{
    for (int fd; (fd = accept(STDIN_FILENO, NULL, NULL)) >= 0;)
        flow_start(serve, (void *)(intptr_t)fd);
    err(1, "accept");
    return unused;
}

int main(int argc, char **argv)
{
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = note_signal, .sa_flags = SA_RESTART},
              NULL);
    flows_run(accept_connections, argc > 1 ? (int)strtol(argv[1], NULL, 10) : 0);
    return 1;
}
