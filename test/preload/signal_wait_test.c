/* Calls that wait for a signal. */
#include "test/preload/recorder.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/signalfd.h>

enum { VALUE = 42 };

static sigset_t wanted;
static atomic_bool returned;

THREAD(by_sigwait)
{
    int signal;
    EXPECT(sigwait(&wanted, &signal) == 0 && signal == SIGTERM);
    return NULL;
}

THREAD(by_sigwaitinfo)
{
    siginfo_t info;
    EXPECT(sigwaitinfo(&wanted, &info) == SIGTERM && info.si_value.sival_int == VALUE);
    return NULL;
}

THREAD(by_sigtimedwait)
{
    EXPECT(sigtimedwait(&wanted, NULL, &(struct timespec){60, 0}) == SIGTERM);
    return NULL;
}

static void read_signal(int fd)
{
    struct signalfd_siginfo info;
    EXPECT(read(fd, &info, sizeof info) == sizeof info && info.ssi_signo == SIGTERM);
    EXPECT(info.ssi_int == VALUE && (pid_t)info.ssi_pid == getpid());
}

THREAD(by_signalfd)
{
    read_signal(signalfd(-1, &wanted, 0));
    return NULL;
}

THREAD(by_polling_signalfd)
{
    int fd = signalfd(-1, &wanted, SFD_NONBLOCK);
    EXPECT(poll(&(struct pollfd){fd, POLLIN, 0}, 1, -1) == 1);
    read_signal(fd);
    EXPECT_ERROR(read(fd, &(struct signalfd_siginfo){0}, sizeof(struct signalfd_siginfo)), EAGAIN);
    return NULL;
}

THREAD(by_epoll_on_signalfd)
{
    int fd = signalfd(-1, &wanted, SFD_NONBLOCK), epoll = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN};
    EXPECT(!epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event) && epoll_wait(epoll, &event, 1, -1) == 1);
    read_signal(fd);
    return NULL;
}

static thread_fn *const takers[] = {by_sigwait,  by_sigwaitinfo,      by_sigtimedwait,
                                    by_signalfd, by_polling_signalfd, by_epoll_on_signalfd};

static pthread_t start_taker(int index)
{
    wanted = set_of(SIGTERM);
    mask(SIG_BLOCK, SIGTERM);
    pthread_t thread = start(takers[index], NULL);
    sleep_ms(SETTLE_MS);
    return thread;
}

TEST_LOOP(a_thread_takes_a_signal_sent_to_the_process, COUNT(takers))
{
    pthread_t thread = start_taker(_i);
    EXPECT(sigqueue(getpid(), SIGTERM, (union sigval){.sival_int = VALUE}) == 0);
    finish(thread);
    EXPECT(!is_pending(SIGTERM));
}

TEST_LOOP(a_thread_takes_a_signal_sent_to_itself, COUNT(takers))
{
    pthread_t thread = start_taker(_i);
    EXPECT(pthread_sigqueue(thread, SIGTERM, (union sigval){.sival_int = VALUE}) == 0);
    finish(thread);
}

TEST(sigtimedwait_times_out_and_takes_pending_signals_lowest_first)
{
    sigfillset(&wanted);
    pthread_sigmask(SIG_BLOCK, &wanted, NULL);
    EXPECT_ERROR(sigtimedwait(&wanted, NULL, &(struct timespec){0, 1000000}), EAGAIN);
    EXPECT(raise(SIGRTMIN) == 0 && raise(SIGHUP) == 0);
    EXPECT(sigtimedwait(&wanted, NULL, &(struct timespec){0, 0}) == SIGHUP);
    EXPECT(sigtimedwait(&wanted, NULL, &(struct timespec){0, 0}) == SIGRTMIN);
}

static int wait_with_mask(long way, const sigset_t *set)
{
    switch (way) {
    case 0:
        return sigsuspend(set);
    case 1:
        return ppoll(NULL, 0, NULL, set);
    case 2:
        return pselect(0, NULL, NULL, NULL, NULL, set);
    default:
        return epoll_pwait(epoll_create1(0), &(struct epoll_event){0}, 1, -1, set);
    }
}

THREAD(wait_unmasked)
{
    sigset_t other = set_of(SIGUSR2);
    EXPECT_ERROR(wait_with_mask((long)arg, &other), EINTR);
    EXPECT(recorded.count == 1 && pthread_equal(recorded.thread, pthread_self()));
    EXPECT(sigismember(&recorded.mask, SIGUSR2) && is_blocked(SIGUSR1) && !is_blocked(SIGUSR2));
    return NULL;
}

TEST_LOOP(a_temporary_mask_admits_a_signal_sent_before_or_during_the_wait, 8)
{
    handle(SIGUSR1, record, SA_RESTART);
    mask(SIG_BLOCK, SIGUSR1);
    if (_i % 2)
        kill(getpid(), SIGUSR1);
    pthread_t thread = start(wait_unmasked, (void *)(long)(_i / 2));
    sleep_ms(SETTLE_MS);
    if (_i % 2 == 0)
        kill(getpid(), SIGUSR1);
    finish(thread);
}

THREAD(sleep_a_minute)
{
    struct timespec left;
    EXPECT_ERROR(nanosleep(&(struct timespec){60, 0}, &left), EINTR);
    EXPECT(left.tv_sec > 30 && left.tv_sec <= 60);
    EXPECT_ERROR(pause(), EINTR);
    returned = true;
    return NULL;
}

TEST(sleeps_are_never_restarted_and_tell_the_time_left)
{
    handle(SIGUSR1, record, SA_RESTART);
    pthread_t thread = start(sleep_a_minute, NULL);
    for (; !returned; sleep_ms(1))
        pthread_kill(thread, SIGUSR1);
    finish(thread);
}

THREAD(end_at_once)
{
    return NULL;
}

static void terminate_parent(void)
{
    EXPECT(!kill(getppid(), SIGTERM));
}

static void block_a_fatal_signal(void)
{
    EXPECT(signal(SIGTERM, SIG_DFL) != SIG_ERR);
    finish(start(end_at_once, NULL));
    mask(SIG_BLOCK, SIGTERM);
    EXPECT(finish_child(start_child(terminate_parent)) == 0);
    sigset_t pending;
    EXPECT(!sigpending(&pending) && sigismember(&pending, SIGTERM));
}

TEST(a_child_can_block_a_signal_that_only_its_parent_handles)
{
    handle(SIGTERM, record, 0);
    finish(start(end_at_once, NULL));
    EXPECT(finish_child(start_child(block_a_fatal_signal)) == 0);
}
