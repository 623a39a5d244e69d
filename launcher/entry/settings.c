#include "launcher/entry/settings.h"

#include "base/compiler.h"

#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

/* From glibc 2.38 on this has a name that musl lacks, and the library must load there. */
#pragma weak strtol

/* The command puts this before the name of a variable to pass on the user's own value. */
#define OLD "CORUN_OLD_"

/* Returns the place of the entry, or of the NULL that ends the array. */
static char **entry_find(char **environment, const char *prefix)
{
    while (*environment && strncmp(*environment, prefix, strlen(prefix)) != 0)
        environment++;
    return environment;
}

static void entry_remove(char **place)
{
    for (; *place; place++)
        place[0] = place[1];
}

const char *setting(char **environment, const char *prefix)
{
    const char *entry = getauxval(AT_SECURE) ? NULL : *entry_find(environment, prefix);
    return entry && entry[strlen(prefix)] ? entry + strlen(prefix) : NULL;
}

long setting_number(char **environment, const char *prefix)
{
    const char *text = setting(environment, prefix);
    if (!text)
        return 0;
    return strlen(text) < 10 && !text[strspn(text, "0123456789")] ? strtol(text, NULL, 10) : -1;
}

/* Gives a variable its old value, if the command has saved one. An empty one removes it. */
static void variable_restore(char **environment, const char *old_prefix)
{
    if (!*entry_find(environment, old_prefix))
        return;
    entry_remove(entry_find(environment, old_prefix + strlen(OLD)));
    char **old = entry_find(environment, old_prefix);
    if (setting(environment, old_prefix))
        *old += strlen(OLD);
    else
        entry_remove(old);
}

void settings_withdraw(char **environment)
{
    static const char *const saved[] = {OLD "LD_PRELOAD=", OLD "LD_LIBRARY_PATH="};
    static const char *const ours[] = {"CORUN_JOBS=", "CORUN_STATS=", "CORUN_LOG="};
    /* These variables would let a user bring back what the loader has removed. */
    if (getauxval(AT_SECURE) || !*entry_find(environment, saved[0]))
        return;
    for (size_t i = 0; i < count_of(saved); i++)
        variable_restore(environment, saved[i]);
    for (size_t i = 0; i < count_of(ours); i++)
        entry_remove(entry_find(environment, ours[i]));
}
