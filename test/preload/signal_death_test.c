/* Default actions: the parent sees the same death, stop and continuation. */
#include "test/preload/recorder.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

static int fatal, ready[2];

THREAD(idle)
{
    sleep_ms(FAR_MS);
    return NULL;
}

THREAD(accept_fatal_signal)
{
    mask(SIG_UNBLOCK, fatal);
    EXPECT(write(ready[1], "x", 1) == 1);
    return idle(NULL);
}

static void wait_for_death(void)
{
    signal(fatal, SIG_DFL);
    mask(SIG_BLOCK, fatal);
    finish(start(accept_fatal_signal, NULL));
}

static pid_t start_victim(void (*function)(void))
{
    EXPECT(setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) == 0 && pipe(ready) == 0);
    return start_child(function);
}

static const int fatal_signals[] = {SIGTERM, SIGINT, SIGKILL, SIGSEGV, SIGSYS, SIGVTALRM, SIGPROF};

TEST_LOOP(a_signal_from_outside_kills_the_process, COUNT(fatal_signals))
{
    fatal = fatal_signals[_i];
    pid_t child = start_victim(wait_for_death);
    EXPECT(read(ready[0], &(char){0}, 1) == 1 && kill(child, fatal) == 0);
    EXPECT(finish_child(child) == -fatal);
}

static void kill_other_thread(void)
{
    signal(fatal, SIG_DFL);
    pthread_t thread = start(idle, NULL);
    pthread_kill(thread, fatal);
    finish(thread);
}

TEST_LOOP(a_fatal_signal_for_one_thread_kills_them_all, COUNT(fatal_signals))
{
    fatal = fatal_signals[_i];
    EXPECT(finish_child(start_victim(kill_other_thread)) == -fatal);
}

THREAD(crash)
{
    if (fatal == SIGABRT)
        abort();
    mask(SIG_BLOCK, SIGSEGV);
    *(volatile char *)mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 1;
    return NULL;
}

static void crash_despite_handler(void)
{
    handle(fatal, record, 0);
    finish(start(crash, NULL));
}

TEST_LOOP(a_handler_stops_neither_abort_nor_a_blocked_fault, 2)
{
    fatal = _i ? SIGABRT : SIGSEGV;
    EXPECT(finish_child(start_victim(crash_despite_handler)) == -fatal);
}

THREAD(read_through_stop)
{
    EXPECT(read(ready[0], &(char){0}, 1) == 1);
    return NULL;
}

static void stop_with_a_reader(void)
{
    pthread_t thread = start(read_through_stop, NULL);
    sleep_ms(SETTLE_MS);
    signal(fatal, SIG_DFL);
    raise(fatal);
    finish(thread);
}

TEST_LOOP(a_stopped_process_continues_its_waits, 2)
{
    int status;
    fatal = _i ? SIGTSTP : SIGSTOP;
    pid_t child = start_victim(stop_with_a_reader);
    EXPECT(waitpid(child, &status, WUNTRACED) == child);
    EXPECT(WIFSTOPPED(status) && WSTOPSIG(status) == fatal);
    EXPECT(kill(child, SIGCONT) == 0 && write(ready[1], "x", 1) == 1 && finish_child(child) == 0);
}
