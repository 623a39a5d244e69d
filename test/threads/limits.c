/* A thread has a task id, and its cancellation and deadline cover its ordinary blocking calls. */
#include "test/threads/support.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

enum kind {
    CHANNEL,
    READ,
    WRITE,
    RECEIVE,
    ACCEPT,
    POLL,
    EPOLL,
    SLEEP,
    STDIO,
    COND,
    SEMAPHORE,
    FILE_LOCK,
    CHILD,
    OPEN_FIFO,
    KINDS
};

static co_chan_t *ids;

static int error_of(long result)
{
    return result < 0 ? errno : 0;
}

static int listen_on_loopback(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    EXPECT_OK(bind(listener, (struct sockaddr *)&address, sizeof address) || listen(listener, 1));
    return listener;
}

static int wait_for_lock(void)
{
    char path[64];
    int holder = memfd_create("lock", 0);
    EXPECT_OK(flock(holder, LOCK_EX));
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", holder);
    return error_of(flock(open(path, O_RDWR), LOCK_EX));
}

static int wait_for_child(const int ends[2])
{
    pid_t child = fork();
    if (!child) {
        co_shield(true);
        close(ends[1]);
        _exit((int)read(ends[0], &(char){0}, 1));
    }
    return error_of(waitpid(child, NULL, 0));
}

static int wait_for_writer(void)
{
    char folder[] = "/tmp/corun-XXXXXX";
    EXPECT(mkdtemp(folder) && !chdir(folder) && !mkfifo("fifo", 0600));
    int error = error_of(open("fifo", O_RDONLY));
    EXPECT_OK(unlink("fifo") || rmdir(folder));
    return error;
}

/* Makes a call that would wait for ever, and returns its errno value. */
static int wait_as(enum kind kind)
{
    static char block[1 << 16];
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t cond = PTHREAD_COND_INITIALIZER;
    int ends[2], pair[2], error;
    sem_t semaphore;
    EXPECT_OK(pipe(ends) || socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
    switch (kind) {
    case CHANNEL:
        return co_chan_recv(co_chan_alloc(0, 0), NULL, CO_FOREVER);
    case READ:
        return error_of(read(ends[0], block, 1));
    case WRITE:
        while (write(ends[1], block, sizeof block) > 0)
            continue;
        return errno;
    case RECEIVE:
        return error_of(recv(pair[0], block, 1, 0));
    case ACCEPT:
        return error_of(accept(listen_on_loopback(), NULL, NULL));
    case POLL:
        return error_of(poll(&(struct pollfd){.fd = ends[0], .events = POLLIN}, 1, -1));
    case EPOLL:
        return error_of(epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, -1));
    case SLEEP:
        return error_of(nanosleep(&(struct timespec){3600, 0}, NULL));
    case STDIO:
        return error_of(fgetc(fdopen(ends[0], "r")));
    case COND:
        EXPECT_OK(pthread_mutex_lock(&mutex));
        while (!(error = pthread_cond_wait(&cond, &mutex)))
            continue;
        EXPECT_OK(pthread_mutex_unlock(&mutex));
        return error;
    case SEMAPHORE:
        return error_of(sem_init(&semaphore, 0, 0) + sem_wait(&semaphore));
    case FILE_LOCK:
        return wait_for_lock();
    case CHILD:
        return wait_for_child(ends);
    default:
        return wait_for_writer();
    }
}

/* A thread that changes its priority gets a kernel thread of its own. */
static enum kind kind_of_run(void *run)
{
    if (AS_NUMBER(run) % 2)
        EXPECT_OK(setpriority(PRIO_PROCESS, gettid(), 19));
    return (enum kind)(AS_NUMBER(run) / 2);
}

static void *wait_until_deadline(void *run)
{
    enum kind kind = kind_of_run(run);
    co_time_t deadline = co_now() + CO_MSEC(20);
    EXPECT_OK(co_set_deadline(deadline, NULL));
    EXPECT_EQ(wait_as(kind), ETIMEDOUT);
    EXPECT_LE(deadline, co_now());
    EXPECT_OK(co_set_deadline(CO_FOREVER, NULL));
    EXPECT_OK(usleep(1000));
    return NULL;
}

TEST_LOOP(a_deadline_ends_a_threads_call, 2 * KINDS)
{
    on_thread(wait_until_deadline, AS_POINTER(_i));
}

TEST_LOOP(a_deadline_ends_a_call_of_the_only_thread, KINDS)
{
    wait_until_deadline(AS_POINTER(2 * _i));
}

static void announce_self(void)
{
    co_task_t self = co_task_self();
    EXPECT_OK(co_chan_send(ids, &self, CO_FOREVER));
}

static co_task_t start_announced(pthread_t *thread, pfn_co_routine_t fn, void *arg)
{
    co_task_t id;
    ids = co_chan_alloc(sizeof id, 1);
    *thread = start_thread(fn, arg);
    EXPECT_OK(co_chan_recv(ids, &id, CO_FOREVER));
    return id;
}

static void *wait_until_cancelled(void *run)
{
    enum kind kind = kind_of_run(run);
    announce_self();
    EXPECT_EQ(wait_as(kind), ECANCELED);
    EXPECT(co_cancelled());
    EXPECT_EQ(wait_as(kind), ECANCELED);
    return NULL;
}

TEST_LOOP(a_cancel_ends_a_threads_call_and_the_next, 2 * KINDS)
{
    pthread_t thread;
    co_task_t id = start_announced(&thread, wait_until_cancelled, AS_POINTER(_i));
    EXPECT_OK(usleep(10000));
    EXPECT_EQ(co_join(id, NULL), EINVAL);
    EXPECT_OK(co_cancel(id));
    join_thread(thread);
    EXPECT_EQ(co_cancel(id), ESRCH);
}

static pthread_mutex_t held = PTHREAD_MUTEX_INITIALIZER;
static int connection[2];

static void *say_goodbye(void *unused)
{
    char byte;
    announce_self();
    EXPECT_EQ(error_of(read(connection[0], &byte, 1)), ECANCELED);
    EXPECT_OK(pthread_mutex_lock(&held));
    EXPECT_EQ(error_of(read(connection[0], &byte, 1)), ECONNRESET);
    EXPECT_EQ(error_of(write(connection[0], "?", 1)), EPIPE);
    co_shield(true);
    EXPECT_OK(usleep(2000));
    EXPECT_EQ(write(connection[0], "!", 1), 1);
    return unused;
}

TEST(a_cancelled_thread_still_locks_and_a_shielded_goodbye_goes_out)
{
    pthread_t thread;
    char byte;
    EXPECT_OK(socketpair(AF_UNIX, SOCK_STREAM, 0, connection) || pthread_mutex_lock(&held));
    EXPECT_OK(co_cancel(start_announced(&thread, say_goodbye, NULL)));
    EXPECT_OK(usleep(20000) || pthread_mutex_unlock(&held));
    EXPECT(read(connection[1], &byte, 1) == 1 && byte == '!');
    join_thread(thread);
}

static void on_signal(int number)
{
    (void)number;
}

static void *accept_until_signalled(void *unused)
{
    EXPECT_OK(co_set_deadline(co_now() + HOUR, NULL));
    announce_self();
    EXPECT_EQ(wait_as(ACCEPT), EINTR);
    return unused;
}

TEST(a_signal_still_ends_the_call_of_a_thread_that_has_a_deadline)
{
    skip_on_kernel_threads();
    pthread_t thread;
    EXPECT_OK(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal}, NULL));
    start_announced(&thread, accept_until_signalled, NULL);
    while (pthread_tryjoin_np(thread, NULL))
        EXPECT_OK(usleep(5000) || pthread_kill(thread, SIGUSR1));
}

static void *wait_for_pthread_cancel(void *kind)
{
    announce_self();
    return AS_POINTER(wait_as((enum kind)AS_NUMBER(kind)));
}

TEST_LOOP(pthread_cancel_still_ends_a_thread_that_has_an_id, 3)
{
    skip_on_kernel_threads();
    pthread_t thread;
    start_announced(&thread, wait_for_pthread_cancel,
                    AS_POINTER(((int[]){READ, COND, SEMAPHORE})[_i]));
    EXPECT_OK(usleep(10000) || pthread_cancel(thread));
    EXPECT_EQ(join_thread(thread), PTHREAD_CANCELED);
}

enum limit { DEADLINE, CANCELLED_BEFORE, CANCELLED_IN_CHILD, LIMITS };

static void *cancel_after_a_while(void *id)
{
    EXPECT_OK(usleep(10000) || co_cancel(*(co_task_t *)id));
    return NULL;
}

static void *fork_with_limit(void *argument)
{
    enum limit limit = (enum limit)AS_NUMBER(argument);
    co_task_t self = co_task_self();
    if (limit == DEADLINE)
        EXPECT_OK(co_set_deadline(co_now() + CO_MSEC(20), NULL));
    if (limit == CANCELLED_BEFORE)
        EXPECT_OK(co_cancel(self));
    pid_t child = fork();
    if (!child) {
        if (limit == CANCELLED_IN_CHILD)
            start_thread(cancel_after_a_while, &self);
        EXPECT_EQ(wait_as(READ), limit == DEADLINE ? ETIMEDOUT : ECANCELED);
        _exit(0);
    }
    int status;
    co_shield(true);
    EXPECT(waitpid(child, &status, 0) == child && status == 0);
    return NULL;
}

TEST_LOOP(a_threads_limits_hold_in_the_child_of_its_fork, LIMITS)
{
    on_thread(fork_with_limit, AS_POINTER(_i));
}
