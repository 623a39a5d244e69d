/* Calls that wait for a signal. */
#include "test/differential/scenario.h"

#include <sys/signalfd.h>

static bool is_blocked(int number)
{
    sigset_t mask;
    EXPECT_OK(pthread_sigmask(SIG_BLOCK, NULL, &mask));
    return sigismember(&mask, number);
}

SCENARIO(sigwait_waits)
{
    sigset_t set = block_signal(SIGUSR1);
    int number = 0;
    cue_signal(SIGUSR1);
    EXPECT_OK(PARKS(sigwait(&set, &number)));
    EXPECT_EQ(number, SIGUSR1);
}

static void queue_value(int value)
{
    EXPECT_OK(sigqueue(getpid(), SIGRTMIN, (union sigval){.sival_int = value}));
}

SCENARIO(sigwaitinfo_and_sigtimedwait_give_queued_values_in_order)
{
    sigset_t set = block_signal(SIGRTMIN);
    struct timespec long_time = span_ms(LONG_MS);
    siginfo_t info;
    cue(queue_value, 1);
    cue(queue_value, 2);
    EXPECT_EQ(PARKS(sigwaitinfo(&set, &info)), SIGRTMIN);
    EXPECT(info.si_code == SI_QUEUE && info.si_value.sival_int == 1 && info.si_pid == getpid());
    EXPECT_EQ(sigwaitinfo(&set, &info), SIGRTMIN);
    EXPECT_EQ(info.si_value.sival_int, 2);
    cue(queue_value, 3);
    EXPECT_EQ(PARKS(sigtimedwait(&set, &info, &long_time)), SIGRTMIN);
    EXPECT_EQ(info.si_value.sival_int, 3);
}

SCENARIO(sigtimedwait_times_out_and_leaves_other_signals)
{
    sigset_t set = block_signal(SIGUSR1), other = block_signal(SIGUSR2);
    struct timespec short_time = span_ms(SHORT_MS), no_time = {0};
    EXPECT_FAILS(sigtimedwait(&set, NULL, &no_time), EAGAIN);
    cue_signal(SIGUSR2);
    EXPECT_FAILS(PARKS_FOR(SHORT_MS, sigtimedwait(&set, NULL, &short_time)), EAGAIN);
    EXPECT_EQ(sigtimedwait(&other, NULL, &no_time), SIGUSR2);
}

SCENARIO(signalfd_read_waits)
{
    sigset_t set = block_signal(SIGUSR1);
    int fd = MUST(signalfd(-1, &set, 0));
    struct signalfd_siginfo infos[2];
    cue_signal(SIGUSR1);
    EXPECT_EQ(PARKS(read(fd, infos, sizeof infos)), sizeof infos[0]);
    EXPECT_EQ(infos[0].ssi_signo, SIGUSR1);
}

/* Blocks and counts SIGUSR1, and returns a mask that lets it in. */
static sigset_t hold_back_sigusr1(void)
{
    sigset_t none;
    sigemptyset(&none);
    count_signal(SIGUSR1);
    block_signal(SIGUSR1);
    return none;
}

SCENARIO(sigsuspend_waits_for_a_handler)
{
    sigset_t none = hold_back_sigusr1();
    cue_signal(SIGUSR1);
    EXPECT_FAILS(PARKS(sigsuspend(&none)), EINTR);
    EXPECT(signals_handled == 1 && is_blocked(SIGUSR1));
}

SCENARIO_LOOP(signal_that_a_mask_lets_in_ends_a_poll, MASKED_POLLS)
{
    sigset_t none = hold_back_sigusr1();
    int idle = link_open(PIPE).in;
    expect_case(poll_names[variant], "");
    cue_signal(SIGUSR1);
    EXPECT_FAILS(PARKS(poll_as(variant, idle, POLLIN, -1, &none)), EINTR);
    EXPECT(signals_handled == 1 && is_blocked(SIGUSR1));
    EXPECT_OK(raise(SIGUSR1));
    EXPECT_FAILS(poll_as(variant, idle, POLLIN, LONG_MS, &none), EINTR);
    EXPECT_EQ(signals_handled, 2);
}

SCENARIO_LOOP(signal_that_a_mask_keeps_out_stays_pending, MASKED_POLLS)
{
    count_signal(SIGUSR1);
    sigset_t set = block_signal(SIGUSR1);
    link_t link = link_open(PIPE);
    expect_case(poll_names[variant], "");
    cue_signal(SIGUSR1);
    cue_write(link.out, "x");
    EXPECT_EQ(PARKS(poll_as(variant, link.in, POLLIN, -1, &set)), 1);
    EXPECT_EQ(signals_handled, 0);
    EXPECT_EQ(sigwaitinfo(&set, NULL), SIGUSR1);
}

static void expect_sigusr1_blocked(int fd)
{
    EXPECT(is_blocked(SIGUSR1));
    send_text(fd, "x");
}

SCENARIO_LOOP(mask_of_a_poll_does_not_reach_other_actors, MASKED_POLLS)
{
    sigset_t none = hold_back_sigusr1();
    link_t link = link_open(PIPE);
    cue(expect_sigusr1_blocked, link.out);
    EXPECT_EQ(PARKS(poll_as(variant, link.in, POLLIN, -1, &none)), 1);
}

SCENARIO(ignored_signal_does_not_end_a_masked_poll)
{
    sigset_t none = hold_back_sigusr1();
    link_t link = link_open(PIPE);
    block_signal(SIGWINCH);
    cue_signal(SIGWINCH);
    cue_write(link.out, "x");
    EXPECT_EQ(PARKS(poll_as(PPOLL, link.in, POLLIN, -1, &none)), 1);
}

static pthread_t pauser;
static int pause_ended;

/* One signal could come before the pause has begun. */
static void signal_the_pauser(int number)
{
    for (; !count_add(&pause_ended, 0); let_others_run())
        EXPECT_OK(pthread_kill(pauser, number));
}

static int pause_once(void)
{
    int result = pause();
    count_add(&pause_ended, 1);
    return result;
}

SCENARIO(pause_waits_for_a_handler)
{
    count_signal(SIGUSR1);
    pauser = pthread_self();
    cue(signal_the_pauser, SIGUSR1);
    EXPECT_FAILS(PARKS(pause_once()), EINTR);
    EXPECT_GE(signals_handled, 1);
}
