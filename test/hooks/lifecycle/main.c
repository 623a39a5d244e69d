/* Usage: hooks-lifecycle PLUGIN [SYMBOL]
 * Uses hooks from a constructor, a linked library, a library loaded later and atexit, and while
 * threads fight over the allocator's locks. SYMBOL must exist: it shows that a preload worked. */
#include "co_routine.h"
#include "test/hooks/lifecycle/require.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

enum { TIME_LIMIT_SECONDS = 60, THREADS = 3, BLOCKS = 20000 };

void plugin_talk(int side);

typedef struct {
    void (*fn)(int);
    int side;
} role_t;

static void *play(void *arg)
{
    const role_t *role = arg;
    role->fn(role->side);
    return NULL;
}

static void run_pair(void (*fn)(int))
{
    role_t roles[] = {{fn, 0}, {fn, 1}};
    co_task_t tasks[2];
    for (int i = 0; i < 2; i++)
        REQUIRE(co_spawn(&tasks[i], NULL, play, &roles[i]) == 0);
    for (int i = 0; i < 2; i++)
        REQUIRE(co_join(tasks[i], NULL) == 0);
}

static void talk(void)
{
    run_pair(plugin_talk);
}

__attribute__((constructor(101))) static void before_main(void)
{
    alarm(TIME_LIMIT_SECONDS);
    REQUIRE(atexit(talk) == 0);
    talk();
}

static void churn_memory(int side)
{
    char *blocks[16] = {0};
    for (int i = 0; i < BLOCKS; i++) {
        char **block = &blocks[i % 16];
        REQUIRE(!*block || **block == side);
        free(*block);
        size_t size = 1 + i * 37 % 20000;
        REQUIRE((*block = malloc(size)));
        memset(*block, side, size < 64 ? size : 64);
        if (i % 100 == 0)
            co_sched_yield();
    }
    for (int i = 0; i < 16; i++)
        free(blocks[i]);
}

static void *churn_on_tasks(void *arg)
{
    run_pair(churn_memory);
    return arg;
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 2 || (argc == 3 && dlsym(RTLD_DEFAULT, argv[2])));
    void *plugin = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
    REQUIRE(plugin);
    void (*loaded_talk)(int) = (void (*)(int))dlsym(plugin, "plugin_talk");
    REQUIRE(loaded_talk && loaded_talk != plugin_talk);
    run_pair(loaded_talk);
    REQUIRE(dlclose(plugin) == 0);

    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        REQUIRE(pthread_create(&threads[i], NULL, churn_on_tasks, NULL) == 0);
    for (int i = 0; i < THREADS; i++)
        REQUIRE(pthread_join(threads[i], NULL) == 0);
    talk();
    return 0;
}
