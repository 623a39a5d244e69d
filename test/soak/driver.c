/* Usage: soak-driver SECONDS SERVER...
 * Starts the server, keeps it under load and signals, and fails unless its memory and descriptors
 * stay flat. */
#include "clients.h"

#include <dirent.h>
#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    CONNECTIONS = 10000,
    SAMPLES = 10,
    WARM_UP_ROUNDS = 4,
    SIGNAL_INTERVAL_MS = 5,
    /* The standard three, and the runtime's own. */
    IDLE_DESCRIPTORS = 16,
    /* A server learns late that a connection has gone. */
    SPARE_DESCRIPTORS = 2 * MOST_BUSY + IDLE_DESCRIPTORS,
    /* Two workers' pools swing by more than 4 MiB with the load. */
    NOISE_KIB = 8192,
};

static pid_t server;

static int possible_connections(void)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    if (setrlimit(RLIMIT_NOFILE, &limit) || limit.rlim_cur < 2 * SPARE_DESCRIPTORS)
        errx(1, "the descriptor limit is too low");
    rlim_t room = limit.rlim_cur - SPARE_DESCRIPTORS;
    return room < CONNECTIONS ? (int)room : CONNECTIONS;
}

static struct sockaddr_in start_server(char **command)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int listener = small_socket();
    signal(SIGUSR1, SIG_IGN); /* The server inherits that, until it has its handler. */
    if (bind(listener, (struct sockaddr *)&address, sizeof address) ||
        listen(listener, SOMAXCONN) ||
        getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof address}) ||
        (server = fork()) < 0)
        err(1, "cannot start the server");
    if (server == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(listener, STDIN_FILENO);
        execvp(command[0], command);
        err(127, "%s", command[0]);
    }
    close(listener);
    return address;
}

static const char *proc_path(const char *name)
{
    static char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", server, name);
    return path;
}

static long resident_kib(void)
{
    char text[128], *second;
    FILE *file = fopen(proc_path("statm"), "r");
    if (!file || !fgets(text, sizeof text, file))
        err(1, "cannot read the server's memory");
    fclose(file);
    strtol(text, &second, 10);
    return strtol(second, NULL, 10) * (getpagesize() / 1024);
}

static long descriptors(void)
{
    DIR *folder = opendir(proc_path("fd"));
    if (!folder)
        err(1, "cannot count the server's descriptors");
    long count = 0;
    for (struct dirent *entry; (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    closedir(folder);
    return count;
}

static void step(void)
{
    static int64_t signalled_at;
    clients_step();
    if (now_ms() - signalled_at >= SIGNAL_INTERVAL_MS) {
        signalled_at = now_ms();
        kill(server, SIGUSR1);
    }
}

/* The least of each half, since a leak raises the floor and a burst does not. */
static void measure(int64_t duration_ms, int connections)
{
    long least_kib[2] = {INT32_MAX, INT32_MAX}, least_descriptors = INT32_MAX;
    int64_t began = now_ms();
    puts("  seconds  resident KiB  descriptors  bytes checked");
    for (int sample = 1; sample <= SAMPLES; sample++) {
        do
            step();
        while (now_ms() < began + duration_ms * sample / SAMPLES);
        long kib = resident_kib(), open = descriptors();
        int late = sample > SAMPLES / 2;
        printf("%9.1f %13ld %12ld %14ld\n", (double)(now_ms() - began) / 1000, kib, open,
               totals.bytes);
        least_kib[late] = kib < least_kib[late] ? kib : least_kib[late];
        least_descriptors = late && open < least_descriptors ? open : least_descriptors;
    }
    if (least_kib[1] > least_kib[0] + NOISE_KIB)
        errx(1, "memory grew from %ld to %ld KiB", least_kib[0], least_kib[1]);
    if (least_descriptors > connections + SPARE_DESCRIPTORS)
        errx(1, "descriptors grew to %ld", least_descriptors);
}

static void stop_server(void)
{
    clients_end();
    for (int64_t limit = now_ms() + 30000; descriptors() > IDLE_DESCRIPTORS; usleep(10000))
        if (now_ms() > limit)
            errx(1, "%ld descriptors are left with no client", descriptors());
    printf("with no client: %ld descriptors\n", descriptors());
    int status = 0;
    clients_ask(SERVICE_QUIT);
    if (waitpid(server, &status, 0) != server || status)
        errx(1, "the server ended with wait status %#x", status);
}

int main(int argc, char **argv)
{
    long seconds = argc > 2 ? strtol(argv[1], NULL, 10) : 0;
    if (seconds < 1 || seconds > INT32_MAX)
        errx(2, "usage: soak-driver SECONDS SERVER...");
    setlinebuf(stdout);
    int connections = possible_connections();
    struct sockaddr_in address = start_server(argv + 2);
    clients_begin(&address, connections);
    while (totals.turns < WARM_UP_ROUNDS * connections)
        step();
    measure(seconds * 1000, connections);
    stop_server();
    printf("%d connections at once, %ld in all; %ld resets, %ld slow readers, %ld cancels, %ld "
           "forks, %ld that compute, block or change rights\n",
           connections, totals.connections, totals.resets, totals.slow_reads, totals.cancels,
           totals.forks, totals.hold_ups);
    if (!totals.resets || !totals.slow_reads || !totals.cancels || !totals.forks ||
        totals.hold_ups < 3)
        errx(1, "some kind of trouble never happened");
}
