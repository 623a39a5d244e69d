/* Programs about which a memory checker must say nothing. */
#include "scenario.h"

#include <netdb.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/wait.h>

enum { CROWD = 24 };

/* Only its frame knows the block. */
static void *hold_block(void *wait)
{
    void *volatile block[1] = {malloc(100)};
    escape((void *)block);
    if (wait)
        co_sleep(CO_FOREVER);
    else
        co_yield_ct();
    free(block[0]);
    return NULL;
}

static void run_crowd(pfn_co_routine_t fn)
{
    co_task_t tasks[CROWD];
    for (intptr_t i = 0; i < CROWD; i++)
        tasks[i] = spawn(NULL, fn, (void *)i);
    for (int i = 0; i < CROWD; i++)
        join(tasks[i]);
}

static void *nest(void *depth)
{
    char local[100];
    memset(escape(local), 1, sizeof local);
    stCoRoutine_t *inner = depth ? start(nest, (char *)depth - 1) : NULL;
    co_yield_ct();
    if (inner)
        co_resume(inner);
    co_release(inner);
    REQUIRE(local[99] == 1);
    return NULL;
}

SCENARIO(nested_resumes)
{
    co_release(start(nest, (void *)5));
}

SCENARIO(tasks_reuse_stacks)
{
    for (int round = 0; round < 3; round++)
        run_crowd(churn);
}

static void *park_among_red_zones(void *unused)
{
    char first[8], second[40], third[300];
    escape(first), escape(second), escape(third);
    co_sleep(CO_FOREVER);
    return unused;
}

static long mapped_pages(void)
{
    char line[128];
    FILE *file = fopen("/proc/self/statm", "r");
    REQUIRE(file && fgets(line, sizeof line, file) && !fclose(file));
    return strtol(line, NULL, 10);
}

SCENARIO(release_and_reset_while_parked)
{
    run_crowd(churn);
    long before = mapped_pages();
    for (intptr_t i = 0; i < 200; i++) {
        stCoRoutine_t *co = start(park_among_red_zones, NULL);
        co_reset(co);
        co_resume(co);
        co_release(co);
        join(spawn(NULL, churn, (void *)i));
    }
    /* Each fake stack left behind would be more than a megabyte. */
    REQUIRE((mapped_pages() - before) * getpagesize() < 64 << 20);
}

static void *use_hooks(void *seed)
{
    int pair[2];
    char sent[64] = "hello", received[64];
    REQUIRE(!socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
    REQUIRE(poll(&(struct pollfd){.fd = pair[0], .events = POLLIN}, 1, 1) == 0);
    REQUIRE(write(pair[1], sent, sizeof sent) == sizeof sent && !usleep(100));
    REQUIRE(read(pair[0], received, sizeof received) == sizeof received);
    REQUIRE(strcmp(sent, received) == 0 && !close(pair[0]) && !close(pair[1]));
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    REQUIRE(!pthread_mutex_lock(&mutex) && !churn(seed) && !pthread_mutex_unlock(&mutex));
    return NULL;
}

static void *read_line(void *file)
{
    char line[16];
    REQUIRE(fgets(line, sizeof line, file) && strcmp(line, "line\n") == 0 && !fclose(file));
    return NULL;
}

static void *feed_reader(void *unused)
{
    int ends[2];
    REQUIRE(!pipe(ends));
    co_task_t reader = spawn(NULL, read_line, fdopen(ends[0], "r"));
    REQUIRE(!usleep(1000) && write(ends[1], "line\n", 5) == 5 && !close(ends[1]));
    join(reader);
    return unused;
}

SCENARIO(hooks)
{
    run_crowd(use_hooks);
    run_crowd(feed_reader);
}

static void *allocate(void *unused)
{
    (void)unused;
    return strdup("from a helper");
}

static void *use_helpers(void *unused)
{
    void *text;
    REQUIRE(!co_offload(allocate, NULL, &text));
    free(text);
    char path[] = "/tmp/corun-debug-XXXXXX", bytes[32] = "on disk", again[32];
    int fd = mkstemp(path);
    REQUIRE(fd >= 0 && !unlink(path) && write(fd, bytes, sizeof bytes) == sizeof bytes);
    REQUIRE(!fsync(fd) && pread(fd, again, sizeof again, 0) == sizeof again && !close(fd));
    REQUIRE(strcmp(bytes, again) == 0);
    struct addrinfo *found, hints = {.ai_flags = AI_NUMERICHOST};
    REQUIRE(!getaddrinfo("127.0.0.1", "80", &hints, &found));
    freeaddrinfo(found);
    return unused;
}

SCENARIO(helper_threads)
{
    run_crowd(use_helpers);
}

static void *wander(void *seed)
{
    for (int i = 0; i < 5; i++)
        REQUIRE(!churn(seed) && !co_sleep(CO_USEC(100)));
    return NULL;
}

SCENARIO(workers)
{
    co_workers_t *group;
    stCoRoutineAttr_t attr = stacks;
    attr.flags = attr.share_stack ? CO_PINNED : CO_MOVABLE;
    REQUIRE(!co_workers_create(&group, 3));
    for (intptr_t i = 0; i < CROWD; i++)
        REQUIRE(!co_workers_spawn(group, NULL, &attr, wander, (void *)i));
    REQUIRE(!co_workers_destroy(group));
}

static void *end_thread(void *unused)
{
    pthread_exit(unused);
}

static void *leave_coroutines_behind(void *from_inside)
{
    start(park_among_red_zones, NULL);
    run_crowd(churn);
    return from_inside ? start(end_thread, NULL) : NULL;
}

SCENARIO(threads_end_with_coroutines)
{
    for (intptr_t i = 0; i < 4; i++)
        on_thread(leave_coroutines_behind, (void *)(i % 2));
}

FRAME void jump_out(jmp_buf target)
{
    char local[100];
    escape(local);
    churn(NULL);
    longjmp(target, 1);
}

static void ignore_signal(int number)
{
    volatile char local[100];
    /* NOLINTNEXTLINE(bugprone-signal-handler): escape only returns its argument. */
    local[number] = 1;
    (void)local[number];
}

static void *jump_and_signal(void *seed)
{
    jmp_buf target;
    if (!setjmp(target))
        jump_out(target);
    REQUIRE(signal(SIGUSR1, ignore_signal) != SIG_ERR && !raise(SIGUSR1));
    return churn(seed);
}

SCENARIO(jumps_and_signals)
{
    run_crowd(jump_and_signal);
}

static void *fork_and_wait(void *seed)
{
    int status;
    pid_t child = fork();
    if (child == 0)
        exit(churn(seed) != NULL);
    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
    return NULL;
}

SCENARIO(forks)
{
    start(hold_block, NULL);
    join(spawn(NULL, fork_and_wait, (void *)3));
}

static void *measure(void *seed)
{
    size_t bytes;
    REQUIRE(!churn(seed) && !co_stack_used(co_self(), &bytes) && bytes > 0);
    return NULL;
}

SCENARIO(measured_stacks)
{
    stacks.flags = CO_MEASURE_STACK;
    run_crowd(measure);
    run_crowd(measure);
}

SCENARIO(exit_while_parked)
{
    for (intptr_t i = 0; i < CROWD; i++)
        start(hold_block, (void *)(i % 2));
    co_chan_t *chan = co_chan_alloc(sizeof(void *), 1);
    REQUIRE(!co_chan_send(chan, &(void *){malloc(1)}, 0));
    spawn(NULL, escape, malloc(2));
}

static void *exit_below(void *depth)
{
    void *volatile block[1] = {malloc(100)};
    escape((void *)block);
    if (!depth)
        exit(0);
    start(exit_below, (char *)depth - 1);
    free(block[0]);
    return NULL;
}

SCENARIO(exit_inside_a_coroutine)
{
    start(hold_block, NULL);
    exit_below((void *)3);
}

static void *hold_and_stay(void *ready)
{
    start(hold_block, NULL);
    spawn(NULL, hold_block, ready);
    co_sched_yield();
    REQUIRE(!co_sem_post(ready));
    return hold_block(ready);
}

SCENARIO(exit_while_another_thread_is_parked)
{
    co_workers_t *group;
    co_sem_t *ready = co_sem_alloc(0);
    REQUIRE(!co_workers_create(&group, 1));
    REQUIRE(!co_workers_spawn(group, NULL, NULL, hold_and_stay, ready));
    REQUIRE(!co_sem_wait(ready, CO_FOREVER));
}
