#include "scenario.h"

stCoRoutineAttr_t stacks;

static struct {
    const char *name;
    void (*run)(void);
} scenarios[64];
static int scenario_count;

void scenario_add(const char *name, void (*run)(void))
{
    scenarios[scenario_count].name = name;
    scenarios[scenario_count++].run = run;
}

void fail(const char *file, int line, const char *what)
{
    co_log_err("%s:%d: not true: %s", file, line, what);
    _exit(2);
}

__attribute__((noinline)) void *escape(void *pointer)
{
    __asm__ volatile("" : "+r"(pointer) : : "memory");
    return pointer;
}

stCoRoutine_t *start(pfn_co_routine_t fn, void *arg)
{
    stCoRoutine_t *co;
    REQUIRE(!co_create(&co, &stacks, fn, arg));
    co_resume(co);
    return co;
}

co_task_t spawn(const char *name, pfn_co_routine_t fn, void *arg)
{
    stCoRoutineAttr_t attr = stacks;
    attr.name = name;
    co_task_t task;
    REQUIRE(!co_spawn(&task, &attr, fn, arg));
    return task;
}

void *join(co_task_t task)
{
    void *result;
    REQUIRE(!co_join(task, &result));
    return result;
}

void on_thread(pfn_co_routine_t fn, void *arg)
{
    pthread_t thread;
    REQUIRE(!pthread_create(&thread, NULL, fn, arg) && !pthread_join(thread, NULL));
}

FRAME void descend(int seed, int depth)
{
    char fixed[200], varying[1 + seed % 7 * 90];
    memset(fixed, seed, sizeof fixed);
    memset(varying, depth, sizeof varying);
    escape(fixed), escape(varying);
    if (depth)
        descend(seed, depth - 1);
    co_sched_yield();
    REQUIRE(memchr(fixed + sizeof fixed - 1, seed, 1) &&
            memchr(varying + sizeof varying - 1, depth, 1));
}

void *churn(void *seed)
{
    descend((int)(intptr_t)seed, (int)((intptr_t)seed % 5));
    return NULL;
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 3);
    if (strcmp(argv[2], "shared") == 0)
        REQUIRE((stacks.share_stack = co_alloc_sharestack(1, 0)));
    for (int i = 0; i < scenario_count; i++) {
        if (strcmp(argv[1], scenarios[i].name) == 0) {
            scenarios[i].run();
            return 0;
        }
    }
    fail(__FILE__, __LINE__, "there is such a scenario");
}
