/* Usage: detach STEP...
 * Takes the steps of a daemon, in the order given, and then makes two threads. */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

enum { NOBODY = 65534 };

static void require(bool condition, const char *what)
{
    if (!condition)
        err(1, "%s", what);
}

static void *do_nothing(void *arg)
{
    return arg;
}

static void thread_run(void)
{
    pthread_t thread;
    require(!pthread_create(&thread, NULL, do_nothing, NULL) && !pthread_join(thread, NULL),
            "thread");
}

/* Returns in the child. The parent prints what came to `listener`, if that is one, and ends. */
static void fork_and_wait(int listener)
{
    pid_t child = fork();
    if (!child)
        return;
    int status;
    require(child > 0 && waitpid(child, &status, 0) == child && !status, "child");
    printf("parent %d child %d\n", getpid(), child);
    char record[2048];
    for (ssize_t size; (size = recv(listener, record, sizeof record, MSG_DONTWAIT)) > 0;)
        printf("syslog %.*s\n", (int)size, record);
    exit(0);
}

/* The caller has put this process in a mount namespace of its own. */
static int syslog_listen(void)
{
    const struct sockaddr_un address = {AF_UNIX, "/dev/log"};
    require(!mount("none", "/dev", "tmpfs", 0, NULL), "mount");
    int fd = socket(AF_UNIX, SOCK_DGRAM, 0);
    require(!bind(fd, (const struct sockaddr *)&address, sizeof address), "bind");
    return fd;
}

/* Making the first thread must show no sign of a child. */
static void watch(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGCHLD);
    sigprocmask(SIG_BLOCK, &set, NULL);
    thread_run();
    require(!sigpending(&set) && !sigismember(&set, SIGCHLD), "SIGCHLD");
    require(waitpid(-1, NULL, WNOHANG | __WALL) < 0 && errno == ECHILD, "wait");
}

static void take(const char *step)
{
    if (strcmp(step, "thread") == 0)
        thread_run();
    else if (strcmp(step, "watch") == 0)
        watch();
    else if (strcmp(step, "fork") == 0)
        fork_and_wait(-1);
    else if (strcmp(step, "listen") == 0)
        fork_and_wait(syslog_listen());
    else if (strcmp(step, "chdir") == 0)
        require(!chdir("/"), step);
    else if (strcmp(step, "drop") == 0)
        require(!setuid(NOBODY), step);
    else if (strcmp(step, "close") == 0)
        closefrom(0);
    else if (strcmp(step, "reuse") == 0)
        for (int fd = open("data", O_WRONLY | O_CREAT, 0600), to = 0; to < 910; to++)
            require(dup2(fd, to) == to, step);
    else
        errx(2, "no such step");
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++)
        take(argv[i]);
    thread_run();
    thread_run();
    return 0;
}
