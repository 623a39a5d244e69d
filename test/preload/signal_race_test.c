/* Signals that arrive together, or with the end of a time slice. */
#include "test/preload/support.h"

#include <setjmp.h>
#include <sys/mman.h>
#include <sys/time.h>

enum { THREADS = 4, PAGE = 4096 };
#define BUSY_SECONDS 0.15

static bool busy_enough(void)
{
    return seconds_on(CLOCK_THREAD_CPUTIME_ID) > BUSY_SECONDS;
}

static char *forbidden;
static __thread char *volatile touched;
static __thread sigjmp_buf escape;

static void on_fault(int signal UNUSED, siginfo_t *info, void *context UNUSED)
{
    EXPECT(info->si_addr == touched);
    siglongjmp(escape, 1);
}

THREAD(fault_repeatedly)
{
    touched = forbidden + (long)arg;
    while (!busy_enough())
        for (volatile int i = 0; i < 100; i++)
            if (!sigsetjmp(escape, false))
                *touched = 1;
    return NULL;
}

TEST(threads_that_keep_faulting_each_see_their_own_fault)
{
    forbidden = mmap(NULL, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    handle(SIGSEGV, on_fault, SA_NODEFER);
    run_threads(THREADS, fault_repeatedly);
}

static atomic_int heard[NSIG];

static void hear(int signal, siginfo_t *info UNUSED, void *context UNUSED)
{
    heard[signal]++;
}

THREAD(compute)
{
    while (!busy_enough())
        for (volatile int i = 0; i < 100000; i++)
            continue;
    return NULL;
}

TEST(a_profiled_process_goes_on_hearing_signals)
{
    handle(SIGPROF, hear, SA_RESTART);
    handle(SIGALRM, hear, SA_RESTART);
    EXPECT(setitimer(ITIMER_PROF, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL) == 0);
    run_threads(THREADS, compute);
    EXPECT(setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 1000}}, NULL) == 0);
    AWAIT(heard[SIGALRM]);
    EXPECT(heard[SIGPROF] > 0);
}

enum { STORM = 5000 };

THREAD(flicker)
{
    while (heard[SIGRTMIN] < STORM) {
        mask(SIG_BLOCK, SIGRTMIN);
        mask(SIG_UNBLOCK, SIGRTMIN);
    }
    return NULL;
}

static pid_t receiver;

/* Should the receiver die, its id may soon be another process's. */
static void send_storm(void)
{
    for (int i = 0; i < STORM; i++)
        while (getppid() == receiver && sigqueue(receiver, SIGRTMIN, (union sigval){0})) {
            EXPECT(errno == EAGAIN);
            sleep_ms(1);
        }
}

TEST(a_storm_of_queued_signals_is_delivered_in_full)
{
    handle(SIGRTMIN, hear, SA_RESTART);
    mask(SIG_BLOCK, SIGRTMIN);
    receiver = getpid();
    pid_t sender = start_child(send_storm);
    run_threads(THREADS, flicker);
    EXPECT(finish_child(sender) == 0 && heard[SIGRTMIN] == STORM);
}
