#include "test/differential/support/witness.h"

#include "test/differential/support/clocks.h"
#include "test/differential/support/descriptors.h"
#include "test/runner.h"

#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <unistd.h>

typedef struct {
    enum { CALL, WRITE, RECEIVE } kind;
    void (*action)(int);
    int number;
    const char *data;
    size_t size;
} cue_t;

static cue_t cues[8];
static int cue_count;
static actor_t witness;
static atomic_bool call_began, witness_ran;
static int64_t began_at;
static struct rusage usage_before;

static void cue_add(cue_t next)
{
    EXPECT_LT(cue_count, COUNT(cues));
    cues[cue_count++] = next;
}

void cue(void (*action)(int), int number)
{
    cue_add((cue_t){CALL, action, number, NULL, 0});
}

void cue_write(int fd, const char *text)
{
    cue_add((cue_t){WRITE, NULL, fd, text, strlen(text)});
}

void cue_send_pattern(int fd, size_t size)
{
    cue_add((cue_t){WRITE, NULL, fd, pattern(), size});
}

void cue_receive_pattern(int fd, size_t size)
{
    cue_add((cue_t){RECEIVE, NULL, fd, NULL, size});
}

void cue_close(int fd)
{
    cue(close_now, fd);
}

static void signal_now(int number)
{
    EXPECT_OK(kill(getpid(), number));
}

void cue_signal(int number)
{
    cue(signal_now, number);
}

/* On a shared stack this overwrites the place where the parked caller's buffers were. */
__attribute__((noinline)) static void scribble(void)
{
    char junk[16 * 1024];
    memset(junk, 0x5a, sizeof junk);
    __asm__ volatile("" : : "r"(junk) : "memory");
}

static void watch(int count)
{
    while (!call_began)
        sched_yield();
    witness_ran = true;
    scribble();
    for (const cue_t *next = cues; next < cues + count; next++) {
        let_others_run();
        if (next->kind == CALL)
            next->action(next->number);
        else if (next->kind == WRITE)
            EXPECT_EQ(write(next->number, next->data, next->size), next->size);
        else
            receive_pattern(next->number, next->size);
    }
}

static struct rusage thread_usage(void)
{
    struct rusage usage;
    EXPECT_OK(getrusage(RUSAGE_THREAD, &usage));
    return usage;
}

void witness_start(void)
{
    usage_before = thread_usage();
    call_began = witness_ran = false;
    began_at = now_ns();
    witness = actor_start(watch, cue_count);
    call_began = true;
}

bool witness_finish(void)
{
    int error = errno;
    /* A busy machine may keep a kernel thread waiting for longer than the call takes. */
    bool ran = witness_ran || !stage_current()->one_thread;
    actor_join(witness);
    cue_count = 0;
    errno = error;
    return ran;
}

/* An emulated machine also stalls in ways that its kernel does not count. There, only a sleep shows
 * that a call held up its thread. */
static bool may_have_stalled(void)
{
    struct rusage usage = thread_usage();
    return usage.ru_nivcsw != usage_before.ru_nivcsw ||
           (runner_is_slow() && usage.ru_nvcsw == usage_before.ru_nvcsw);
}

void witness_confirm(const char *file, int line, int least_ms)
{
    long long took_us = (now_ns() - began_at) / 1000;
    /* On a busy machine a short timeout can pass before its call has begun. */
    bool delayed = least_ms && may_have_stalled();
    if (!witness_ran && stage_current()->one_thread && !delayed)
        expect_fail(file, line, "no other actor ran during the call (errno: %s)", strerror(errno));
    if (took_us < least_ms * 1000)
        expect_fail(file, line, "the call ended after %lld us, before %d ms", took_us, least_ms);
    witness_finish();
}

void expect_parks_unless_done(void (*prepare)(void), void (*call)(void))
{
    int parks = 0, stalls = 0;
    for (int attempt = 0; attempt < 20 || !parks; attempt++) {
        if (attempt == 100)
            FAIL("no other actor ran during any of 100 calls");
        prepare();
        witness_start();
        long before = thread_usage().ru_nvcsw;
        call();
        bool slept = thread_usage().ru_nvcsw != before;
        if (witness_finish()) {
            parks++;
            continue;
        }
        /* A page fault or a contended lock may put the thread to sleep too, but seldom. */
        if (slept && !stage_current()->keeps_kernel_thread && ++stalls > 2)
            FAIL("the call held up its thread");
        /* Attempts made back to back meet the same state of the kernel's scheduler and cache. */
        usleep(2000);
    }
}
