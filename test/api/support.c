#include "support.h"

void fail_at(const char *file, int line, const char *what)
{
    co_disable_hook_sys();
    ck_abort_msg("%s:%d: expected %s", file, line, what);
    abort();
}

void fail_with(const char *file, int line, const char *what, long long left, long long right)
{
    char text[512];
    snprintf(text, sizeof text, "%s, but they are %lld and %lld", what, left, right);
    fail_at(file, line, text);
}

const stCoRoutineAttr_t *stack_kind(int shared)
{
    static stCoRoutineAttr_t attr;
    if (!shared)
        return NULL;
    if (!attr.share_stack)
        attr.share_stack = co_alloc_sharestack(1, 0);
    EXPECT(attr.share_stack);
    return &attr;
}

stCoRoutine_t *create(const stCoRoutineAttr_t *attr, pfn_co_routine_t fn, void *arg)
{
    stCoRoutine_t *co;
    EXPECT_OK(co_create(&co, attr, fn, arg));
    return co;
}

stCoRoutine_t *start(const stCoRoutineAttr_t *attr, pfn_co_routine_t fn, void *arg)
{
    stCoRoutine_t *co = create(attr, fn, arg);
    co_resume(co);
    return co;
}

co_task_t spawn(const stCoRoutineAttr_t *attr, pfn_co_routine_t fn, void *arg)
{
    co_task_t task;
    EXPECT_OK(co_spawn(&task, attr, fn, arg));
    return task;
}

intptr_t join(co_task_t task)
{
    void *result;
    EXPECT_OK(co_join(task, &result));
    return AS_NUMBER(result);
}

void join_all(const co_task_t *tasks, int count)
{
    for (int i = 0; i < count; i++)
        EXPECT_OK(join(tasks[i]));
}

co_info_t info_of(const stCoRoutine_t *co)
{
    co_info_t info;
    EXPECT_OK(co_info(co, &info));
    return info;
}

co_loop_stats_t loop_stats(void)
{
    co_loop_stats_t stats;
    EXPECT_OK(co_eventloop_stats(co_get_epoll_ct(), &stats));
    return stats;
}

void run_loop(void)
{
    co_eventloop(co_get_epoll_ct(), NULL, NULL);
}

void settle(void)
{
    do
        co_sched_yield();
    while (loop_stats().runnable);
}

co_workers_t *start_workers(int count)
{
    co_workers_t *workers;
    EXPECT_OK(co_workers_create(&workers, count));
    return workers;
}

co_task_t spawn_in(co_workers_t *workers, unsigned flags, int worker, pfn_co_routine_t fn,
                   void *arg)
{
    co_task_t task;
    stCoRoutineAttr_t attr = {.flags = flags, .worker = worker};
    EXPECT_OK(co_workers_spawn(workers, &task, &attr, fn, arg));
    return task;
}

void *return_arg(void *arg)
{
    return arg;
}

void *yield_once(void *arg)
{
    co_yield_ct();
    return arg;
}

void *sleep_usec(void *duration)
{
    return AS_POINTER(co_sleep(CO_USEC(AS_NUMBER(duration))));
}

void *wait_for_cancel(void *unused)
{
    EXPECT_EQ(co_sleep(HOUR), ECANCELED);
    return unused;
}

void *note_arg(void *letter)
{
    note((int)AS_NUMBER(letter));
    return NULL;
}

static char notes[256];
static int note_count;

void note(int letter)
{
    EXPECT_LE(note_count, COUNT_OF(notes) - 2);
    notes[note_count++] = (char)letter;
}

void expect_notes(const char *file, int line, const char *expected)
{
    notes[note_count] = '\0';
    note_count = 0;
    if (strcmp(notes, expected) == 0)
        return;
    char text[600];
    snprintf(text, sizeof text, "the order \"%s\", not \"%s\"", expected, notes);
    fail_at(file, line, text);
}

pthread_t start_thread(pfn_co_routine_t fn, void *arg)
{
    pthread_t thread;
    EXPECT_OK(pthread_create(&thread, NULL, fn, arg));
    return thread;
}

intptr_t join_thread(pthread_t thread)
{
    void *result;
    EXPECT_OK(pthread_join(thread, &result));
    return AS_NUMBER(result);
}

intptr_t on_thread(pfn_co_routine_t fn, void *arg)
{
    return join_thread(start_thread(fn, arg));
}

unsigned random_below(uint64_t *state, unsigned bound)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (unsigned)(*state >> 33) % bound;
}

void spin_for(co_time_t duration)
{
    for (co_time_t end = co_now() + duration; co_now() < end;)
        continue;
}
