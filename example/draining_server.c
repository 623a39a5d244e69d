/* Usage: draining_server [PORT]
 * Answers each line in capitals. On SIGTERM or SIGINT it stops accepting, closes idle connections,
 * finishes the requests that have begun, and exits with 0. */
#include "example.h"

#include <ctype.h>
#include <signal.h>
#include <sys/signalfd.h>

enum { REQUEST_SECONDS = 10 };

static co_chan_t *closing; /* carries nothing: closing it tells every connection at once */
static co_waitgroup_t *connections;

/* Answers until the client stops at the end of a line. The deadline bounds the drain too. */
static bool answer_request(int fd)
{
    char text[1024];
    ssize_t length;
    if (co_set_deadline(co_now() + CO_SEC(REQUEST_SECONDS), NULL))
        return false;
    do {
        length = recv(fd, text, sizeof text, 0);
        for (ssize_t i = 0; i < length; i++)
            text[i] = (char)toupper((unsigned char)text[i]);
        if (length <= 0 || send(fd, text, length, MSG_NOSIGNAL) != length)
            return false;
    } while (text[length - 1] != '\n');
    return co_set_deadline(CO_FOREVER, NULL) == 0;
}

static void *serve(void *connection)
{
    int fd = (int)(intptr_t)connection, chosen, error;
    co_case_t cases[] = {{.op = CO_READABLE, .fd = fd}, {.op = CO_RECV, .chan = closing}};
    while ((error = co_select(cases, 2, CO_FOREVER, &chosen)) == 0 && answer_request(fd))
        continue;
    /* A request may have come together with the order to close. */
    if (error == EPIPE && co_select(cases, 1, 0, &chosen) == 0)
        answer_request(fd);
    close(fd);
    co_waitgroup_done(connections);
    return NULL;
}

static void *admit(void *listener)
{
    for (int fd; (fd = next_connection(*(int *)listener)) >= 0;) {
        if (co_spawn(NULL, NULL, serve, (void *)(intptr_t)fd) == 0)
            co_waitgroup_add(connections, 1); /* in time, since spawning does not switch */
        else
            close(fd);
    }
    return NULL;
}

static int open_stop_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    int fd = signalfd(-1, &signals, SFD_CLOEXEC);
    if (fd < 0)
        err(EXIT_FAILURE, "signalfd");
    return fd;
}

int main(int argc, char **argv)
{
    co_case_t stop = {.op = CO_READABLE, .fd = open_stop_signals()};
    int listener = listen_on_loopback(number_argument(argc, argv, 1, 0, 65535)), chosen;
    closing = allocated(co_chan_alloc(0, 0));
    connections = allocated(co_waitgroup_alloc());
    co_task_t acceptor;
    check(co_spawn(&acceptor, NULL, admit, &listener), "co_spawn");

    /* The server runs while main waits here. */
    check(co_select(&stop, 1, CO_FOREVER, &chosen), "co_select");

    co_cancel(acceptor);
    check(co_join(acceptor, NULL), "co_join");
    close(listener);
    co_chan_close(closing);
    check(co_waitgroup_wait(connections, CO_FOREVER), "co_waitgroup_wait");

    co_chan_free(closing);
    co_waitgroup_free(connections);
    puts("drained");
}
