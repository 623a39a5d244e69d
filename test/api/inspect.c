/* Seeing inside: snapshots, counters, the listener and the watchdog. */
#include "support.h"

static co_info_t task_info(co_task_t task)
{
    co_info_t info;
    EXPECT_OK(co_task_info(task, &info));
    return info;
}

static void *see_both_running(void *resumer)
{
    EXPECT_EQ(info_of(co_self()).state, CO_RUNNING);
    EXPECT_EQ(info_of(resumer).state, CO_RUNNING);
    return NULL;
}

static void *go_through_states(void *mutex)
{
    EXPECT_EQ(info_of(co_self()).id, co_task_self());
    start(NULL, see_both_running, co_self());
    EXPECT_OK(co_mutex_lock(mutex, CO_FOREVER) || co_mutex_unlock(mutex));
    return wait_for_cancel(NULL);
}

STACK_TEST(a_snapshot_follows_a_task_through_its_states)
{
    co_mutex_t *mutex = co_mutex_alloc();
    EXPECT_OK(co_mutex_lock(mutex, 0));
    co_task_t task = spawn(STACKS, go_through_states, mutex);
    co_info_t info = task_info(task);
    EXPECT(info.id == task && info.state == CO_RUNNABLE && !info.blocked_on && !info.switches);
    settle();
    info = task_info(task);
    EXPECT(info.state == CO_BLOCKED && strcmp(info.blocked_on, "mutex") == 0 && info.fd == -1);
    EXPECT_OK(co_mutex_unlock(mutex));
    info = task_info(task);
    EXPECT(info.state == CO_RUNNABLE && !info.blocked_on);
    settle();
    EXPECT(strcmp(task_info(task).blocked_on, "sleep") == 0);
    EXPECT_OK(co_cancel(task));
    settle();
    EXPECT_EQ(task_info(task).state, CO_DONE);
    EXPECT_OK(co_mutex_free(mutex));
}

TEST(coroutines_have_ids_and_switch_counts_of_their_own)
{
    stCoRoutine_t *idle = create(NULL, yield_once, NULL), *busy = start(NULL, yield_once, NULL);
    co_resume(busy);
    EXPECT(info_of(idle).id != info_of(busy).id);
    EXPECT_EQ(info_of(idle).switches, 0);
    EXPECT_EQ(info_of(busy).switches, 2);
}

static void *take_name(void *name)
{
    return AS_POINTER(co_set_name(name));
}

TEST(names_are_copied_and_cut_to_31_bytes)
{
    char name[] = "0123456789012345678901234567890123456789";
    stCoRoutine_t *co = create(&(stCoRoutineAttr_t){.name = name}, take_name, name);
    name[0] = 'x';
    EXPECT(strcmp(info_of(co).name, "0123456789012345678901234567890") == 0);
    co_resume(co);
    name[0] = 'y';
    EXPECT(strcmp(info_of(co).name, "x123456789012345678901234567890") == 0);
}

static stCoEpoll_t *main_loop;
static co_task_t main_task;

static void *pry(void *co)
{
    co_info_t info;
    co_loop_stats_t stats;
    size_t bytes;
    EXPECT_EQ(co_info(co, &info), EPERM);
    EXPECT_EQ(co_task_info(main_task, &info), EPERM);
    EXPECT_EQ(co_stack_used(co, &bytes), EPERM);
    EXPECT_EQ(co_eventloop_stats(main_loop, &stats), EPERM);
    return NULL;
}

TEST(another_thread_cannot_look_in)
{
    main_loop = co_get_epoll_ct();
    main_task = spawn(NULL, return_arg, NULL);
    on_thread(pry, start(NULL, yield_once, NULL));
}

static void make_one_of_each(void)
{
    create(&(stCoRoutineAttr_t){.name = "1-fresh"}, return_arg, NULL);
    start(&(stCoRoutineAttr_t){.name = "2-asleep"}, wait_for_cancel, NULL);
    spawn(&(stCoRoutineAttr_t){.name = "4-queued"}, return_arg, NULL);
    co_release(create(&(stCoRoutineAttr_t){.name = "8-gone"}, return_arg, NULL));
}

static void add_up_names(stCoRoutine_t *co, void *sum)
{
    *(long *)sum += strtol(info_of(co).name, NULL, 10);
}

TEST(foreach_visits_each_coroutine_and_task_once)
{
    long sum = 0;
    make_one_of_each();
    EXPECT_OK(co_foreach(add_up_names, &sum));
    EXPECT_EQ(sum, 7);
}

TEST(a_dump_has_a_line_for_each)
{
    make_one_of_each();
    capture_stderr();
    EXPECT_OK(co_dump(STDERR_FILENO));
    const char *text = captured_stderr();
    EXPECT(strstr(text, "1-fresh") && strstr(text, "2-asleep") && strstr(text, "4-queued"));
    /* With the threads library, a line for each thread follows. */
    const char *threads = strstr(text, "thread ");
    EXPECT_EQ(count_lines(text) - (threads ? count_lines(threads) : 0), 3);
    EXPECT_EQ(co_dump(-1), EBADF);
}

TEST(the_loop_counts_its_work)
{
    co_task_t waiter = spawn(NULL, wait_for_cancel, NULL);
    spawn(NULL, return_arg, NULL);
    co_loop_stats_t stats = loop_stats();
    EXPECT(stats.runnable == 2 && !stats.blocked && !stats.tasks && !stats.switches);
    settle();
    stats = loop_stats();
    EXPECT(!stats.runnable && stats.blocked == 1 && stats.tasks == 1);
    EXPECT(stats.switches >= 2 && stats.rounds >= 1);
    EXPECT_OK(co_cancel(waiter));
    run_loop();
    EXPECT(!loop_stats().blocked && loop_stats().tasks == 2);
}

static void note_event(co_event_t event, stCoRoutine_t *co, void *detail, void *thread)
{
    EXPECT(!co_is_enable_sys_hook());
    if (event == CO_EVENT_SWITCH) {
        EXPECT((co == thread) != (detail == thread));
        if (!detail)
            note('0');
        note(co == thread ? '<' : '>');
    } else {
        note(event == CO_EVENT_START ? 'S' : (int)AS_NUMBER(detail));
    }
}

static void *yield_hooked(void *result)
{
    co_enable_hook_sys();
    co_yield_ct();
    EXPECT(co_is_enable_sys_hook());
    return result;
}

static void *report_exception(void *letter)
{
    return AS_POINTER(co_report_exception(letter));
}

STACK_TEST(a_listener_hears_its_own_thread_until_it_is_removed)
{
    EXPECT_OK(co_set_listener(note_event, co_self()));
    co_resume(start(STACKS, yield_hooked, AS_POINTER('F')));
    EXPECT_NOTES(">S<>F0<");
    join(spawn(STACKS, return_arg, AS_POINTER('T')));
    EXPECT_NOTES(">ST0<");
    EXPECT(report_exception(AS_POINTER('X')));
    EXPECT(!on_thread(report_exception, AS_POINTER('Y')));
    EXPECT_OK(co_set_listener(NULL, NULL));
    EXPECT(!report_exception(AS_POINTER('Z')));
    start(STACKS, return_arg, NULL);
    EXPECT_NOTES("X");
}

static void *hog_until_reported(void *limit)
{
    for (co_time_t end = co_now() + AS_NUMBER(limit);
         co_now() < end && lseek(STDERR_FILENO, 0, SEEK_END) == 0;)
        continue;
    spin_for(CO_MSEC(60));
    return NULL;
}

TEST(the_watchdog_names_a_hog_once_and_can_be_stopped)
{
    stCoRoutineAttr_t attr = {.name = "hog"};
    EXPECT_OK(co_watchdog(CO_MSEC(10)));
    capture_stderr();
    EXPECT_OK(co_sleep(CO_MSEC(60)));
    EXPECT_EQ(count_lines(captured_stderr()), 0);

    capture_stderr();
    join(spawn(&attr, hog_until_reported, AS_POINTER(CO_SEC(10))));
    const char *text = captured_stderr();
    EXPECT(strstr(text, "hog"));
    EXPECT_EQ(count_lines(text), 1);

    EXPECT_OK(co_watchdog(CO_FOREVER));
    capture_stderr();
    join(spawn(&attr, hog_until_reported, NULL));
    EXPECT_EQ(count_lines(captured_stderr()), 0);
}
