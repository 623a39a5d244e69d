/* Tells the program when it is loaded and unloaded. */

void plugin_event(bool loading);

__attribute__((constructor)) static void loaded(void)
{
    plugin_event(true);
}

__attribute__((destructor)) static void unloaded(void)
{
    plugin_event(false);
}
