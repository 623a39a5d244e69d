/* A crew of flows, each of which repeats one piece of ordinary work. The figure is for one piece.
 */
#include "bench/blocking/flow.h"
#include "bench/harness.h"

#include <fcntl.h>
#include <netdb.h>
#include <pthread.h>
#include <sched.h>
#include <spawn.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <unistd.h>

static void (*work)(void);
static flow_t *crew;
static long crew_size, repeats;

static pthread_barrier_t barrier;

static void meet_at_barrier(void)
{
    REQUIRE(pthread_barrier_wait(&barrier) <= 0);
}

static void read_small_file(void)
{
    char text[4096];
    int fd = open("/etc/passwd", O_RDONLY);
    REQUIRE(read(fd, text, sizeof text) > 0 && close(fd) == 0);
}

static void stat_file(void)
{
    struct stat status;
    REQUIRE(stat("/etc/passwd", &status) == 0);
}

static void lock_file(void)
{
    int fd = open("/etc/passwd", O_RDONLY);
    REQUIRE(flock(fd, LOCK_SH) == 0 && close(fd) == 0);
}

static void look_up_localhost(void)
{
    struct addrinfo *found, hints = {.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
    REQUIRE(getaddrinfo("localhost", NULL, &hints, &found) == 0);
    freeaddrinfo(found);
}

static void spawn_and_wait(void)
{
    pid_t child;
    int status;
    REQUIRE(posix_spawn(&child, "/bin/true", NULL, NULL, (char *[]){"true", NULL}, NULL) == 0);
    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
}

static void await_timerfd(void)
{
    uint64_t count;
    int fd = timerfd_create(CLOCK_MONOTONIC, 0);
    REQUIRE(timerfd_settime(fd, 0, &(struct itimerspec){.it_value = {0, 100000}}, NULL) == 0);
    REQUIRE(read(fd, &count, sizeof count) == sizeof count && close(fd) == 0);
}

static void yield_under_mutex(void)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    REQUIRE(pthread_mutex_lock(&mutex) == 0 && sched_yield() == 0);
    REQUIRE(pthread_mutex_unlock(&mutex) == 0);
}

static void yield_under_rwlock(void)
{
    static pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
    static unsigned turn;
    bool writes = __atomic_fetch_add(&turn, 1, __ATOMIC_RELAXED) % 8 == 0;
    REQUIRE((writes ? pthread_rwlock_wrlock : pthread_rwlock_rdlock)(&lock) == 0);
    REQUIRE(sched_yield() == 0 && pthread_rwlock_unlock(&lock) == 0);
}

static void *repeat(void *unused)
{
    for (long i = 0; i < repeats; i++)
        work();
    return unused;
}

static void crew_step(long rounds)
{
    repeats = rounds;
    for (long i = 0; i < crew_size; i++)
        flow_start(&crew[i], repeat, NULL);
    for (long i = 0; i < crew_size; i++)
        flow_join(crew[i]);
}

static void *time_crew(void *unused)
{
    crew = bench_array(crew_size, sizeof *crew);
    REQUIRE(pthread_barrier_init(&barrier, NULL, crew_size) == 0);
    bench_time(crew_step, crew_size);
    return unused;
}

#define CREW_CASE(piece)                                                                           \
    BENCH_CASE(piece, "FLOWS")                                                                     \
    {                                                                                              \
        work = piece;                                                                              \
        crew_size = size[0];                                                                       \
        flow_run(time_crew, NULL);                                                                 \
    }

CREW_CASE(meet_at_barrier)
CREW_CASE(read_small_file)
CREW_CASE(stat_file)
CREW_CASE(lock_file)
CREW_CASE(look_up_localhost)
CREW_CASE(spawn_and_wait)
CREW_CASE(await_timerfd)
CREW_CASE(yield_under_mutex)
CREW_CASE(yield_under_rwlock)
