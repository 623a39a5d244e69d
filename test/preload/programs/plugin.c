/* A shared library with thread-local state. It also stands in for the preload library. */
static __thread int counter = 100;

int plugin_count(void)
{
    return ++counter;
}
