/* Usage: host ENGINE EARLIER_PLUGIN LATER_PLUGIN
 * Knows nothing of corun. The engine's tasks must park in code that was bound before it was loaded,
 * and in code that is loaded afterwards. */
#include "test/hooks/lifecycle/require.h"

#include <dlfcn.h>
#include <semaphore.h>
#include <signal.h>

enum { TIME_LIMIT_SECONDS = 30 };

static void *load(const char *path)
{
    void *library = dlopen(path, RTLD_NOW);
    REQUIRE(library);
    return library;
}

static sem_t signalled;

static void post(int number)
{
    (void)number;
    sem_post(&signalled);
}

/* The handler was installed before corun was loaded, and must still wake the waiting task. */
static void wait_or_raise(int side)
{
    REQUIRE((side ? raise(SIGUSR1) : sem_wait(&signalled)) == 0);
}

int main(int argc, char **argv)
{
    alarm(TIME_LIMIT_SECONDS);
    REQUIRE(argc == 4);
    REQUIRE(sem_init(&signalled, 0, 0) == 0 && signal(SIGUSR1, post) != SIG_ERR);
    void *earlier = load(argv[2]), *engine = load(argv[1]), *later = load(argv[3]);
    void (*run)(void *talk) = (void (*)(void *))dlsym(engine, "engine_run");
    run(dlsym(earlier, "plugin_talk"));
    run(dlsym(later, "plugin_talk"));
    run(wait_or_raise);
    /* The plug-ins' destructors make hooked calls after this. */
    return dlclose(engine);
}
