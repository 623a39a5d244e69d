/* A crew of flows, each of which repeats one piece of ordinary work. The figure is for one piece.
 */
#include "bench/blocking/flow.h"
#include "bench/harness.h"

#include <dirent.h>
#include <fcntl.h>
#include <netdb.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/timerfd.h>
#include <sys/un.h>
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

static void *do_nothing(void *unused)
{
    return unused;
}

static void fork_and_start_thread(void)
{
    int status;
    pthread_t thread;
    pid_t child = fork();
    if (!child)
        _exit(pthread_create(&thread, NULL, do_nothing, NULL) || pthread_join(thread, NULL));
    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
}

static void list_folder(void)
{
    DIR *folder = opendir("/etc");
    int count = 0;
    while (folder && readdir(folder))
        count++;
    REQUIRE(count > 2 && closedir(folder) == 0);
}

static void sleep_briefly(void)
{
    REQUIRE(usleep(100) == 0);
}

/* Daemons block most signals in their threads, and let some in for a moment. */
static void admit_signal(void)
{
    sigset_t set;
    REQUIRE(sigemptyset(&set) == 0 && sigaddset(&set, SIGUSR1) == 0);
    REQUIRE(!pthread_sigmask(SIG_UNBLOCK, &set, NULL) && !pthread_sigmask(SIG_BLOCK, &set, NULL));
}

static void on_signal(int number)
{
    (void)number;
}

static void prepare_signal(void)
{
    REQUIRE(signal(SIGUSR1, on_signal) != SIG_ERR);
    admit_signal();
}

static void send_file(void)
{
    char text[4096];
    int ends[2], fd = open("/etc/passwd", O_RDONLY);
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    REQUIRE(sendfile(ends[0], fd, NULL, sizeof text) > 0 && read(ends[1], text, sizeof text) > 0);
    REQUIRE(close(fd) == 0 && close(ends[0]) == 0 && close(ends[1]) == 0);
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

enum { BLOCK = 4096, FILE_BLOCKS = 16384 };
static int file, listener;

/* Not in /tmp, which is often tmpfs. */
static void open_disk_file(int flags)
{
    char path[] = "/var/tmp/corun-bench-XXXXXX";
    REQUIRE((file = mkostemp(path, flags)) >= 0 && unlink(path) == 0);
}

static void prepare_direct_file(void)
{
    enum { SIZE = FILE_BLOCKS * BLOCK };
    long *blocks = aligned_alloc(BLOCK, SIZE);
    REQUIRE(blocks);
    for (size_t i = 0; i < SIZE / sizeof *blocks; i++)
        blocks[i] = (long)(i * sizeof *blocks / BLOCK);
    open_disk_file(O_DIRECT);
    REQUIRE(write(file, blocks, SIZE) == SIZE && fsync(file) == 0);
    free(blocks);
}

static void read_direct(void)
{
    static unsigned turn;
    long block[BLOCK / sizeof(long)] __attribute__((aligned(BLOCK)));
    long number = __atomic_fetch_add(&turn, 7919, __ATOMIC_RELAXED) % FILE_BLOCKS;
    REQUIRE(pread(file, block, BLOCK, number * BLOCK) == BLOCK && *block == number);
}

static void prepare_log(void)
{
    open_disk_file(O_APPEND);
}

static void append_and_sync(void)
{
    static const char record[128];
    REQUIRE(write(file, record, sizeof record) == sizeof record && fdatasync(file) == 0);
}

static struct sockaddr_un address = {.sun_family = AF_UNIX};
static socklen_t address_size = sizeof address;

/* A duplicate is shared, as an inherited listener is. */
static void prepare_listener(void)
{
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    REQUIRE(bind(fd, (struct sockaddr *)&address, sizeof address.sun_family) == 0);
    REQUIRE(getsockname(fd, (struct sockaddr *)&address, &address_size) == 0);
    REQUIRE(listen(fd, SOMAXCONN) == 0 && (listener = dup(fd)) >= 0);
}

static void accept_shared(void)
{
    int client = socket(AF_UNIX, SOCK_STREAM, 0);
    REQUIRE(connect(client, (struct sockaddr *)&address, address_size) == 0);
    REQUIRE(close(accept(listener, NULL, NULL)) == 0 && close(client) == 0);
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

#define CREW_CASE(piece) PREPARED_CREW_CASE(piece, (void)0)
#define PREPARED_CREW_CASE(piece, preparation)                                                     \
    BENCH_CASE(piece, "FLOWS")                                                                     \
    {                                                                                              \
        preparation;                                                                               \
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
CREW_CASE(fork_and_start_thread)
CREW_CASE(list_folder)
CREW_CASE(sleep_briefly)
CREW_CASE(send_file)
CREW_CASE(await_timerfd)
CREW_CASE(yield_under_mutex)
CREW_CASE(yield_under_rwlock)
PREPARED_CREW_CASE(admit_signal, prepare_signal())
PREPARED_CREW_CASE(read_direct, prepare_direct_file())
PREPARED_CREW_CASE(append_and_sync, prepare_log())
PREPARED_CREW_CASE(accept_shared, prepare_listener())
