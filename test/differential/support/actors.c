#include "test/differential/support/actors.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct {
    void (*fn)(int);
    int number;
} role_t;

static const stage_t *stages[3], *current;
static int stages_added;

static role_t *role_new(void (*fn)(int), int number)
{
    role_t *role = malloc(sizeof *role);
    EXPECT(role);
    *role = (role_t){fn, number};
    return role;
}

static void *role_play(void *arg)
{
    role_t role = *(role_t *)arg;
    free(arg);
    role.fn(role.number);
    return NULL;
}

void stage_add(const stage_t *stage)
{
    stages[stages_added++] = stage;
}

int stage_count(void)
{
    return stages_added;
}

void stage_play(int stage, void (*scenario)(int), int variant)
{
    current = stages[stage];
    expect_stage(current->name);
    signal(SIGPIPE, SIG_IGN);
    current->lead(role_play, role_new(scenario, variant));
}

const stage_t *stage_current(void)
{
    return current;
}

actor_t actor_start(void (*fn)(int), int number)
{
    return current->start(role_play, role_new(fn, number));
}

void actor_join(actor_t actor)
{
    current->join(actor);
}

void actors_run(int count, void (*fn)(int))
{
    actor_t actors[count];
    for (int i = 0; i < count; i++)
        actors[i] = actor_start(fn, i);
    for (int i = 0; i < count; i++)
        actor_join(actors[i]);
}

static void *role_play_later(void *arg)
{
    let_others_run();
    return role_play(arg);
}

pthread_t thread_start(void (*fn)(int), int number)
{
    pthread_t thread;
    EXPECT_OK(pthread_create(&thread, NULL, role_play_later, role_new(fn, number)));
    return thread;
}

void thread_join(pthread_t thread)
{
    EXPECT_OK(pthread_join(thread, NULL));
}

void let_others_run(void)
{
    usleep(1000);
}

void await_count(const int *value, int least)
{
    while (__atomic_load_n(value, __ATOMIC_SEQ_CST) < least)
        usleep(200);
}

int count_add(int *value, int amount)
{
    return __atomic_add_fetch(value, amount, __ATOMIC_SEQ_CST);
}
