#include "launcher/command/environment.h"

#include "launcher/command/status.h"

#include <err.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LIBRARY "libcorun-preload.so"

__attribute__((format(printf, 2, 3))) static void set(const char *name, const char *format, ...)
{
    char *value;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&value, format, arguments) < 0 || setenv(name, value, 1))
        err(STATUS_FAILED, "cannot set %s", name);
    va_end(arguments);
    free(value);
}

/* Turns PREFIX/bin/corun into PREFIX/lib. The kernel has already resolved symbolic links. */
static void find_library_folder(char folder[PATH_MAX])
{
    ssize_t length = readlink("/proc/self/exe", folder, PATH_MAX - sizeof "/lib");
    if (length < 0)
        err(STATUS_FAILED, "cannot find " LIBRARY " without /proc/self/exe");
    folder[length] = '\0';
    for (int level = 0; level < 2; level++) {
        char *slash = strrchr(folder, '/');
        if (slash)
            *slash = '\0';
    }
    strcat(folder, "/lib");
}

/* The loader has no quoting. It splits LD_PRELOAD at spaces and colons and LD_LIBRARY_PATH at
 * colons and semicolons, and it expands a few names in both. */
static const char *unspeakable_part(const char *folder)
{
    static const char *const expanded[] = {"$ORIGIN", "$LIB", "$PLATFORM", "${"};
    if (strchr(folder, ':'))
        return "a colon";
    if (strchr(folder, ' ') && strchr(folder, ';'))
        return "both a space and a semicolon";
    for (size_t i = 0; i < sizeof expanded / sizeof *expanded; i++)
        if (strstr(folder, expanded[i]))
            return expanded[i];
    return NULL;
}

/* Last, so that the user's own folders keep their precedence. */
static void add_to_library_path(const char *folder)
{
    const char *old = getenv("LD_LIBRARY_PATH");
    if (!old || !*old) {
        set("LD_LIBRARY_PATH", "%s", folder);
        return;
    }
    const char *colon = strrchr(old, ':');
    if (strcmp(colon ? colon + 1 : old, folder) != 0)
        set("LD_LIBRARY_PATH", "%s:%s", old, folder);
}

/* Drops other copies of the library: two of them would fight over the system calls. */
static void preload_first(const char *library)
{
    const char *old = getenv("LD_PRELOAD");
    char *entries = strdup(old ? old : "");
    if (!entries)
        err(STATUS_FAILED, "cannot set LD_PRELOAD");
    set("LD_PRELOAD", "%s", library);
    for (char *entry = strtok(entries, ": "); entry; entry = strtok(NULL, ": "))
        if (strcmp(basename(entry), LIBRARY) != 0)
            set("LD_PRELOAD", "%s:%s", getenv("LD_PRELOAD"), entry);
    free(entries);
}

void environment_prepare(struct settings settings)
{
    char folder[PATH_MAX], library[PATH_MAX + sizeof LIBRARY];
    find_library_folder(folder);
    snprintf(library, sizeof library, "%s/" LIBRARY, folder);
    /* The loader would only warn, and run the program on kernel threads. */
    if (access(library, R_OK))
        err(STATUS_REFUSED, "cannot preload %s", library);
    const char *part = unspeakable_part(folder);
    if (part)
        errx(STATUS_REFUSED, "cannot preload %s: the loader takes no path that holds %s", library,
             part);

    if (strchr(folder, ' ')) {
        const char *old = getenv("LD_LIBRARY_PATH");
        if (settings.no_inherit)
            set("CORUN_OLD_LD_LIBRARY_PATH", "%s", old ? old : "");
        add_to_library_path(folder);
        preload_first(LIBRARY);
    } else {
        preload_first(library);
    }
    if (settings.jobs)
        set("CORUN_JOBS", "%d", settings.jobs);
    else
        unsetenv("CORUN_JOBS");
    if (settings.stats)
        set("CORUN_STATS", "1");
    if (settings.log)
        set("CORUN_LOG", "%s", settings.log);
    /* The library puts the old values back as soon as it has been loaded. */
    const char *all = getenv("LD_PRELOAD"), *others = all ? strchr(all, ':') : NULL;
    if (settings.no_inherit)
        set("CORUN_OLD_LD_PRELOAD", "%s", others ? others + 1 : "");
}
