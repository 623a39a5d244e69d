/* Threads that compute, block, signal, cancel, spawn and change their rights, all at once. Each
 * round is a new process, because some things happen only once in a process's life. */
#include "test/preload/support.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <semaphore.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>

enum { WORKERS = 6, STEPS = 40 };

static unsigned round_seed;
static pthread_t main_thread, workers[WORKERS];
static pthread_barrier_t all_workers;
static pthread_mutex_t counting = PTHREAD_MUTEX_INITIALIZER;
/* On kernel threads, glibc hangs if a cancel lands in its handler for a change of ids. */
static pthread_rwlock_t ids = PTHREAD_RWLOCK_INITIALIZER;
static long counted;
static atomic_long expected;
static atomic_int heard;

static void hear(int signal UNUSED, siginfo_t *info UNUSED, void *context UNUSED)
{
    heard++;
}

static void rounds_run(int count, void (*round)(void))
{
    const char *seed = getenv("TEST_SEED");
    for (int i = 0; i < count; i++) {
        round_seed = (seed ? strtoul(seed, NULL, 10) : 1) * 1000 + i;
        int status = finish_child(start_child(round));
        ck_assert_msg(!status, "status %d with seed %u", status, round_seed);
    }
}

static void spin_for(double seconds)
{
    for (double end = seconds_on(CLOCK_MONOTONIC) + seconds; seconds_on(CLOCK_MONOTONIC) < end;)
        continue;
}

/* Gives the thread something that only a kernel thread of its own can have. */
static void timer_give(pid_t thread)
{
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGUSR1};
    event._sigev_un._tid = thread;
    timer_t timer;
    EXPECT(!timer_create(CLOCK_MONOTONIC, &event, &timer) && !timer_delete(timer));
}

static void spawn_true(void)
{
    pid_t child;
    EXPECT(
        !posix_spawn(&child, "/bin/true", NULL, NULL, (char *[]){"true", NULL}, (char *[]){NULL}));
    EXPECT(!finish_child(child));
}

THREAD(wait_to_be_cancelled)
{
    if ((long)arg & 1)
        timer_give(gettid());
    for (;; pthread_testcancel())
        (long)arg & 2 ? spin_for(1e-4) : (void)pause();
    return NULL;
}

static void filter_install(void)
{
    struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    EXPECT(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    EXPECT(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){1, &allow}));
}

static void step(unsigned *seed)
{
    int choice = rand_r(seed) % 13, detail = rand_r(seed);
    pid_t child;
    pthread_t thread;
    switch (choice) {
    case 0:
        spin_for(detail % 2000 * 1e-6);
        break;
    case 1:
        usleep(detail % 300);
        break;
    case 2:
        pthread_mutex_lock(&counting);
        long seen = counted;
        detail & 1 ? (void)sched_yield() : spin_for(detail % 500 * 1e-6);
        counted = seen + 1;
        pthread_mutex_unlock(&counting);
        expected++;
        break;
    case 3:
        EXPECT(!pthread_kill(workers[detail % WORKERS], detail & 8 ? SIGUSR1 : SIGRTMIN));
        break;
    case 4:
        EXPECT(!kill(getpid(), SIGUSR1));
        break;
    case 5:
        mask(detail & 1 ? SIG_BLOCK : SIG_UNBLOCK, SIGUSR1);
        break;
    case 6:
        thread = start(wait_to_be_cancelled, (void *)(long)detail);
        usleep(detail % 100);
        pthread_rwlock_rdlock(&ids);
        EXPECT(!pthread_cancel(thread) && finish(thread) == PTHREAD_CANCELED);
        pthread_rwlock_unlock(&ids);
        break;
    case 7:
        if (detail % 4 == 0)
            timer_give(detail & 4 ? gettid() : getpid());
        break;
    case 8:
        if (detail % 4 == 0)
            spawn_true();
        break;
    case 9:
        if (detail % 4 == 0 && !(child = fork()))
            _exit(0);
        EXPECT(detail % 4 || !finish_child(child));
        break;
    case 10:
        pthread_rwlock_wrlock(&ids);
        EXPECT(!setgid(getgid()));
        pthread_rwlock_unlock(&ids);
        break;
    case 11:
        EXPECT(!pthread_setname_np(detail & 1 ? main_thread : pthread_self(), "turmoil"));
        break;
    default:
        if (detail % 8 == 0)
            EXPECT(!prctl(PR_SET_TIMERSLACK, 1000 + detail % 1000));
        if (detail % 8 == 1 && round_seed % 3 == 0)
            filter_install();
    }
}

THREAD(work)
{
    unsigned seed = round_seed * WORKERS + (long)arg;
    pthread_barrier_wait(&all_workers);
    for (int i = 0; i < STEPS; i++)
        step(&seed);
    pthread_barrier_wait(&all_workers);
    return NULL;
}

static void turmoil(void)
{
    main_thread = pthread_self();
    handle(SIGUSR1, hear, SA_RESTART);
    handle(SIGRTMIN, hear, SA_RESTART);
    handle(SIGALRM, hear, SA_RESTART);
    handle(SIGPROF, hear, SA_RESTART);
    /* An emulated machine would do nothing but take these signals. */
    long period = runner_is_slow() ? 10000 : 700;
    const struct itimerval often = {{0, period}, {0, period}};
    EXPECT(!setitimer(ITIMER_REAL, &often, NULL) && !setitimer(ITIMER_PROF, &often, NULL));
    pthread_barrier_init(&all_workers, NULL, WORKERS + 1);
    for (long i = 0; i < WORKERS; i++)
        workers[i] = start(work, (void *)i);
    pthread_barrier_wait(&all_workers);
    pthread_barrier_wait(&all_workers);
    for (int i = 0; i < WORKERS; i++)
        finish(workers[i]);
    EXPECT(counted == expected && heard);
}

TEST(threads_that_do_everything_at_random_all_finish)
{
    rounds_run(9, turmoil);
}

static atomic_bool stopping;

THREAD(spawn_until_stopped)
{
    while (!stopping)
        spawn_true();
    return NULL;
}

TEST(ids_change_while_other_threads_spawn)
{
    pthread_t spawners[] = {start(spawn_until_stopped, NULL), start(spawn_until_stopped, NULL)};
    for (int i = 0; i < 100; i++)
        EXPECT(!setgid(getgid()));
    stopping = true;
    for (int i = 0; i < COUNT(spawners); i++)
        finish(spawners[i]);
}

static sem_t ping, pong;

THREAD(answer_under_a_timer)
{
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGUSR1};
    event._sigev_un._tid = gettid();
    timer_t timer;
    EXPECT(!timer_create(CLOCK_MONOTONIC, &event, &timer));
    EXPECT(!timer_settime(timer, 0, &(struct itimerspec){{0, 100000}, {0, 100000}}, NULL));
    while (!stopping) {
        while (sem_wait(&ping))
            continue;
        EXPECT(getppid() > 0);
        sem_post(&pong);
    }
    EXPECT(!timer_delete(timer));
    return NULL;
}

TEST(a_signal_that_comes_with_a_wake_up_is_handled)
{
    handle(SIGUSR1, hear, SA_RESTART);
    pthread_t thread = start(answer_under_a_timer, NULL);
    while (heard < 300) {
        sem_post(&ping);
        sem_wait(&pong);
    }
    stopping = true;
    sem_post(&ping);
    finish(thread);
}

THREAD(give_main_a_timer)
{
    timer_give(getpid());
    return NULL;
}

static void main_gets_timers(void)
{
    run_threads(3, give_main_a_timer);
    filter_install();
}

TEST(several_threads_aim_a_timer_at_the_main_one)
{
    rounds_run(40, main_gets_timers);
}

static long resident_pages(void)
{
    char text[128] = "";
    int fd = open("/proc/self/statm", O_RDONLY);
    EXPECT(read(fd, text, sizeof text - 1) > 0 && !close(fd));
    return strtol(strchr(text, ' '), NULL, 10);
}

THREAD(read_for_ever)
{
    timer_give(gettid());
    sem_post(&pong);
    char byte;
    EXPECT(read((int)(long)arg, &byte, 1) == 1);
    return NULL;
}

TEST(signals_to_a_thread_that_stays_in_one_call_take_no_memory)
{
    int ends[2];
    EXPECT(!pipe(ends));
    handle(SIGUSR1, hear, SA_RESTART);
    pthread_t thread = start(read_for_ever, (void *)(long)ends[0]);
    sem_wait(&pong);
    long before = resident_pages();
    for (int i = 0; i < 200000; i++)
        EXPECT(!pthread_kill(thread, SIGUSR1));
    EXPECT(resident_pages() - before < 512);
    EXPECT(write(ends[1], "", 1) == 1);
    finish(thread);
}

THREAD(leave_rubbish_as_robust_list)
{
    static struct robust_list_head head;
    struct robust_list *nowhere = (struct robust_list *)64;
    static struct robust_list entry = {&head.list};
    const struct robust_list_head heads[] = {
        {.list = {nowhere}},
        {.list = {&head.list}, .list_op_pending = nowhere},
        {.list = {&entry}, .futex_offset = -(long)&entry},
    };
    head = heads[(long)arg % COUNT(heads)];
    EXPECT(!syscall(SYS_set_robust_list, (long)arg < COUNT(heads) ? &head.list : nowhere,
                    sizeof head));
    return NULL;
}

TEST_LOOP(a_thread_may_end_with_a_broken_robust_list, 4)
{
    finish(start(leave_rubbish_as_robust_list, (void *)(long)_i));
}
