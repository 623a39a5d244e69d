/* Where pending signals wait, and how many. */
#include "test/preload/recorder.h"

#include <poll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/signalfd.h>

THREAD(fill_own_queue)
{
    enum { LIMIT = 2000 };
    int queued = 0, error;
    sigset_t set = set_of(SIGRTMIN);
    mask(SIG_BLOCK, SIGRTMIN);
    EXPECT(setrlimit(RLIMIT_SIGPENDING, &(struct rlimit){LIMIT, LIMIT}) == 0);
    while (!(error = pthread_sigqueue(pthread_self(), SIGRTMIN, (union sigval){queued})))
        EXPECT(++queued <= LIMIT);
    EXPECT(error == EAGAIN && raise(SIGRTMIN) != 0);
    for (int i = 0; i < queued; i++) {
        siginfo_t info;
        EXPECT(sigwaitinfo(&set, &info) == SIGRTMIN && info.si_value.sival_int == i);
    }
    EXPECT(raise(SIGRTMIN) == 0);
    return NULL;
}

TEST(queued_signals_stop_at_the_limit)
{
    finish(start(fill_own_queue, NULL));
}

THREAD(unblock_and_find_only_what_the_process_has)
{
    int signal = (int)(long)arg;
    mask(SIG_UNBLOCK, signal);
    sleep_ms(1);
    EXPECT(recorded.count == 1 && recorded.info.si_value.sival_int == 2);
    return NULL;
}

TEST_LOOP(a_signal_for_main_from_before_the_first_thread_stays_its_own, 2)
{
    long signal = _i ? SIGRTMIN : SIGUSR1;
    handle((int)signal, record, 0);
    mask(SIG_BLOCK, (int)signal);
    EXPECT(pthread_sigqueue(pthread_self(), signal, (union sigval){1}) == 0);
    EXPECT(sigqueue(getpid(), signal, (union sigval){2}) == 0);
    finish(start(unblock_and_find_only_what_the_process_has, (void *)signal));
    mask(SIG_UNBLOCK, (int)signal);
    EXPECT(recorded.count == 2 && recorded.info.si_value.sival_int == 1);
}

THREAD(read_own_signal_by_descriptor)
{
    sigset_t set = set_of(SIGUSR1);
    struct signalfd_siginfo info;
    EXPECT(raise(SIGUSR1) == 0);
    EXPECT(read(signalfd(-1, &set, SFD_NONBLOCK), &info, sizeof info) == sizeof info);
    return NULL;
}

TEST(a_new_signalfd_reads_what_was_already_pending)
{
    mask(SIG_BLOCK, SIGUSR1);
    finish(start(read_own_signal_by_descriptor, NULL));
}

static atomic_bool polled;

THREAD(signal_process_and_change_mask)
{
    while (!polled) {
        mask(SIG_BLOCK, SIGUSR1);
        usleep(1000);
        EXPECT(kill(getpid(), SIGUSR1) == 0);
        mask(SIG_UNBLOCK, SIGUSR1);
    }
    return NULL;
}

/* Either end is right. A poll that began again whenever the other thread took the signal would have
 * none. */
TEST(a_poll_ends_although_another_thread_may_take_its_signal)
{
    handle(SIGUSR1, record, 0);
    pthread_t thread = start(signal_process_and_change_mask, NULL);
    for (int round = 0; round < 5; round++)
        EXPECT(poll(NULL, 0, 100) == 0 || errno == EINTR);
    polled = true;
    finish(thread);
}

enum { WAITERS = 20 };
static atomic_int taken;

THREAD(take_one)
{
    sigset_t set = set_of(SIGRTMIN);
    /* Some leave without a signal, and must not take the others' watch with them. */
    if ((long)arg % 2) {
        EXPECT_ERROR(sigtimedwait(&set, NULL, &(struct timespec){0, 1000000}), EAGAIN);
    } else {
        /* The kernel gives EINTR to a thread that it woke for a signal that another has taken. */
        EXPECT(TEMP_FAILURE_RETRY(sigwaitinfo(&set, NULL)) == SIGRTMIN);
        taken++;
    }
    return NULL;
}

TEST(each_of_many_waiters_gets_one_of_the_signals_for_the_process)
{
    pthread_t threads[2 * WAITERS];
    mask(SIG_BLOCK, SIGRTMIN);
    for (long i = COUNT(threads) - 1; i >= 0; i--)
        threads[i] = start(take_one, (void *)i);
    for (int i = 1; i < COUNT(threads); i += 2)
        finish(threads[i]);
    for (int i = 0; i < WAITERS; i++)
        EXPECT(kill(getpid(), SIGRTMIN) == 0);
    for (int i = 0; i < COUNT(threads); i += 2)
        finish(threads[i]);
    EXPECT(taken == WAITERS && !is_pending(SIGRTMIN));
}

THREAD(return_at_once)
{
    return NULL;
}

/* Leaves SIGUSR1 handled and blocked, in a process that has had a second thread. */
static void handle_and_block(void)
{
    handle(SIGUSR1, record, 0);
    finish(start(return_at_once, NULL));
    mask(SIG_BLOCK, SIGUSR1);
}

TEST(a_signal_from_another_process_is_handled_before_unblocking_returns)
{
    enum { ROUNDS = 300 };
    atomic_int *asked = mmap(NULL, 2 * sizeof *asked, PROT_READ | PROT_WRITE,
                             MAP_SHARED | MAP_ANONYMOUS, -1, 0),
               *sent = asked + 1;
    pid_t receiver = getpid(), sender = fork();
    if (!sender) {
        for (; *sent < ROUNDS && getppid() == receiver; usleep(1))
            if (*asked > *sent && !kill(receiver, SIGUSR1))
                ++*sent;
        _exit(0);
    }
    handle_and_block();
    while (++*asked <= ROUNDS) {
        while (*sent < *asked)
            sched_yield();
        EXPECT(recorded.count == *sent - 1);
        mask(SIG_UNBLOCK, SIGUSR1);
        EXPECT(recorded.count == *sent);
        mask(SIG_BLOCK, SIGUSR1);
    }
    EXPECT(!finish_child(sender));
}

static void signal_parent(void)
{
    EXPECT(!kill(getppid(), SIGUSR1));
}

TEST_LOOP(a_blocked_signal_waits_when_its_handler_is_replaced, 2)
{
    sigset_t set = set_of(SIGUSR1);
    struct signalfd_siginfo info;
    handle_and_block();
    int fd = _i ? signalfd(-1, &set, 0) : -1;
    EXPECT(_i || signal(SIGUSR1, SIG_DFL) != SIG_ERR);
    EXPECT(!finish_child(start_child(signal_parent)) && is_pending(SIGUSR1));
    EXPECT(_i ? read(fd, &info, sizeof info) == sizeof info : sigwaitinfo(&set, NULL) == SIGUSR1);
}
