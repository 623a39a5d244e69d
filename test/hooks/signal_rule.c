/* The rule: a handler runs on whichever coroutine is running, with hooks off. A parked call is like
 * one on a thread that has the signal blocked, so it does not fail with EINTR. The exceptions,
 * calls that ask for signals, behave as on threads and are in the differential suite. */
#include "test/hooks/hooks.h"
#include "test/hooks/waits.h"

#include <semaphore.h>
#include <setjmp.h>

static stCoRoutine_t *handled_on;
static bool had_hooks;
static sem_t sem;
static link_t shared;

static void look_around(int number)
{
    (void)number;
    handled_on = co_self();
    had_hooks = co_is_enable_sys_hook();
    poll(NULL, 0, 1);
}

static void look_around_with_info(int number, siginfo_t *info, void *context)
{
    EXPECT(info->si_signo == number && info->si_pid == getpid() && context);
    look_around(number);
}

SCENARIO_LOOP(handler_runs_on_the_running_coroutine_with_hooks_off, 4)
{
    struct sigaction with_info = {.sa_sigaction = look_around_with_info, .sa_flags = SA_SIGINFO};
    if (variant == 0)
        handle_signal(SIGUSR1, look_around);
    else if (variant == 1)
        EXPECT_OK(sigaction(SIGUSR1, &with_info, NULL));
    else
        EXPECT((variant == 2 ? signal : sysv_signal)(SIGUSR1, look_around) == SIG_DFL);
    witness_start();
    EXPECT_OK(raise(SIGUSR1));
    EXPECT(!witness_finish());
    EXPECT(handled_on == co_self() && !had_hooks && co_is_enable_sys_hook());
}

SCENARIO(program_reads_back_its_own_handler)
{
    struct sigaction old;
    handle_signal(SIGUSR1, look_around);
    EXPECT_OK(sigaction(SIGUSR1, NULL, &old));
    EXPECT(old.sa_handler == look_around && !(old.sa_flags & SA_SIGINFO));
    EXPECT(signal(SIGUSR1, SIG_IGN) == look_around);
    EXPECT_OK(sigaction(SIGUSR1, &old, NULL));
    EXPECT_OK(raise(SIGUSR1));
    EXPECT(handled_on);
}

static sigjmp_buf escape;

static void jump_out(int number)
{
    siglongjmp(escape, number);
}

SCENARIO(hooks_are_back_on_after_a_handler_jumps_out)
{
    handle_signal(SIGUSR1, jump_out);
    if (sigsetjmp(escape, 1) == 0) {
        raise(SIGUSR1);
        FAIL("the handler did not jump");
    }
    EXPECT_OK(PARKS(usleep(SHORT_US)));
}

static pthread_t loop_thread;

static void signal_the_loop(int number)
{
    EXPECT_OK(pthread_kill(loop_thread, number));
}

static void signal_the_sleeping_loop(int number)
{
    thread_join(thread_start(signal_the_loop, number));
}

/* One signal comes while another task runs, and one while none does. */
static void cue_two_signals(void)
{
    loop_thread = pthread_self();
    count_signal(SIGUSR1);
    cue_signal(SIGUSR1);
    cue(signal_the_sleeping_loop, SIGUSR1);
}

SCENARIO_LOOP(signal_does_not_end_a_parked_call, WAITS)
{
    wait_prepare(variant);
    cue_two_signals();
    cue(wait_satisfy, variant);
    EXPECT_OK(PARKS(wait_call(variant)));
    EXPECT_EQ(signals_handled, 2);
}

SCENARIO_LOOP(signal_does_not_end_a_sleep, SLEEPS)
{
    expect_case(sleep_names[variant], "");
    cue_two_signals();
    EXPECT_OK(PARKS_FOR(SHORT_MS, sleep_as(variant, SHORT_MS)));
    EXPECT_EQ(signals_handled, 2);
}

static void be_paused(int number)
{
    (void)number;
    EXPECT_FAILS(pause(), EINTR);
}

SCENARIO(signal_ends_a_pause_while_the_loop_sleeps)
{
    loop_thread = pthread_self();
    count_signal(SIGUSR1);
    actor_t pauser = actor_start(be_paused, 0);
    await_parked(pauser);
    signal_the_sleeping_loop(SIGUSR1);
    actor_join(pauser);
    EXPECT_EQ(signals_handled, 1);
}

static int posts;

static void post_and_write(int number)
{
    int error = errno;
    (void)number;
    EXPECT_OK(sem_post(&sem));
    send_text(shared.out, "x");
    count_add(&posts, 1);
    errno = error;
}

enum { SIGNALS = 300 };

static void send_signals(int count)
{
    for (int sent = 1; sent <= count; sent++) {
        signal_the_loop(SIGUSR1);
        await_count(&posts, sent);
    }
}

static sem_t churned;

/* Actors 0 and 1 take what the handler gives. The others keep the thread inside the scheduler and
 * the semaphore hooks, so that is where the signals land. */
static void take_or_churn(int number)
{
    for (int i = 0; number < 2 && i < SIGNALS; i++)
        EXPECT_EQ(number ? sem_wait(&sem) : read(shared.in, &(char){0}, 1) - 1, 0);
    while (number >= 2 && count_add(&posts, 0) < SIGNALS) {
        EXPECT_OK(sem_wait(&churned));
        co_sched_yield();
        EXPECT_OK(sem_post(&churned));
    }
}

SCENARIO_LOOP(sem_post_and_write_in_a_handler_wake_their_waiters, 2)
{
    loop_thread = pthread_self();
    shared = link_open(PIPE);
    EXPECT_OK(sem_init(&sem, 0, 0));
    EXPECT_OK(sem_init(&churned, 0, 1));
    handle_signal(SIGUSR1, post_and_write);
    pthread_t sender = thread_start(send_signals, SIGNALS);
    actors_run(variant ? 5 : 2, take_or_churn);
    thread_join(sender);
}

SCENARIO(helper_threads_take_no_signals)
{
    EXPECT_OK(fsync(temporary_file()));
    count_signal(SIGUSR1);
    sigset_t set = block_signal(SIGUSR1);
    EXPECT_OK(kill(getpid(), SIGUSR1));
    EXPECT_OK(usleep(SHORT_US));
    EXPECT_EQ(signals_handled, 0);
    EXPECT_EQ(sigwaitinfo(&set, NULL), SIGUSR1);
}
