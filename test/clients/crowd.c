#include "test/clients/crowd.h"

#include "co_routine.h"

static pthread_barrier_t all_connected;
static pid_t thread;
static int waiting, most_waiting;
static int64_t began[CROWD], last_ended, waited;

void crowd_wait_begins(int client)
{
    pthread_barrier_wait(&all_connected);
    EXPECT_EQ(gettid(), thread);
    began[client] = now_ns();
    if (++waiting > most_waiting)
        most_waiting = waiting;
}

void crowd_wait_ends(int client)
{
    last_ended = now_ns();
    /* Servers' timers are coarse. */
    EXPECT_GE((last_ended - began[client]) / 1000000, WAIT_MS * 9 / 10);
    waited += last_ended - began[client];
    waiting--;
}

void crowd_run(void (*client)(int))
{
    thread = gettid();
    EXPECT_OK(pthread_barrier_init(&all_connected, NULL, CROWD));
    actors_run(CROWD, client);
    int64_t span = 0;
    for (int i = 0; i < CROWD; i++)
        span = last_ended - began[i] > span ? last_ended - began[i] : span;
    printf("%s, %s: %d waits at once, %.1f s in all, within %.1f s\n", tcase_name(),
           stage_current()->name, most_waiting, waited / 1e9, span / 1e9);
    fflush(stdout);
    EXPECT_GE(most_waiting, 100);
    EXPECT_LT(span / 1000000, CROWD * WAIT_MS / 5);
}

static void (*cut_request)(void);

static void request_and_be_cut(int how)
{
    if (how == BY_DEADLINE)
        EXPECT_OK(co_set_deadline(co_now() + CO_MSEC(WAIT_MS / 10), NULL));
    cut_request();
}

void cut_short(int how, void (*request)(void))
{
    cut_request = request;
    actor_t task = actor_start(request_and_be_cut, how);
    usleep(WAIT_MS * 1000 / 10);
    if (how == BY_CANCEL)
        EXPECT_OK(co_cancel(task));
    actor_join(task);
    usleep(WAIT_MS * 1000);
}

const char *server_setting(const char *name)
{
    const char *value = getenv(name);
    if (!value)
        FAIL("%s is not set: run this through test/clients/with-servers", name);
    return value;
}

int server_port(const char *name)
{
    return (int)strtol(server_setting(name), NULL, 10);
}

char *big_text(int client)
{
    char *text = calloc(BIG + 1, 1);
    EXPECT(text);
    for (int i = 0; i < BIG; i++)
        text[i] = (char)('a' + ((unsigned char)pattern()[i] + client + i / 251) % 26);
    return text;
}
