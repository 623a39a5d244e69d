/* Which thread gets a signal, when, and with what information. */
#include "test/preload/recorder.h"

#include <sys/wait.h>

static atomic_int stage;

THREAD(swap_masks)
{
    EXPECT(is_blocked(SIGUSR1) && !is_blocked(SIGUSR2));
    mask(SIG_UNBLOCK, SIGUSR1);
    mask(SIG_BLOCK, SIGUSR2);
    sleep_ms(1);
    EXPECT(!is_blocked(SIGUSR1) && is_blocked(SIGUSR2));
    return NULL;
}

TEST(masks_are_inherited_and_per_thread)
{
    mask(SIG_BLOCK, SIGUSR1);
    run_threads(3, swap_masks);
    EXPECT(is_blocked(SIGUSR1) && !is_blocked(SIGUSR2));
}

/* With signals that a runtime beneath the program might want for itself. */
static int some_signal(int index)
{
    return (int[]){SIGUSR1, SIGSYS, SIGURG, SIGVTALRM, SIGPROF, SIGRTMIN, SIGRTMAX}[index];
}
enum { SOME_SIGNALS = 7 };

THREAD(unblock_when_told)
{
    int signal = (int)(long)arg;
    AWAIT(stage == 1);
    EXPECT(is_blocked(signal) && is_pending(signal) && recorded.count == 0);
    mask(SIG_UNBLOCK, signal);
    EXPECT(recorded.count == 1 && !is_pending(signal));
    return NULL;
}

TEST_LOOP(a_blocked_signal_waits_for_its_own_thread, SOME_SIGNALS)
{
    int signal = some_signal(_i);
    handle(signal, record, 0);
    mask(SIG_BLOCK, signal);
    pthread_t thread = start(unblock_when_told, (void *)(long)signal);
    EXPECT(pthread_kill(thread, signal) == 0 && !is_pending(signal));
    mask(SIG_UNBLOCK, signal);
    stage = 1;
    finish(thread);
    EXPECT(pthread_equal(recorded.thread, thread) && recorded.info.si_signo == signal);
    EXPECT(recorded.info.si_code == SI_TKILL && recorded.info.si_pid == getpid());
}

TEST_LOOP(a_signal_for_the_process_waits_for_any_thread, SOME_SIGNALS)
{
    int signal = some_signal(_i);
    handle(signal, record, 0);
    mask(SIG_BLOCK, signal);
    pthread_t thread = start(unblock_when_told, (void *)(long)signal);
    EXPECT(kill(getpid(), signal) == 0 && is_pending(signal));
    stage = 1;
    finish(thread);
    EXPECT(pthread_equal(recorded.thread, thread) && recorded.info.si_code == SI_USER);
}

THREAD(accept_signal)
{
    mask(SIG_UNBLOCK, SIGUSR1);
    stage = 1;
    while (!recorded.count)
        if (arg)
            sleep_ms(1);
    return NULL;
}

static void queue_to_parent(void)
{
    EXPECT(sigqueue(getppid(), SIGUSR1, (union sigval){.sival_int = 42}) == 0);
}

TEST_LOOP(a_signal_from_outside_finds_the_thread_that_accepts_it_spinning_or_asleep, 2)
{
    handle(SIGUSR1, record, 0);
    mask(SIG_BLOCK, SIGUSR1);
    pthread_t thread = start(accept_signal, (void *)(long)_i);
    AWAIT(stage == 1);
    pid_t child = start_child(queue_to_parent);
    finish(thread);
    EXPECT(finish_child(child) == 0 && pthread_equal(recorded.thread, thread));
    EXPECT(recorded.info.si_code == SI_QUEUE && recorded.info.si_value.sival_int == 42);
    EXPECT(recorded.info.si_pid == child && recorded.info.si_uid == getuid());
}

THREAD(raise_signal)
{
    EXPECT(raise(SIGUSR1) == 0 && recorded.count == 1);
    return NULL;
}

TEST(raise_runs_the_handler_before_it_returns)
{
    handle(SIGUSR1, record, 0);
    pthread_t thread = start(raise_signal, NULL);
    finish(thread);
    EXPECT(pthread_equal(recorded.thread, thread));
}

TEST_LOOP(only_real_time_signals_queue, 2)
{
    int signal = _i ? SIGRTMIN : SIGUSR1;
    handle(signal, record, 0);
    mask(SIG_BLOCK, signal);
    for (int value = 1; value <= 100; value++)
        EXPECT(pthread_sigqueue(pthread_self(), signal, (union sigval){.sival_int = value}) == 0);
    mask(SIG_UNBLOCK, signal);
    EXPECT(recorded.count == (_i ? 100 : 1) && recorded.info.si_value.sival_int == recorded.count);
}

TEST(ignoring_a_signal_discards_it)
{
    mask(SIG_BLOCK, SIGUSR1);
    EXPECT(raise(SIGUSR1) == 0 && kill(getpid(), SIGUSR1) == 0 && is_pending(SIGUSR1));
    signal(SIGUSR1, SIG_IGN);
    EXPECT(!is_pending(SIGUSR1));
}

THREAD(write_to_broken_pipe)
{
    int ends[2];
    EXPECT(pipe(ends) == 0 && close(ends[0]) == 0);
    if (arg)
        mask(SIG_BLOCK, SIGPIPE);
    EXPECT_ERROR(write(ends[1], "x", 1), EPIPE);
    sleep_ms(SETTLE_MS);
    EXPECT(arg ? is_pending(SIGPIPE) : pthread_equal(recorded.thread, pthread_self()));
    return NULL;
}

TEST_LOOP(sigpipe_belongs_to_the_writer_even_if_blocked, 2)
{
    handle(SIGPIPE, record, 0);
    finish(start(write_to_broken_pipe, (void *)(long)_i));
    EXPECT(recorded.count == !_i);
}

static void exit_with_3(void)
{
    _exit(3);
}

TEST(sigchld_describes_the_child)
{
    handle(SIGCHLD, record, 0);
    pid_t child = start_child(exit_with_3);
    AWAIT(recorded.count);
    EXPECT(recorded.info.si_code == CLD_EXITED && recorded.info.si_pid == child);
    EXPECT(recorded.info.si_status == 3 && finish_child(child) == 3);

    signal(SIGCHLD, SIG_IGN);
    EXPECT_ERROR(waitpid(start_child(exit_with_3), NULL, 0), ECHILD);
}

THREAD(sleep_undisturbed)
{
    EXPECT(usleep(3 * SETTLE_MS * 1000) == 0);
    return NULL;
}

TEST(a_signal_that_runs_no_handler_interrupts_nothing)
{
    signal(SIGUSR1, SIG_IGN);
    mask(SIG_BLOCK, SIGUSR2);
    pthread_t thread = start(sleep_undisturbed, NULL);
    sleep_ms(SETTLE_MS);
    pthread_kill(thread, SIGUSR1);
    pthread_kill(thread, SIGUSR2);
    pthread_kill(thread, SIGWINCH);
    finish(thread);
}
