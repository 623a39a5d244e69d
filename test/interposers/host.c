/* Usage: host ENGINE EARLIER_PLUGIN LATER_PLUGIN
 * Knows nothing of corun. The engine's tasks must park in code that was bound before it was loaded,
 * and in code that is loaded afterwards. */
#include "test/hooks/lifecycle/require.h"

#include <dlfcn.h>

enum { TIME_LIMIT_SECONDS = 30 };

static void *load(const char *path)
{
    void *library = dlopen(path, RTLD_NOW);
    REQUIRE(library);
    return library;
}

int main(int argc, char **argv)
{
    alarm(TIME_LIMIT_SECONDS);
    REQUIRE(argc == 4);
    void *earlier = load(argv[2]), *engine = load(argv[1]), *later = load(argv[3]);
    void (*run)(void *talk) = (void (*)(void *))dlsym(engine, "engine_run");
    run(dlsym(earlier, "plugin_talk"));
    run(dlsym(later, "plugin_talk"));
    /* The plug-ins' destructors make hooked calls after this. */
    return dlclose(engine);
}
