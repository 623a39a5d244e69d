/* A thread that never blocks does not hold up the others. */
#include "test/preload/support.h"

#include <stdio.h>

enum { THREADS = 4 };

static atomic_int arrived;
static atomic_bool released;

static void spin(void)
{
    arrived++;
    while (!released)
        continue;
}

THREAD(spin_fast)
{
    spin();
    return NULL;
}

THREAD(spin_with_signals_blocked)
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, NULL);
    spin();
    return NULL;
}

static void spin_on_signal(int signal UNUSED, siginfo_t *info UNUSED, void *context UNUSED)
{
    spin();
}

THREAD(spin_in_a_handler)
{
    handle(SIGUSR1, spin_on_signal, 0);
    raise(SIGUSR1);
    return NULL;
}

THREAD(spin_on_system_calls)
{
    int fd = temporary_file();
    for (arrived++; !released;)
        EXPECT(getppid() > 0 && read(fd, &(char){0}, 1) == 0);
    return NULL;
}

/* Is often preempted while it holds one of libc's locks. */
THREAD(spin_inside_libc)
{
    for (arrived++; !released;) {
        char *text;
        long number = random();
        EXPECT(asprintf(&text, "%5000ld", number) == 5000 && atol(text) == number);
        free(text);
    }
    return NULL;
}

static thread_fn *const spinners[] = {spin_fast, spin_with_signals_blocked, spin_in_a_handler,
                                      spin_on_system_calls, spin_inside_libc};

static void sleep_among(thread_fn *spinner)
{
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        threads[i] = start(spinner, NULL);
    AWAIT(arrived == THREADS);
    sleep_ms(SETTLE_MS);
    EXPECT(fsync(temporary_file()) == 0);
    released = true;
    for (int i = 0; i < THREADS; i++)
        finish(threads[i]);
}

TEST_LOOP(a_sleeper_wakes_among_spinning_threads, COUNT(spinners))
{
    sleep_among(spinners[_i]);
}

THREAD(release_after_input)
{
    EXPECT(read(*(int *)arg, &(char){0}, 1) == 1);
    released = true;
    return NULL;
}

TEST(input_arrives_while_main_spins)
{
    int ends[2];
    EXPECT(pipe(ends) == 0);
    pthread_t thread = start(release_after_input, ends);
    sleep_ms(SETTLE_MS);
    EXPECT(write(ends[1], "x", 1) == 1);
    spin();
    finish(thread);
}

static void ignore_every_signal_and_spin(void)
{
    for (int number = 1; number <= SIGRTMAX; number++)
        signal(number, SIG_IGN);
    sleep_among(spin_fast);
}

TEST(ignoring_every_signal_does_not_stop_preemption)
{
    EXPECT(finish_child(start_child(ignore_every_signal_and_spin)) == 0);
}
