/* No task enters the allocator or the loader while another waits inside. This program is stripped,
 * and has an allocator built in. */
#include "co_routine.h"
#include "test/reentry/ways.h"
#include "test/runner.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

/* Found by this program's RUNPATH, which libc uses only if it sees who has called dlopen. */
#define PLUGIN "libtest-reentry-plugin.so"
enum { SLOW_SIZE = 12345 };

static int way, turns, turns_while_waiting = -1;
static bool waiting, finished;

static void wait_and_count(void)
{
    int before = turns;
    waiting = true;
    way_wait(way);
    turns_while_waiting = turns - before;
}

void *__libc_malloc(size_t size);

static __attribute__((noinline)) void *allocate_slowly(size_t size)
{
    wait_and_count();
    void *volatile block = __libc_malloc(size);
    return block;
}

/* As in a real allocator, the slow path is reached by a jump, and has no symbol. */
void *malloc(size_t size)
{
    return size == SLOW_SIZE ? allocate_slowly(size) : __libc_malloc(size);
}

static void (*on_load)(void), (*on_unload)(void);

void plugin_event(bool loading)
{
    void (*action)(void) = loading ? on_load : on_unload;
    if (action)
        action();
}

static void *take_turns(void *unused)
{
    for (; !finished; co_sched_yield()) {
        turns++;
        if (waiting)
            way_prolonged = false;
    }
    return unused;
}

static void *perform(void *action)
{
    ((void (*)(void))action)();
    finished = true;
    return NULL;
}

static int turns_during(int which, void (*action)(void))
{
    way = which;
    way_prepare();
    co_task_t tasks[2];
    ck_assert_int_eq(co_spawn(&tasks[0], NULL, take_turns, NULL), 0);
    ck_assert_int_eq(co_spawn(&tasks[1], NULL, perform, action), 0);
    for (int i = 0; i < 2; i++)
        ck_assert_int_eq(co_join(tasks[i], NULL), 0);
    return turns_while_waiting;
}

static void allocate(void)
{
    void *(*volatile call)(size_t) = malloc;
    free(call(SLOW_SIZE));
}

static void load_and_unload(void)
{
    void *plugin = dlopen(PLUGIN, RTLD_NOW);
    ck_assert_ptr_nonnull(plugin);
    ck_assert_int_eq(dlclose(plugin), 0);
}

static int visit_object(struct dl_phdr_info *info, size_t size, void *unused)
{
    (void)info, (void)size, (void)unused;
    wait_and_count();
    return 1;
}

static void list_objects(void)
{
    dl_iterate_phdr(visit_object, NULL);
}

TEST_LOOP(ordinary_code_switches, WAYS)
{
    way_prolonged = true;
    ck_assert_int_gt(turns_during(_i, wait_and_count), 0);
}

TEST_LOOP(a_built_in_allocator_does_not_switch, ALLOCATOR_WAYS)
{
    ck_assert_int_eq(turns_during(_i, allocate), 0);
}

TEST_LOOP(a_constructor_or_destructor_lets_others_run, 2 * (WAYS - 1))
{
    int which = _i / 2 + (_i / 2 >= LOOKUP_WAY);
    way_prolonged = true;
    *(_i % 2 ? &on_load : &on_unload) = wait_and_count;
    ck_assert_int_gt(turns_during(which, load_and_unload), 0);
}

TEST_LOOP(a_callback_of_dl_iterate_phdr_does_not_switch, WAYS)
{
    ck_assert_int_eq(turns_during(_i, list_objects), 0);
}

/* A helper would wait for the loader's lock if the lookup had to load a name service. */
TEST(a_constructor_looks_up_a_name_on_its_own_thread)
{
    on_load = wait_and_count;
    ck_assert_int_eq(turns_during(LOOKUP_WAY, load_and_unload), 0);
}

static int requests[2], replies[2];
static _Atomic bool constructed;

static void ask_a_sibling(void)
{
    ck_assert_int_eq(write(requests[1], "?", 1), 1);
    ck_assert_int_eq(read(replies[0], &(char){0}, 1), 1);
    ck_assert_ptr_nonnull(dlopen(PLUGIN, RTLD_NOW));
    constructed = true;
}

static void *answer(void *unused)
{
    ck_assert_int_eq(write(replies[1], "!", 1), 1);
    return unused;
}

static void *load_second(void *unused)
{
    ck_assert_int_eq(read(requests[0], &(char){0}, 1), 1);
    ck_assert_int_eq(co_spawn(NULL, &(stCoRoutineAttr_t){0}, answer, NULL), 0);
    ck_assert_ptr_nonnull(dlopen(PLUGIN, RTLD_NOW));
    ck_assert(constructed);
    return unused;
}

TEST_LOOP(only_a_task_that_enters_the_loader_waits_for_a_constructor, 2)
{
    co_workers_t *workers;
    ck_assert_int_eq(pipe(requests) | pipe(replies), 0);
    on_load = ask_a_sibling;
    ck_assert_int_eq(co_workers_create(&workers, 1 + _i), 0);
    stCoRoutineAttr_t first = {.flags = CO_PINNED}, second = {.flags = CO_PINNED, .worker = _i};
    ck_assert_int_eq(co_workers_spawn(workers, NULL, &first, perform, load_and_unload), 0);
    ck_assert_int_eq(co_workers_spawn(workers, NULL, &second, load_second, NULL), 0);
    ck_assert_int_eq(co_workers_destroy(workers), 0);
    ck_assert(finished);
}

static void load_again(void)
{
    ck_assert_ptr_nonnull(dlopen(PLUGIN, RTLD_NOW));
}

static void load_past_the_hooks(void)
{
    on_load = load_again;
    ck_assert_ptr_nonnull(dlmopen(LM_ID_BASE, PLUGIN, RTLD_NOW));
}

TEST(a_constructor_does_not_wait_for_a_task_that_has_left_the_loader)
{
    co_task_t first;
    ck_assert_int_eq(co_spawn(&first, NULL, perform, load_and_unload), 0);
    ck_assert_int_eq(co_spawn(NULL, NULL, perform, load_past_the_hooks), 0);
    co_eventloop(co_get_epoll_ct(), NULL, NULL);
    ck_assert_int_eq(co_join(first, NULL), 0);
}

static void *allocate_in_nested_coroutine(void *unused)
{
    co_enable_hook_sys();
    allocate();
    return unused;
}

static void resume_coroutine(void)
{
    stCoRoutine_t *co;
    stCoRoutineAttr_t attr = {.share_stack = co_alloc_sharestack(1, 1 << 17)};
    ck_assert_int_eq(co_create(&co, &attr, allocate_in_nested_coroutine, NULL), 0);
    co_resume(co);
}

TEST(a_resumed_coroutine_returns_to_its_resumer_only_after_the_allocator)
{
    ck_assert_int_eq(turns_during(0, resume_coroutine), 0);
}

static void run_tasks(void)
{
    turns_during(0, wait_and_count);
}

TEST(tasks_that_a_constructor_runs_do_switch)
{
    way_prolonged = true;
    on_load = run_tasks;
    load_and_unload();
    ck_assert_int_gt(turns_while_waiting, 0);
}

static pthread_mutex_t log_lock = PTHREAD_MUTEX_INITIALIZER;

static void *log_slowly(void *unused)
{
    ck_assert_int_eq(pthread_mutex_lock(&log_lock), 0);
    usleep(10000);
    ck_assert_int_eq(pthread_mutex_unlock(&log_lock), 0);
    return unused;
}

static void log_from_constructor(void)
{
    log_slowly(NULL);
}

TEST(a_constructor_gets_a_mutex_that_a_parked_task_holds)
{
    on_load = log_from_constructor;
    ck_assert_int_eq(co_spawn(NULL, NULL, log_slowly, NULL), 0);
    ck_assert_int_eq(co_spawn(NULL, NULL, perform, load_and_unload), 0);
    co_eventloop(co_get_epoll_ct(), NULL, NULL);
    ck_assert(finished);
}
