/* The library before its constructors have run, and after exit has begun. */
#include "support.h"

#include <sys/wait.h>

static void *pass_a_byte(void *unused)
{
    int ends[2];
    char byte = 0;
    bool passed = pipe(ends) == 0 && write(ends[1], "x", 1) == 1 && poll(NULL, 0, 1) == 0 &&
                  read(ends[0], &byte, 1) == 1 && close(ends[0]) == 0 && close(ends[1]) == 0;
    return passed && byte == 'x' ? unused : AS_POINTER(1);
}

static void *early_result = AS_POINTER(1);

static void call_hooks_early(void)
{
    early_result = pass_a_byte(NULL);
}

/* Runs before the constructors of every library, a sanitizer's included. */
#if !SANITIZED
__attribute__((section(".preinit_array"), used))
#endif
static void (*const early)(void) = call_hooks_early;

TEST(hooked_calls_work_before_any_constructor)
{
    if (SANITIZED)
        early();
    EXPECT_OK(early_result);
}

static void use_library_late(void)
{
    _exit(!pass_a_byte(NULL) && !join(spawn(NULL, pass_a_byte, NULL)) ? 42 : 1);
}

static void *call_exit(void *unused)
{
    (void)unused;
    exit(0);
}

static void exit_with_late_handler(int from_task)
{
    EXPECT_OK(atexit(use_library_late));
    join(spawn(NULL, from_task ? call_exit : pass_a_byte, NULL));
    exit(0);
}

TEST_LOOP(hooks_and_tasks_work_from_atexit, 2)
{
    int status = status_of_child(exit_with_late_handler, _i);
    EXPECT(WIFEXITED(status));
    EXPECT_EQ(WEXITSTATUS(status), 42);
}

static void *leave_a_task(void *started)
{
    static co_task_t task;
    task = spawn(NULL, wait_for_cancel, NULL);
    if (started)
        settle();
    return &task;
}

TEST_LOOP(joining_a_task_whose_thread_has_ended_says_so, 2)
{
    co_task_t task = *(co_task_t *)on_thread(leave_a_task, AS_POINTER(_i));
    EXPECT_EQ(co_join(task, NULL), EOWNERDEAD);
    EXPECT_EQ(co_join(task, NULL), ESRCH);
}

static void *hand_over_tasks_and_end(void *chan)
{
    co_task_t tasks[] = {spawn(NULL, wait_for_cancel, NULL),
                         spawn(NULL, return_arg, AS_POINTER(7))};
    settle();
    EXPECT_OK(co_chan_send(chan, tasks, CO_FOREVER));
    return sleep_usec(AS_POINTER(20000));
}

TEST(a_threads_end_wakes_joiners_and_keeps_finished_results)
{
    co_task_t tasks[2];
    co_chan_t *chan = co_chan_alloc(sizeof tasks, 0);
    pthread_t thread = start_thread(hand_over_tasks_and_end, chan);
    EXPECT_OK(co_chan_recv(chan, tasks, CO_FOREVER));
    EXPECT_EQ(co_join(tasks[0], NULL), EOWNERDEAD);
    EXPECT_OK(join_thread(thread));
    EXPECT_EQ(join(tasks[1]), 7);
    EXPECT_OK(co_chan_free(chan));
}
