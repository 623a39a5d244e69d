/* Calls that make no sense get a diagnosis or an error, and change nothing. */
#include "support.h"

#include <limits.h>

static void (*const verbs[])(stCoRoutine_t *) = {co_resume, co_release, co_reset};
static void (*verb)(stCoRoutine_t *);

static void *expect_diagnosis(void *co)
{
    capture_stderr();
    verb(co);
    EXPECT_EQ(count_lines(captured_stderr()), 1);
    note('d');
    return NULL;
}

static void *misuse_self_and_resumer(void *thread)
{
    expect_diagnosis(co_self());
    expect_diagnosis(thread);
    start(NULL, expect_diagnosis, co_self());
    co_yield_ct();
    note('e');
    return NULL;
}

TEST_LOOP(a_running_coroutine_cannot_be_resumed_released_or_reset, COUNT_OF(verbs))
{
    verb = verbs[_i];
    expect_diagnosis(co_self());
    co_resume(start(NULL, misuse_self_and_resumer, co_self()));
    EXPECT_NOTES("dddde");
}

TEST_LOOP(another_threads_coroutine_is_left_alone, COUNT_OF(verbs))
{
    verb = verbs[_i];
    stCoRoutine_t *co = start(NULL, yield_once, NULL);
    on_thread(expect_diagnosis, co);
    EXPECT_EQ(info_of(co).state, CO_SUSPENDED);
    co_resume(co);
    EXPECT_EQ(info_of(co).state, CO_DONE);
}

TEST(a_finished_coroutine_cannot_be_resumed)
{
    verb = co_resume;
    expect_diagnosis(start(NULL, note_arg, AS_POINTER('r')));
    EXPECT_NOTES("rd");
}

TEST(the_thread_itself_cannot_yield)
{
    verb = co_yield;
    expect_diagnosis(co_self());
}

static void *publish_self_and_wait(void *where)
{
    *(stCoRoutine_t **)where = co_self();
    return wait_for_cancel(NULL);
}

TEST_LOOP(a_task_cannot_be_released_or_reset, 2)
{
    stCoRoutine_t *co = NULL;
    co_task_t task = spawn(NULL, publish_self_and_wait, &co);
    settle();
    verb = _i ? co_reset : co_release;
    expect_diagnosis(co);
    EXPECT_OK(co_cancel(task));
    EXPECT_OK(join(task));
}

TEST(releasing_null_is_silent_and_a_log_entry_is_one_line)
{
    capture_stderr();
    co_release(NULL);
    co_log_err("%d %s", 7, "dwarfs");
    const char *text = captured_stderr();
    EXPECT(strstr(text, "7 dwarfs\n"));
    EXPECT_EQ(count_lines(text), 1);
}

#define EXPECT_INVALID(call)                                                                       \
    do {                                                                                           \
        errno = EDOM;                                                                              \
        EXPECT_EQ(call, EINVAL);                                                                   \
        EXPECT_EQ(errno, EDOM);                                                                    \
    } while (0)

TEST(coroutine_calls_refuse_null)
{
    stCoRoutine_t *co;
    co_info_t info;
    co_loop_stats_t stats;
    size_t bytes;
    EXPECT_INVALID(co_create(NULL, NULL, return_arg, NULL));
    EXPECT_INVALID(co_create(&co, NULL, NULL, NULL));
    EXPECT_INVALID(co_free_sharestack(NULL));
    EXPECT_INVALID(co_eventloop_stop(NULL));
    EXPECT_INVALID(co_spawn(NULL, NULL, NULL, NULL));
    EXPECT_INVALID(co_spawn(NULL, &(stCoRoutineAttr_t){.stack_size = -1}, return_arg, NULL));
    EXPECT_INVALID(co_offload(NULL, NULL, NULL));
    EXPECT_INVALID(co_info(NULL, &info));
    EXPECT_INVALID(co_info(co_self(), NULL));
    EXPECT_INVALID(co_task_info(spawn(NULL, return_arg, NULL), NULL));
    EXPECT_INVALID(co_set_name(NULL));
    EXPECT_INVALID(co_foreach(NULL, NULL));
    EXPECT_INVALID(co_stack_used(NULL, &bytes));
    EXPECT_INVALID(co_stack_used(co_self(), NULL));
    EXPECT_INVALID(co_eventloop_stats(NULL, &stats));
    EXPECT_INVALID(co_eventloop_stats(co_get_epoll_ct(), NULL));
    EXPECT_INVALID(co_watchdog(CO_USEC(999)));
}

TEST(lock_calls_refuse_null)
{
    stCoCond_t *cond = co_cond_alloc();
    EXPECT_INVALID(co_cond_wait(cond, NULL, 0));
    EXPECT_OK(co_cond_free(cond));
    EXPECT_INVALID(co_cond_free(NULL));
    EXPECT_INVALID(co_cond_signal(NULL));
    EXPECT_INVALID(co_cond_broadcast(NULL));
    EXPECT_INVALID(co_cond_timedwait(NULL, 1));
    EXPECT_INVALID(co_mutex_free(NULL));
    EXPECT_INVALID(co_mutex_lock(NULL, 0));
    EXPECT_INVALID(co_mutex_unlock(NULL));
    EXPECT_INVALID(co_rwlock_free(NULL));
    EXPECT_INVALID(co_rwlock_rdlock(NULL, 0));
    EXPECT_INVALID(co_rwlock_wrlock(NULL, 0));
    EXPECT_INVALID(co_rwlock_unlock(NULL));
    EXPECT_INVALID(co_sem_free(NULL));
    EXPECT_INVALID(co_sem_wait(NULL, 0));
    EXPECT_INVALID(co_sem_post(NULL));
    EXPECT_INVALID(co_waitgroup_free(NULL));
    EXPECT_INVALID(co_waitgroup_add(NULL, 1));
    EXPECT_INVALID(co_waitgroup_done(NULL));
    EXPECT_INVALID(co_waitgroup_wait(NULL, 0));
}

TEST(channel_calls_refuse_nonsense)
{
    int value = 0, chosen;
    co_chan_t *chan = co_chan_alloc(sizeof value, 1);
    EXPECT_INVALID(co_chan_free(NULL));
    EXPECT_INVALID(co_chan_close(NULL));
    EXPECT_INVALID(co_chan_send(NULL, &value, 0));
    EXPECT_INVALID(co_chan_send(chan, NULL, 0));
    EXPECT_INVALID(co_chan_recv(NULL, &value, 0));
    EXPECT_INVALID(co_select(NULL, 1, 0, &chosen));
    EXPECT_INVALID(co_select(&(co_case_t){.op = CO_SKIP}, -1, 0, &chosen));
    EXPECT_INVALID(co_select(&(co_case_t){.op = CO_SKIP}, 1, 0, NULL));
    EXPECT_INVALID(co_select(&(co_case_t){.op = CO_RECV}, 1, 0, &chosen));
    EXPECT_INVALID(co_select(&(co_case_t){.op = CO_SEND, .chan = chan}, 1, 0, &chosen));
    EXPECT_INVALID(co_select(&(co_case_t){.op = (co_op_t)7, .chan = chan}, 1, 0, &chosen));
    EXPECT_OK(co_chan_free(chan));
}

TEST(worker_calls_refuse_nonsense)
{
    co_workers_t *workers;
    co_worker_stats_t stats;
    EXPECT_INVALID(co_workers_create(NULL, 1));
    EXPECT_INVALID(co_workers_create(&workers, -1));
    EXPECT_INVALID(co_workers_create(&workers, 1025));
    EXPECT_INVALID(co_workers_spawn(NULL, NULL, NULL, return_arg, NULL));
    EXPECT_INVALID(co_workers_flush(NULL));
    EXPECT_INVALID(co_workers_destroy(NULL));
    EXPECT_INVALID(co_workers_stats(NULL, 0, &stats));
    EXPECT_EQ(co_workers_count(NULL), 0);

    workers = start_workers(2);
    stShareStack_t *stacks = stack_kind(1)->share_stack;
    const stCoRoutineAttr_t attrs[] = {{.flags = CO_PINNED, .worker = 2},
                                       {.flags = CO_PINNED, .worker = -1},
                                       {.share_stack = stacks},
                                       {.share_stack = stacks, .flags = CO_MOVABLE}};
    for (int i = 0; i < COUNT_OF(attrs); i++)
        EXPECT_INVALID(co_workers_spawn(workers, NULL, &attrs[i], return_arg, NULL));
    EXPECT_INVALID(co_workers_spawn(workers, NULL, NULL, NULL, NULL));
    EXPECT_INVALID(co_workers_stats(workers, 2, &stats));
    EXPECT_INVALID(co_workers_stats(workers, -1, &stats));
    EXPECT_INVALID(co_workers_stats(workers, 0, NULL));
    EXPECT_OK(co_workers_destroy(workers));
}

TEST(impossible_allocations_give_null_and_errno)
{
    static const int shapes[][2] = {{0, 0}, {-1, 0}, {1, -1}, {1, INT_MAX}};
    for (int i = 0; i < COUNT_OF(shapes); i++) {
        errno = 0;
        EXPECT(!co_alloc_sharestack(shapes[i][0], shapes[i][1]));
        EXPECT_EQ(errno, EINVAL);
    }
    errno = 0;
    EXPECT(!co_chan_alloc(SIZE_MAX / 4 + 2, 4));
    EXPECT(errno == ENOMEM || errno == EINVAL);
}
