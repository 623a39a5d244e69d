/* Threads and tasks in one program, which is linked with corun-threads. Each client is a pthread
 * with a thread-local name and a deadline. One task for each answer collects them in main's thread,
 * so the totals need no lock. */
#include "example.h"

#include <pthread.h>
#include <stdint.h>

enum { CLIENTS = 200 };

struct report {
    int client, error;
};

static co_chan_t *reports;
static int silent_peer[2];
static __thread int client_number;
static int timeouts, sum;

/* This stands for a library that blocks, and knows nothing of corun. */
static int fetch(void)
{
    char byte;
    return client_number % 10 || read(silent_peer[0], &byte, 1) >= 0 ? 0 : errno;
}

static void *client(void *number)
{
    client_number = (int)(intptr_t)number;
    check(co_set_deadline(co_now() + CO_MSEC(50), NULL), "co_set_deadline");
    struct report report = {.error = fetch(), .client = client_number};
    check(co_set_deadline(CO_FOREVER, NULL), "co_set_deadline");
    check(co_chan_send(reports, &report, CO_FOREVER), "co_chan_send");
    return NULL;
}

static void *collect(void *unused)
{
    struct report report;
    check(co_chan_recv(reports, &report, CO_FOREVER), "co_chan_recv");
    timeouts += report.error == ETIMEDOUT;
    sum += report.client;
    return unused;
}

int main(void)
{
    pthread_t threads[CLIENTS];
    reports = allocated(co_chan_alloc(sizeof(struct report), 0));
    if (pipe(silent_peer))
        err(EXIT_FAILURE, "pipe");
    for (int i = 0; i < CLIENTS; i++) {
        check(pthread_create(&threads[i], NULL, client, (void *)(intptr_t)(i + 1)),
              "pthread_create");
        check(co_spawn(NULL, NULL, collect, NULL), "co_spawn");
    }
    co_eventloop(co_get_epoll_ct(), NULL, NULL);
    for (int i = 0; i < CLIENTS; i++)
        check(pthread_join(threads[i], NULL), "pthread_join");
    printf("%d clients timed out, and all their numbers add up to %d\n", timeouts, sum);
    co_chan_free(reports);
}
