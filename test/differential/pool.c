/* A connection pool as client libraries write it: a mutex, a cond, and I/O under the lock. */
#include "test/differential/scenario.h"

enum { CONNECTIONS = 3, CLIENTS = 30, REQUESTS = 10 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t returned = PTHREAD_COND_INITIALIZER;
static int listener, idle[CONNECTIONS], idle_count, opened, served;

static int pool_take(void)
{
    int fd;
    EXPECT_OK(pthread_mutex_lock(&mutex));
    while (idle_count == 0 && opened == CONNECTIONS)
        EXPECT_OK(pthread_cond_wait(&returned, &mutex));
    if (opened < CONNECTIONS) {
        fd = connected_socket(listener);
        receive_text(fd, "welcome");
        opened++;
    } else {
        fd = idle[--idle_count];
    }
    EXPECT_OK(pthread_mutex_unlock(&mutex));
    return fd;
}

static void pool_give(int fd)
{
    EXPECT_OK(pthread_mutex_lock(&mutex));
    idle[idle_count++] = fd;
    EXPECT_OK(pthread_mutex_unlock(&mutex));
    EXPECT_OK(pthread_cond_signal(&returned));
}

static void client(int number)
{
    for (int i = 0; i < REQUESTS; i++) {
        int fd = pool_take(), request = number * REQUESTS + i, reply = 0;
        EXPECT_EQ(write(fd, &request, sizeof request), sizeof request);
        EXPECT_EQ(read(fd, &reply, sizeof reply), sizeof reply);
        EXPECT_EQ(reply, ~request);
        pool_give(fd);
    }
}

static void serve_one_connection(int number)
{
    (void)number;
    int fd = MUST(accept(listener, NULL, NULL)), value;
    send_text(fd, "welcome");
    while (MUST(read(fd, &value, sizeof value))) {
        value = ~value;
        EXPECT_EQ(write(fd, &value, sizeof value), sizeof value);
        count_add(&served, 1);
    }
}

static void server(int connections)
{
    actors_run(connections, serve_one_connection);
}

SCENARIO(connection_pool_gives_each_client_its_own_replies)
{
    listener = listening_socket(AF_INET, CONNECTIONS);
    actor_t serving = actor_start(server, CONNECTIONS);
    actors_run(CLIENTS, client);
    EXPECT_EQ(idle_count, CONNECTIONS);
    while (idle_count)
        EXPECT_OK(close(idle[--idle_count]));
    actor_join(serving);
    EXPECT_EQ(served, CLIENTS * REQUESTS);
}
