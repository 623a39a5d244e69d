/* A stack overflow is named, and other faults remain the program's own business. */
#include "support.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

enum { HANDLED = 42, STACK_SIZE = 256 * KIB };
enum { PRIVATE, SHARED, BIG_FRAMES, TASK, OTHER_THREAD, WORKER, PLACES };

static volatile size_t frame_size = 200;

/* Writes only the far end of each frame, so a big one jumps over pages. */
__attribute__((noinline)) static int descend(int depth)
{
    volatile char frame[frame_size];
    frame[0] = (char)depth;
    return depth < 0 ? 0 : descend(depth + 1) + frame[0];
}

static void *overflow(void *unused)
{
    descend(0);
    return unused;
}

static void *start_overflow(void *attr)
{
    return start(attr, overflow, NULL);
}

static void overflow_in(int place)
{
    stCoRoutineAttr_t attr = {.stack_size = STACK_SIZE, .name = "bottomless"};
    co_task_t task = 0;
    if (place == SHARED)
        attr.share_stack = co_alloc_sharestack(2, STACK_SIZE);
    if (place == BIG_FRAMES)
        frame_size = 40 * KIB;
    start(&attr, yield_once, NULL);

    if (place == TASK)
        task = spawn(&attr, overflow, NULL);
    else if (place == WORKER)
        EXPECT_OK(co_workers_spawn(start_workers(2), &task, &attr, overflow, NULL));
    else if (place == OTHER_THREAD)
        on_thread(start_overflow, &attr);
    else
        start_overflow(&attr);
    join(task);
}

static void expect_overflow_message(const char *text)
{
    EXPECT(strstr(text, "stack overflow"));
    EXPECT(strstr(text, "bottomless"));
    EXPECT(strstr(text, "262144") || strstr(text, "256 KiB"));
}

/* A sanitizer has a SIGSEGV handler of its own, and ends the process in its own way. */
#define FAULT_TEST_LOOP(name, runs)                                                                \
    TEST_LOOP_IF(!SANITIZED, "a build without sanitizer", name, runs)

FAULT_TEST_LOOP(an_overflow_dies_with_the_name_and_size, PLACES)
{
    capture_stderr();
    int status = status_of_child(overflow_in, _i);
    expect_overflow_message(captured_stderr());
    EXPECT(WIFSIGNALED(status));
}

static char *forbidden;

static void *fault(void *sent)
{
    if (sent)
        raise(SIGSEGV);
    else
        *(volatile char *)forbidden = 1;
    return NULL;
}

static void fault_in_coroutine(int sent)
{
    forbidden = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    start(NULL, fault, AS_POINTER(sent));
}

FAULT_TEST_LOOP(another_fault_kills_without_being_called_an_overflow, 2)
{
    capture_stderr();
    int status = status_of_child(fault_in_coroutine, _i);
    EXPECT(!strstr(captured_stderr(), "stack overflow"));
    EXPECT(WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV);
}

static void exit_as_handled(int number, siginfo_t *info, void *context)
{
    _exit(number == SIGSEGV && context && (!forbidden || info->si_addr == forbidden) ? HANDLED : 1);
}

static void install_own_handler(void)
{
    static char own_stack[256 * KIB];
    struct sigaction action = {.sa_sigaction = exit_as_handled,
                               .sa_flags = SA_SIGINFO | SA_ONSTACK};
    EXPECT_OK(sigaltstack(&(stack_t){.ss_sp = own_stack, .ss_size = sizeof own_stack}, NULL));
    EXPECT_OK(sigaction(SIGSEGV, &action, NULL));
}

static void expect_handled(void (*crash)(int), int coroutines_come_first)
{
    if (coroutines_come_first)
        start(NULL, return_arg, NULL);
    install_own_handler();
    int status = status_of_child(crash, 0);
    EXPECT(WIFEXITED(status));
    EXPECT_EQ(WEXITSTATUS(status), HANDLED);
}

FAULT_TEST_LOOP(the_programs_handler_gets_other_faults, 2)
{
    capture_stderr();
    expect_handled(fault_in_coroutine, _i);
    EXPECT_EQ(count_lines(captured_stderr()), 0);
}

FAULT_TEST_LOOP(the_programs_handler_gets_an_overflow_too, 2)
{
    capture_stderr();
    expect_handled(overflow_in, _i);
    const char *text = captured_stderr();
    if (!_i) /* A handler that is installed later replaces ours. */
        expect_overflow_message(text);
}
