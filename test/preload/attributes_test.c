/* What the kernel keeps for each thread and finds by its id: name, affinity, priority, CPU time. */
#include "test/preload/support.h"

#include <sched.h>
#include <semaphore.h>
#include <sys/prctl.h>
#include <sys/resource.h>

static atomic_int other_tid;
static atomic_bool released;

/* Runs the function `arg`, if any, once released. */
THREAD(stand_by)
{
    other_tid = gettid();
    AWAIT(released);
    if (arg)
        ((void (*)(void))arg)();
    return NULL;
}

static pthread_t start_other(void (*last_words)(void))
{
    pthread_t thread = start(stand_by, (void *)last_words);
    AWAIT(other_tid);
    return thread;
}

static void finish_other(pthread_t thread)
{
    released = true;
    finish(thread);
}

static bool is_named(pthread_t thread, const char *expected)
{
    char name[16];
    return pthread_getname_np(thread, name, sizeof name) == 0 && strcmp(name, expected) == 0;
}

static void rename_self(void)
{
    EXPECT(is_named(pthread_self(), "given"));
    EXPECT(prctl(PR_SET_NAME, "a name that is too long") == 0);
    EXPECT(is_named(pthread_self(), "a name that is "));
}

TEST(names_are_inherited_and_per_thread)
{
    EXPECT(pthread_setname_np(pthread_self(), "parent") == 0);
    pthread_t other = start_other(rename_self);
    EXPECT(is_named(other, "parent"));
    EXPECT(pthread_setname_np(other, "given") == 0 && is_named(other, "given"));
    finish_other(other);
    EXPECT(is_named(pthread_self(), "parent"));
}

static cpu_set_t one_cpu;

static bool has_affinity(pthread_t thread, const cpu_set_t *expected)
{
    cpu_set_t set;
    return pthread_getaffinity_np(thread, sizeof set, &set) == 0 && CPU_EQUAL(&set, expected);
}

THREAD(expect_one_cpu)
{
    EXPECT(has_affinity(pthread_self(), &one_cpu));
    return NULL;
}

static void pass_affinity_on(void)
{
    finish(start(expect_one_cpu, NULL));
}

TEST(affinity_is_inherited_and_per_thread)
{
    cpu_set_t all;
    EXPECT(sched_getaffinity(0, sizeof all, &all) == 0);
    pthread_t other = start_other(pass_affinity_on);
    EXPECT(pthread_setaffinity_np(other, sizeof one_cpu, &one_cpu) == EINVAL);
    int cpu = sched_getcpu();
    CPU_SET(cpu, &one_cpu);
    EXPECT(pthread_setaffinity_np(other, sizeof one_cpu, &one_cpu) == 0);
    EXPECT(has_affinity(other, &one_cpu));
    finish_other(other);

    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setaffinity_np(&attributes, sizeof one_cpu, &one_cpu);
    EXPECT(pthread_create(&other, &attributes, expect_one_cpu, NULL) == 0);
    finish(other);
    EXPECT(has_affinity(pthread_self(), &all));
}

static void expect_lowest_priority(void)
{
    EXPECT(getpriority(PRIO_PROCESS, 0) == 19 && sched_getscheduler(0) == SCHED_BATCH);
}

TEST(priority_and_policy_are_per_thread)
{
    int nice = getpriority(PRIO_PROCESS, 0), policy = sched_getscheduler(0);
    pthread_t other = start_other(expect_lowest_priority);
    EXPECT(setpriority(PRIO_PROCESS, other_tid, 19) == 0);
    EXPECT(pthread_setschedparam(other, SCHED_BATCH, &(struct sched_param){0}) == 0);
    EXPECT(pthread_setschedparam(other, SCHED_OTHER, &(struct sched_param){5}) == EINVAL);
    EXPECT(getpriority(PRIO_PROCESS, other_tid) == 19);
    EXPECT(sched_getscheduler(other_tid) == SCHED_BATCH);
    finish_other(other);
    EXPECT(getpriority(PRIO_PROCESS, 0) == nice && sched_getscheduler(0) == policy);
}

TEST(the_id_of_a_finished_thread_names_nobody)
{
    pthread_t other = start_other(NULL);
    EXPECT(tgkill(getpid(), other_tid, 0) == 0);
    finish_other(other);
    AWAIT(tgkill(getpid(), other_tid, 0) == -1);
    EXPECT(errno == ESRCH);
    EXPECT_ERROR(sched_getscheduler(other_tid), ESRCH);
}

/* The main thread waits on this, since polling would use processor time of its own. */
static sem_t computed;

THREAD(compute_then_stand_by)
{
    while (seconds_on(CLOCK_THREAD_CPUTIME_ID) < 0.5)
        continue;
    EXPECT(sem_post(&computed) == 0);
    return stand_by(NULL);
}

THREAD(expect_a_fresh_clock)
{
    EXPECT(seconds_on(CLOCK_THREAD_CPUTIME_ID) < 0.3);
    return NULL;
}

TEST(cpu_time_is_charged_to_the_thread_that_used_it)
{
    clockid_t clock;
    struct timespec resolution;
    double own = seconds_on(CLOCK_THREAD_CPUTIME_ID);
    EXPECT(sem_init(&computed, 0, 0) == 0);
    pthread_t other = start(compute_then_stand_by, NULL);
    EXPECT(sem_wait(&computed) == 0);
    AWAIT(other_tid);
    EXPECT(pthread_getcpuclockid(other, &clock) == 0 && clock_getres(clock, &resolution) == 0);
    EXPECT(seconds_on(clock) >= 0.5 && seconds_on(CLOCK_PROCESS_CPUTIME_ID) >= 0.5);
    EXPECT(seconds_on(CLOCK_THREAD_CPUTIME_ID) - own < 0.3);
    finish(start(expect_a_fresh_clock, NULL));
    finish_other(other);
}
