/* Per-coroutine keys and environment. */
#include "support.h"

enum { KEYS = 200 };

static pthread_key_t keys[KEYS];

static void *keep_values(void *base)
{
    for (int i = KEYS; i--;) {
        EXPECT(!co_getspecific(keys[i]));
        EXPECT_OK(co_setspecific(keys[i], AS_POINTER(AS_NUMBER(base) + i)));
    }
    co_sched_yield();
    for (int i = 0; i < KEYS; i++)
        EXPECT_EQ(co_getspecific(keys[i]), AS_NUMBER(base) + i);
    return NULL;
}

STACK_TEST(keys_are_per_coroutine_and_the_threads_own_outside)
{
    for (int i = 0; i < KEYS; i++)
        EXPECT_OK(pthread_key_create(&keys[i], NULL));
    co_task_t tasks[] = {spawn(STACKS, keep_values, AS_POINTER(1000)),
                         spawn(STACKS, keep_values, AS_POINTER(2000))};
    keep_values(AS_POINTER(3000));
    join_all(tasks, COUNT_OF(tasks));
    join(spawn(STACKS, keep_values, AS_POINTER(4000)));
    EXPECT_EQ(pthread_getspecific(keys[5]), 3005);
}

static void note_value(void *letter)
{
    note_arg(letter);
}

static void note_key_destructor(void *unused)
{
    (void)unused;
    note('K');
}

static void *own_value(void *letter)
{
    EXPECT(!co_getspecific(keys[0]));
    EXPECT_OK(co_setspecific_owned(keys[0], letter, note_value));
    EXPECT(co_getspecific(keys[0]) == letter);
    return NULL;
}

TEST(an_owned_value_is_destroyed_once_with_its_owner)
{
    EXPECT_OK(pthread_key_create(&keys[0], note_key_destructor));
    stCoRoutine_t *co = start(NULL, own_value, AS_POINTER('c'));
    EXPECT_NOTES("");
    co_reset(co);
    EXPECT_NOTES("c");
    co_resume(co);
    co_release(co);
    EXPECT_NOTES("c");
    co_task_t task = spawn(NULL, own_value, AS_POINTER('t'));
    run_loop();
    EXPECT_NOTES("t");
    join(task);
    on_thread(own_value, AS_POINTER('x'));
    EXPECT_NOTES("K");
}

static bool env_is(const char *name, const char *expected)
{
    const char *value = getenv(name);
    return value && expected ? strcmp(value, expected) == 0 : value == expected;
}

static void *keep_environment(void *value)
{
    EXPECT(env_is("CO_FIRST", "process") && env_is("CO_SECOND", NULL));
    EXPECT_OK(setenv("CO_FIRST", "ignored", 0));
    EXPECT(env_is("CO_FIRST", "process"));
    EXPECT_OK(value ? setenv("CO_FIRST", value, 1) : unsetenv("CO_FIRST"));
    EXPECT_OK(setenv("CO_SECOND", "mine", 0));
    EXPECT_OK(setenv("CO_UNLISTED", "everyone's", 1));
    co_sched_yield();
    EXPECT(env_is("CO_FIRST", value) && env_is("CO_SECOND", "mine"));
    co_disable_hook_sys();
    EXPECT(env_is("CO_FIRST", "process"));
    return NULL;
}

STACK_TEST(listed_variables_are_per_coroutine_while_hooks_are_on)
{
    char name[] = "CO_FIRST";
    EXPECT_OK(setenv(name, "process", 1));
    co_set_env_list((const char *[]){name}, 1);
    name[0] = '?';
    co_set_env_list((const char *[]){"CO_SECOND", "CO_FIRST"}, 2);
    co_task_t tasks[] = {spawn(STACKS, keep_environment, "one"),
                         spawn(STACKS, keep_environment, NULL),
                         spawn(STACKS, keep_environment, "two")};
    join_all(tasks, COUNT_OF(tasks));
    EXPECT(env_is("CO_FIRST", "process") && env_is("CO_SECOND", NULL));
    EXPECT(env_is("CO_UNLISTED", "everyone's"));
}
