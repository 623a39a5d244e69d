/* Without MADV_GUARD_INSTALL, stacks outnumber the mappings that their guards would need. */
#include "support.h"
#include "test/guards.h"

#include <signal.h>

/* Under the usual vm.max_map_count, stack number BORROWER is among the first to borrow a guard,
 * CROWD stacks outnumber all guards, and BEYOND stacks could not have a guard each. */
enum { BORROWER = 16500, CROWD = 21000, BEYOND = 34000, SMALL = 16 * KIB };

static const stCoRoutineAttr_t small = {.stack_size = SMALL};

/* A stack is whole pages and one more for its header, and the caller is near its top. */
static void expect_guard(size_t stack_size)
{
    size_t page = getpagesize();
    EXPECT(faults((char *)__builtin_frame_address(0) - (stack_size > page ? stack_size : page) -
                  page));
}

static co_sem_t *gate;
static int arrived;

static void *wait_at_gate(void *unused)
{
    expect_guard(MIB);
    arrived++;
    EXPECT_OK(co_sem_wait(gate, CO_FOREVER));
    expect_guard(MIB);
    return unused;
}

NATIVE_TEST(a_crowd_of_tasks_has_guards_and_leaves_mappings)
{
    const char *wanted = getenv("CROWD_TASKS");
    int count = wanted ? atoi(wanted) : BEYOND;
    EXPECT(refuse_guard_advice());
    gate = co_sem_alloc(0);
    for (int i = 0; i < count; i++)
        EXPECT_OK(co_spawn(NULL, NULL, wait_at_gate, NULL));
    while (arrived < count)
        co_sched_yield();
    EXPECT(has_mappings_to_spare());
    EXPECT_EQ(on_thread(return_arg, AS_POINTER(7)), 7);
    for (int i = 0; i < count; i++)
        EXPECT_OK(co_sem_post(gate));
    run_loop();
    EXPECT_EQ(loop_stats().tasks, count);
}

static void *check_each_turn(void *turns)
{
    for (intptr_t i = 0; i < AS_NUMBER(turns); i++) {
        expect_guard(SMALL);
        co_sched_yield();
    }
    return NULL;
}

static stCoRoutine_t *crowd[CROWD];

/* Takes every lasting guard, and then every borrowed one. */
static void make_crowd(void)
{
    for (int i = 0; i < CROWD; i++)
        crowd[i] = start(&small, yield_once, NULL);
}

static bool crowd_is_done;

static void *check_without_switching(void *started)
{
    EXPECT_OK(co_sem_post(started));
    while (!__atomic_load_n(&crowd_is_done, __ATOMIC_RELAXED))
        expect_guard(MIB);
    expect_guard(MIB);
    return NULL;
}

NATIVE_TEST(a_running_task_keeps_its_guard_while_another_thread_takes_all_the_rest)
{
    EXPECT(refuse_guard_advice());
    make_crowd();
    co_sem_t *started = co_sem_alloc(0);
    co_task_t task = spawn_in(start_workers(1), 0, 0, check_without_switching, started);
    EXPECT_OK(co_sem_wait(started, CO_FOREVER));
    /* A guard that has been used again is passed over once. */
    for (int i = 0; i < 3 * CROWD; i++) {
        co_reset(crowd[i % CROWD]);
        co_resume(crowd[i % CROWD]);
    }
    __atomic_store_n(&crowd_is_done, true, __ATOMIC_RELAXED);
    join(task);
}

NATIVE_TEST(tasks_that_move_between_workers_have_their_guards)
{
    static co_task_t tasks[5000];
    const stCoRoutineAttr_t movable = {.stack_size = SMALL, .flags = CO_MOVABLE};
    EXPECT(refuse_guard_advice());
    make_crowd();
    co_workers_t *workers = start_workers(3);
    for (int i = 0; i < COUNT_OF(tasks); i++)
        EXPECT_OK(co_workers_spawn(workers, &tasks[i], &movable, check_each_turn, AS_POINTER(4)));
    join_all(tasks, COUNT_OF(tasks));
}

static void *nest(void *depth)
{
    if (depth)
        co_release(start(&small, nest, AS_POINTER(AS_NUMBER(depth) - 1)));
    expect_guard(SMALL);
    return NULL;
}

NATIVE_TEST(a_resumer_has_its_guard_when_it_goes_on)
{
    EXPECT(refuse_guard_advice());
    for (int round = 0; round < 2; round++)
        co_release(start(&small, nest, AS_POINTER(CROWD)));
}

NATIVE_TEST(shared_stacks_outnumber_mappings_too)
{
    EXPECT(refuse_guard_advice());
    stCoRoutineAttr_t attr = {.share_stack = co_alloc_sharestack(BEYOND, SMALL)};
    EXPECT(attr.share_stack);
    for (int i = 0; i < CROWD; i++)
        EXPECT_OK(co_spawn(NULL, &attr, check_each_turn, AS_POINTER(1)));
    run_loop();
    EXPECT(has_mappings_to_spare());
    EXPECT_OK(co_free_sharestack(attr.share_stack));
}

static void finish_crowd(int unused)
{
    (void)unused;
    for (int i = 0; i < CROWD; i++)
        co_resume(crowd[i]);
    EXPECT(has_mappings_to_spare());
}

NATIVE_TEST(the_child_of_a_fork_goes_on_moving_guards)
{
    EXPECT(refuse_guard_advice());
    make_crowd();
    EXPECT_OK(status_of_child(finish_crowd, 0));
}

__attribute__((noinline)) static int descend(int depth)
{
    volatile char frame[200];
    frame[0] = (char)depth;
    return depth < 0 ? 0 : descend(depth + 1) + frame[0];
}

static void *overflow_when_resumed(void *unused)
{
    co_yield_ct();
    descend(0);
    return unused;
}

static void overflow_in_crowd(int is_last)
{
    stCoRoutine_t *victim = NULL;
    EXPECT(refuse_guard_advice());
    for (int i = 0; i < CROWD; i++) {
        stCoRoutine_t *co = start(&small, overflow_when_resumed, NULL);
        victim = i == (is_last ? CROWD - 1 : BORROWER) ? co : victim;
    }
    co_resume(victim);
}

/* An early borrower has lost its guard, and the last still has it. */
NATIVE_TEST_LOOP(an_overflow_in_a_crowd_is_reported, 2)
{
    capture_stderr();
    int status = status_of_child(overflow_in_crowd, _i);
    EXPECT(strstr(captured_stderr(), "stack overflow"));
    EXPECT(WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV);
}

static void *expect_small_pages(void *unused)
{
    EXPECT(refuses_huge_pages(__builtin_frame_address(0)));
    EXPECT(refuses_huge_pages(co_self()));
    return unused;
}

NATIVE_TEST(huge_pages_stay_out_of_stacks)
{
    skip_unless(!access("/sys/kernel/mm/transparent_hugepage", F_OK), "huge pages");
    join(spawn(NULL, expect_small_pages, NULL));
}

static void *use_most_of_a_mebibyte(void *unused)
{
    volatile char bytes[1000 * KIB];
    for (size_t i = sizeof bytes; i; i -= KIB)
        bytes[i - 1] = 1;
    EXPECT_EQ(info_of(co_self()).stack_size, MIB);
    return unused;
}

TEST(a_task_has_a_mebibyte_by_default_and_a_coroutine_128_kib)
{
    for (int i = 0; i < 2; i++) {
        join(spawn(NULL, use_most_of_a_mebibyte, NULL));
        join(spawn(&(stCoRoutineAttr_t){.name = "named"}, use_most_of_a_mebibyte, NULL));
        stCoRoutine_t *co = start(NULL, return_arg, NULL);
        EXPECT_EQ(info_of(co).stack_size, 128 * KIB);
        co_release(co);
    }
    join(spawn_in(start_workers(1), 0, 0, use_most_of_a_mebibyte, NULL));
}
