/* Timers and asynchronous I/O, for which glibc starts threads of its own. */
#include "test/preload/recorder.h"

#include <aio.h>
#include <fcntl.h>
#include <sys/time.h>

static atomic_int notified;

static void notify(union sigval value)
{
    EXPECT(value.sival_int == 42 && gettid() != getpid());
    notified++;
}

static const struct sigevent by_thread = {
    .sigev_notify = SIGEV_THREAD, .sigev_notify_function = notify, .sigev_value.sival_int = 42};

static timer_t start_timer(clockid_t clock, struct sigevent event, long interval_ns)
{
    timer_t timer;
    EXPECT(timer_create(clock, &event, &timer) == 0);
    EXPECT(!timer_settime(timer, 0, &(struct itimerspec){{0, interval_ns}, {0, 2000000}}, NULL));
    return timer;
}

TEST(a_timer_can_start_a_thread_at_each_tick)
{
    timer_t timer = start_timer(CLOCK_MONOTONIC, by_thread, 2000000);
    AWAIT(notified >= 5);
    EXPECT(timer_delete(timer) == 0);
}

THREAD(time_self)
{
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID,
                             .sigev_signo = SIGRTMIN,
                             .sigev_value.sival_int = 42,
                             ._sigev_un._tid = gettid()};
    timer_t timer = start_timer((clockid_t)(long)arg, event, 0);
    while (!recorded.count)
        if ((long)arg == CLOCK_MONOTONIC)
            sleep_ms(1);
    EXPECT(pthread_equal(recorded.thread, pthread_self()) && timer_delete(timer) == 0);
    return NULL;
}

TEST_LOOP(a_timer_on_the_wall_or_cpu_clock_can_signal_one_thread, 2)
{
    handle(SIGRTMIN, record, 0);
    finish(start(time_self, (void *)(long)(_i ? CLOCK_THREAD_CPUTIME_ID : CLOCK_MONOTONIC)));
    EXPECT(recorded.info.si_code == SI_TIMER && recorded.info.si_value.sival_int == 42);
}

enum { FAST_NS = 1000, TAKES = 20 };

static struct sigevent to_caller_or_process(bool to_process)
{
    return (struct sigevent){.sigev_notify = to_process ? SIGEV_SIGNAL : SIGEV_THREAD_ID,
                             .sigev_signo = SIGRTMIN,
                             ._sigev_un._tid = gettid()};
}

THREAD(count_periods)
{
    sigset_t set = set_of(SIGRTMIN);
    double before_start = seconds_on(CLOCK_MONOTONIC), before_last = 0, periods = 0;
    timer_t timer = start_timer(CLOCK_MONOTONIC, to_caller_or_process(arg), FAST_NS);
    double after_start = seconds_on(CLOCK_MONOTONIC);
    for (int take = 0; take < TAKES; take++) {
        siginfo_t info;
        sleep_ms(1);
        before_last = seconds_on(CLOCK_MONOTONIC);
        EXPECT(sigwaitinfo(&set, &info) == SIGRTMIN && timer_getoverrun(timer) == info.si_overrun);
        periods += 1 + info.si_overrun;
    }
    /* start_timer's first expiry comes after 2 ms. */
    double counted = 2e-3 + periods * FAST_NS / 1e9;
    EXPECT(counted >= before_last - after_start);
    EXPECT(counted <= seconds_on(CLOCK_MONOTONIC) - before_start + FAST_NS / 1e9);
    struct itimerspec setting;
    EXPECT(timer_gettime(timer, &setting) == 0 && setting.it_interval.tv_nsec == FAST_NS);
    EXPECT(timer_settime(timer, 0, &(struct itimerspec){0}, &setting) == 0);
    EXPECT(setting.it_interval.tv_nsec == FAST_NS && setting.it_value.tv_nsec <= FAST_NS);
    EXPECT(timer_delete(timer) == 0);
    return NULL;
}

TEST_LOOP(a_very_fast_timer_counts_every_period, 2)
{
    mask(SIG_BLOCK, SIGRTMIN);
    finish(start(count_periods, (void *)(long)_i));
}

static timer_t fast_timer;

static void stop_after_some(int signal UNUSED, siginfo_t *info UNUSED, void *context UNUSED)
{
    if (++notified == TAKES)
        EXPECT(timer_settime(fast_timer, 0, &(struct itimerspec){0}, NULL) == 0);
}

THREAD(handle_fast_timer)
{
    struct sigevent event = to_caller_or_process((long)arg & 1);
    event.sigev_signo = (long)arg & 2 ? SIGALRM : SIGRTMIN;
    handle(event.sigev_signo, stop_after_some, 0);
    EXPECT(timer_create(CLOCK_MONOTONIC, &event, &fast_timer) == 0);
    EXPECT(!timer_settime(fast_timer, 0, &(struct itimerspec){{0, 100}, {0, 1000000}}, NULL));
    AWAIT(notified >= TAKES);
    sleep_ms(SETTLE_MS);
    EXPECT(notified < 2 * TAKES);
    return NULL;
}

TEST_LOOP(the_handler_of_a_very_fast_timer_gets_to_stop_it, 4)
{
    finish(start(handle_fast_timer, (void *)(long)_i));
}

THREAD(spin_for_ticks)
{
    while (recorded.count < 3)
        continue;
    return NULL;
}

TEST_LOOP(interval_timers_belong_to_the_program, 3)
{
    int timer = (int[]){ITIMER_REAL, ITIMER_VIRTUAL, ITIMER_PROF}[_i];
    int signal = (int[]){SIGALRM, SIGVTALRM, SIGPROF}[_i];
    struct itimerval old;
    handle(signal, record, 0);
    pthread_t thread = start(spin_for_ticks, NULL);
    EXPECT(setitimer(timer, &(struct itimerval){{0, 2000}, {0, 2000}}, &old) == 0);
    finish(thread);
    EXPECT(!timerisset(&old.it_value) && recorded.info.si_signo == signal);
    EXPECT(setitimer(timer, &(struct itimerval){{0, 0}, {0, 0}}, NULL) == 0);
}

static ssize_t await_request(struct aiocb *request)
{
    EXPECT(aio_suspend(&(const struct aiocb *){request}, 1, NULL) == 0 && !aio_error(request));
    return aio_return(request);
}

TEST(posix_aio_writes_and_syncs_a_file)
{
    char text[] = "hello", copy[sizeof text];
    struct aiocb request = {.aio_fildes = temporary_file(),
                            .aio_buf = text,
                            .aio_nbytes = sizeof text,
                            .aio_sigevent.sigev_notify = SIGEV_NONE};
    EXPECT(aio_write(&request) == 0 && await_request(&request) == sizeof text);
    EXPECT(aio_fsync(O_SYNC, &request) == 0 && await_request(&request) == 0);
    EXPECT(read(request.aio_fildes, copy, sizeof copy) == sizeof copy && strcmp(copy, text) == 0);
}

TEST(posix_aio_waits_for_a_pipe_and_notifies_by_thread)
{
    int ends[2];
    char byte = 0;
    EXPECT(pipe(ends) == 0);
    struct aiocb request = {
        .aio_fildes = ends[0], .aio_buf = &byte, .aio_nbytes = 1, .aio_sigevent = by_thread};
    EXPECT(aio_read(&request) == 0);
    sleep_ms(SETTLE_MS);
    EXPECT(aio_error(&request) == EINPROGRESS && write(ends[1], "x", 1) == 1);
    EXPECT(await_request(&request) == 1 && byte == 'x');
    AWAIT(notified == 1);
}
