/* These hooks give each coroutine its own value of some environment variables. Each variable has a
 * key, whose value is the coroutine's. */
#include "base/log.h"
#include "hook/hook.h"

#include <stdlib.h>
#include <string.h>

struct variable {
    struct variable *next;
    pthread_key_t key;
    char name[];
};

/* The list only grows, by compare-and-swap, so readers take no lock. */
static struct variable *variables;
/* This is the value of a variable that the coroutine has unset. */
static char unset;

static struct variable *variable_find(const char *name)
{
    struct variable *variable = load_acquire(&variables);
    while (variable && strcmp(variable->name, name) != 0)
        variable = variable->next;
    return variable;
}

void co_set_env_list(const char *names[], size_t count)
{
    for (size_t i = 0; names && i < count; i++) {
        if (!names[i] || !*names[i] || variable_find(names[i]))
            continue;
        struct variable *variable = malloc(sizeof *variable + strlen(names[i]) + 1);
        if (!variable || pthread_key_create(&variable->key, NULL)) {
            log_line("co_set_env_list: no memory or key is left for %s", names[i]);
            free(variable);
            return;
        }
        strcpy(variable->name, names[i]);
        variable->next = load_relaxed(&variables);
        while (!compare_swap(&variables, &variable->next, variable))
            continue;
    }
}

/* `name` is volatile because libc declares the name never NULL, yet answers NULL with EINVAL. */
static struct variable *variable_in_force(const char *volatile name)
{
    return io_parks() && name ? variable_find(name) : NULL;
}

static void value_free(void *value)
{
    if (value != &unset)
        free(value);
}

static int value_set(const struct variable *variable, char *value)
{
    void *former = co_getspecific(variable->key);
    int error = value ? co_setspecific_owned(variable->key, value, value_free) : ENOMEM;
    value_free(error ? value : former);
    return (int)sys_to_libc(-error);
}

EXPORT char *getenv(const char *name)
{
    struct variable *variable = variable_in_force(name);
    char *value = variable ? co_getspecific(variable->key) : NULL;
    return !value ? REAL(getenv)(name) : value == &unset ? NULL : value;
}

EXPORT int setenv(const char *name, const char *value, int overwrite)
{
    struct variable *variable = variable_in_force(name);
    if (!variable)
        return REAL(setenv)(name, value, overwrite);
    return overwrite || !getenv(name) ? value_set(variable, strdup(value)) : 0;
}

EXPORT int unsetenv(const char *name)
{
    struct variable *variable = variable_in_force(name);
    return variable ? value_set(variable, &unset) : REAL(unsetenv)(name);
}
