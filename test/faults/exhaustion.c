/* A server runs out of something for real, turns clients away or lets them wait, and goes on. */
#include "base/sys.h"
#include "loopback.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

enum { CLIENTS = 200, MOST_MAPPINGS = 1 << 21 };

static int listener;

static void *echo(void *connection)
{
    int fd = (int)AS_NUMBER(connection);
    for (char byte; read(fd, &byte, 1) == 1 && send(fd, &byte, 1, MSG_NOSIGNAL) == 1;)
        continue;
    EXPECT_OK(close(fd));
    return NULL;
}

static void *accept_clients(void *unused)
{
    for (;;) {
        int fd = accept(listener, NULL, NULL);
        if (fd < 0)
            co_sleep(CO_MSEC(1));
        else if (co_spawn(NULL, NULL, echo, AS_POINTER(fd)))
            EXPECT_OK(close(fd));
    }
    return unused;
}

/* Too few even for the loop's own descriptors, or just a few more. */
static void limit_descriptors(int spare)
{
    int next = dup(listener);
    EXPECT_OK(close(next));
    EXPECT_OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){next + spare, next + spare}));
}

/* Leaves none. Neighbours differ in protection, so that the kernel cannot merge them. */
static void use_up_mappings(void)
{
    long page = getpagesize();
    char *area = mmap(NULL, MOST_MAPPINGS * page, PROT_NONE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    EXPECT(area != MAP_FAILED);
    long at = 1;
    while (at < MOST_MAPPINGS && !mprotect(area + at * page, page, PROT_READ))
        at += 2;
    EXPECT_LE(at, MOST_MAPPINGS);
    while (mmap(NULL, page, PROT_NONE, MAP_SHARED | MAP_ANONYMOUS, -1, 0) != MAP_FAILED)
        continue;
}

enum shortage { TWO_DESCRIPTORS, TEN_DESCRIPTORS, MEMORY, MAPPINGS, SHORTAGES };

static void serve_short_of(enum shortage shortage)
{
    spawn(NULL, accept_clients, NULL);
    if (shortage >= MEMORY) {
        /* Leaves two stacks to serve with, whose guards may need mappings. */
        co_task_t tasks[] = {spawn(NULL, sleep_usec, NULL), spawn(NULL, sleep_usec, NULL)};
        join_all(tasks, COUNT_OF(tasks));
    }
    if (shortage == MEMORY)
        limit_growth(4 * MIB);
    else if (shortage == MAPPINGS)
        use_up_mappings();
    else
        limit_descriptors(shortage == TWO_DESCRIPTORS ? 2 : 10);
    EXPECT_OK(raise(SIGSTOP));
    run_loop();
}

static int greet(const struct sockaddr_in *address)
{
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    EXPECT_OK(connect(fd, (const struct sockaddr *)address, sizeof *address));
    EXPECT_EQ(send(fd, "x", 1, MSG_NOSIGNAL), 1);
    return fd;
}

static bool is_answered(int fd, int flags)
{
    char byte = 0;
    return recv(fd, &byte, 1, flags) == 1 && byte == 'x';
}

/* Some systems allow more mappings than a test can use up. */
static int possible_shortages(void)
{
    return sys_proc_field("/proc/sys/vm/max_map_count", "") < MOST_MAPPINGS ? SHORTAGES : MAPPINGS;
}

NATIVE_TEST_LOOP(service_resumes_after_a_shortage, possible_shortages())
{
    struct sockaddr_in address;
    listener = loopback_listener(&address);
    pid_t server = fork();
    if (server == 0) {
        capture_stderr();
        serve_short_of(_i);
    }
    /* No client may come before the shortage. */
    EXPECT_EQ(waitpid(server, NULL, WUNTRACED), server);
    EXPECT_OK(kill(server, SIGCONT));
    int clients[CLIENTS];
    for (int i = 0; i < CLIENTS; i++)
        clients[i] = greet(&address);
    EXPECT(is_answered(clients[0], 0));
    usleep(50000);
    EXPECT(!is_answered(clients[CLIENTS - 1], MSG_DONTWAIT));
    for (int i = 0; i < CLIENTS; i++)
        EXPECT_OK(close(clients[i]));
    EXPECT(is_answered(greet(&address), 0));
    EXPECT_OK(waitpid(server, NULL, WNOHANG));
    EXPECT_OK(kill(server, SIGKILL));
    EXPECT_EQ(waitpid(server, NULL, 0), server);
}
