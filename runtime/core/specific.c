#include "core/specific.h"

#include "base/pool.h"
#include "core/env.h"
#include "core/scope.h"
#include "core/table.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

struct routine_extra {
    char name[sizeof((co_info_t *)0)->name]; /* `corun --list` expects this to be first. */
    size_t key_count;
    struct specific {
        void *value;
        void (*destroy)(void *);
    } *keys;
    struct maker maker;
};

static struct routine_extra *extra_of(routine_t *co)
{
    if (!co->extra)
        co->extra = pool_zalloc(sizeof *co->extra);
    return co->extra;
}

int extra_set_name(routine_t *co, const char *name)
{
    struct routine_extra *extra = extra_of(co);
    if (!extra)
        return ENOMEM;
    size_t length = strnlen(name, sizeof extra->name - 1);
    memcpy(extra->name, name, length);
    extra->name[length] = '\0';
    return 0;
}

const char *extra_name(const routine_t *co)
{
    return co->extra ? co->extra->name : "";
}

struct routine_label label_of(const char *kind, uint64_t id, const char *name)
{
    struct routine_label label;
    snprintf(label.text, sizeof label.text, *name ? "%s %" PRIu64 " \"%s\"" : "%s %" PRIu64 "%s",
             kind, id, name);
    for (char *at = label.text; *at; at++)
        if ((unsigned char)*at < ' ')
            *at = '?';
    return label;
}

struct routine_label routine_label(const routine_t *co)
{
    return label_of("coroutine", routine_id(co), extra_name(co));
}

void extra_clear_keys(routine_t *co)
{
    struct routine_extra *extra = co->extra;
    if (!extra)
        return;
    /* A destructor may set a key again. */
    for (int round = 0; round < PTHREAD_DESTRUCTOR_ITERATIONS; round++) {
        for (size_t key = 0; key < extra->key_count; key++) {
            struct specific specific = extra->keys[key];
            if (specific.value && specific.destroy) {
                extra->keys[key].value = NULL;
                specific.destroy(specific.value);
            }
        }
    }
    pool_free(extra->keys, extra->key_count * sizeof *extra->keys);
    extra->keys = NULL;
    extra->key_count = 0;
}

struct maker *extra_maker(routine_t *co)
{
    return extra_of(co) ? &co->extra->maker : NULL;
}

void extra_free_scopes(routine_t *co)
{
    if (co->flags & ROUTINE_MAKER)
        co->extra->maker.free_scopes(co);
}

void extra_free(routine_t *co)
{
    extra_clear_keys(co);
    pool_free(co->extra, sizeof *co->extra);
    co->extra = NULL;
}

int co_setspecific_owned(pthread_key_t key, void *value, void (*destroy)(void *))
{
    routine_t *co = routine_peek();
    if (!co || co->flags & ROUTINE_MAIN)
        return pthread_setspecific(key, value);
    if (key >= PTHREAD_KEYS_MAX)
        return EINVAL;
    struct routine_extra *extra = extra_of(co);
    if (!extra)
        return ENOMEM;
    if (key >= extra->key_count) {
        size_t count = round_up(key + 1, 4);
        struct specific *keys =
            pool_grow(extra->keys, extra->key_count * sizeof *keys, count * sizeof *keys);
        if (!keys)
            return ENOMEM;
        extra->keys = keys;
        extra->key_count = count;
    }
    extra->keys[key] = (struct specific){value, destroy};
    return 0;
}

int co_setspecific(pthread_key_t key, const void *value)
{
    return co_setspecific_owned(key, (void *)value, NULL);
}

void *co_getspecific(pthread_key_t key)
{
    routine_t *co = routine_peek();
    if (!co || co->flags & ROUTINE_MAIN)
        return pthread_getspecific(key);
    return co->extra && key < co->extra->key_count ? co->extra->keys[key].value : NULL;
}
