#include "test/preload/support.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/wait.h>

void expectation_failed(const char *file, int line, const char *text)
{
    ck_abort_msg("%s:%d: expected %s (errno: %s)", file, line, text, strerror(errno));
    abort();
}

pthread_t start(thread_fn *function, void *arg)
{
    pthread_t thread;
    EXPECT(pthread_create(&thread, NULL, function, arg) == 0);
    return thread;
}

void *finish(pthread_t thread)
{
    void *result;
    EXPECT(pthread_join(thread, &result) == 0);
    return result;
}

void run_threads(int count, thread_fn *function)
{
    pthread_t threads[count];
    for (long i = 0; i < count; i++)
        threads[i] = start(function, (void *)i);
    for (int i = 0; i < count; i++)
        finish(threads[i]);
}

void sleep_ms(int ms)
{
    struct timespec end = in_ms(CLOCK_MONOTONIC, ms);
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &end, NULL) == EINTR)
        continue;
}

double seconds_on(clockid_t clock)
{
    struct timespec now = in_ms(clock, 0);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

struct timespec in_ms(clockid_t clock, int ms)
{
    struct timespec now;
    EXPECT(clock_gettime(clock, &now) == 0);
    long ns = now.tv_nsec + ms * 1000000L;
    return (struct timespec){now.tv_sec + ns / 1000000000, ns % 1000000000};
}

sigset_t set_of(int signal)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, signal);
    return set;
}

void mask(int how, int signal)
{
    sigset_t set = set_of(signal);
    EXPECT(pthread_sigmask(how, &set, NULL) == 0);
}

bool is_blocked(int signal)
{
    sigset_t set;
    EXPECT(pthread_sigmask(SIG_BLOCK, NULL, &set) == 0);
    return sigismember(&set, signal);
}

bool is_pending(int signal)
{
    sigset_t set;
    EXPECT(sigpending(&set) == 0);
    return sigismember(&set, signal);
}

void handle(int signal, handler_fn *handler, int flags)
{
    struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags};
    EXPECT(sigaction(signal, &action, NULL) == 0);
}

pid_t start_child(void (*function)(void))
{
    pid_t child = fork();
    EXPECT(child >= 0);
    if (child == 0) {
        function();
        _exit(0);
    }
    return child;
}

int finish_child(pid_t child)
{
    int status;
    EXPECT(waitpid(child, &status, 0) == child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

int temporary_file(void)
{
    char path[] = "/tmp/corun-test-XXXXXX";
    int fd = mkstemp(path);
    EXPECT(fd >= 0 && unlink(path) == 0);
    return fd;
}

int reopen(int fd)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    int again = open(path, O_RDWR);
    EXPECT(again >= 0);
    return again;
}

char *program_path(const char *name)
{
    static char path[PATH_MAX];
    EXPECT(realpath("/proc/self/exe", path));
    char *slash = strrchr(path, '/');
    snprintf(slash, path + sizeof path - slash, "/preload-programs/%s", name);
    return path;
}
