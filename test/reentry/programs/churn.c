/* Usage: churn SYMBOL
 * The tasks of several threads free each other's blocks, and so meet at the allocator's locks. No
 * task may run while another of its thread is inside the allocator. SYMBOL must exist: it shows
 * which allocator is in use. */
#include "co_routine.h"
#include "test/hooks/lifecycle/require.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>

enum { TIME_LIMIT_SECONDS = 120, THREADS = 3, TASKS = 4, ROUNDS = 60, BLOCKS = 256, BOXES = 1024 };

static void *mailbox[BOXES];
static __thread volatile bool in_allocator;
static __thread void *volatile last_to_run;

static void *churn(void *arg)
{
    unsigned seed = (uintptr_t)arg;
    for (int round = 0; round < ROUNDS; round++) {
        REQUIRE(!in_allocator);
        in_allocator = true;
        size_t size = 16 << rand_r(&seed) % 13;
        for (int i = 0; i < BLOCKS; i++) {
            void *block = malloc(size);
            REQUIRE(block);
            free(__atomic_exchange_n(&mailbox[rand_r(&seed) % BOXES], block, __ATOMIC_ACQ_REL));
        }
        in_allocator = false;
        /* Outside the allocator a hooked call must still switch. */
        last_to_run = &seed;
        sched_yield();
        REQUIRE(round > 0 || last_to_run != &seed);
    }
    return NULL;
}

static void *run_tasks(void *arg)
{
    for (int i = 0; i < TASKS; i++)
        REQUIRE(co_spawn(NULL, NULL, churn, (char *)arg + i) == 0);
    co_eventloop(co_get_epoll_ct(), NULL, NULL);
    return NULL;
}

int main(int argc, char **argv)
{
    alarm(TIME_LIMIT_SECONDS);
    REQUIRE(argc == 2 && dlsym(RTLD_DEFAULT, argv[1]));
    pthread_t threads[THREADS];
    for (uintptr_t i = 0; i < THREADS; i++)
        REQUIRE(pthread_create(&threads[i], NULL, run_tasks, (void *)(i * TASKS)) == 0);
    for (int i = 0; i < THREADS; i++)
        REQUIRE(pthread_join(threads[i], NULL) == 0);
    return 0;
}
