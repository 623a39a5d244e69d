/* A call that waits holds up no other thread, and yields to signals and cancellation. */
#include "test/preload/blocking_calls.h"
#include "test/preload/support.h"

#include <stdio.h>
#include <sys/file.h>

#define EXPECT_OF_CALL(condition) ck_assert_msg(condition, "%s: expected " #condition, call->name)

static const struct blocking_call *call;
static atomic_bool returned;
static atomic_int handled;

/* Returns the call's error, or 0. */
THREAD(wait_in_call)
{
    errno = EDOM;
    long error = call->wait() ? 0 : errno;
    returned = true;
    return (void *)error;
}

static pthread_t start_waiting(int index)
{
    call = &blocking_calls[index];
    call->prepare();
    pthread_t thread = start(wait_in_call, NULL);
    sleep_ms(SETTLE_MS);
    EXPECT_OF_CALL(!returned);
    return thread;
}

static void expect_result(pthread_t thread, long expected)
{
    long result = (long)finish(thread);
    blocking_calls_clean_up();
    ck_assert_msg(result == expected, "%s gave %ld, not %ld", call->name, result, expected);
}

static void count_signal(int signal UNUSED, siginfo_t *info UNUSED, void *context UNUSED)
{
    handled++;
}

/* A signal that comes before the wait has begun interrupts nothing, so this keeps sending. */
static void expect_interruption(pthread_t thread)
{
    for (; !returned; sleep_ms(1))
        pthread_kill(thread, SIGUSR1);
    expect_result(thread, EINTR);
    EXPECT_OF_CALL(handled > 0);
}

TEST_LOOP(a_waiting_call_lets_the_others_run, BLOCKING_CALLS)
{
    pthread_t thread = start_waiting(_i);
    call->release();
    expect_result(thread, 0);
}

TEST_LOOP(a_handler_interrupts_a_waiting_call, BLOCKING_CALLS)
{
    handle(SIGUSR1, count_signal, 0);
    expect_interruption(start_waiting(_i));
}

TEST_LOOP(sa_restart_resumes_the_calls_that_the_kernel_resumes, BLOCKING_CALLS)
{
    handle(SIGUSR1, count_signal, SA_RESTART);
    pthread_t thread = start_waiting(_i);
    if (!(call->traits & RESTARTS)) {
        expect_interruption(thread);
        return;
    }
    for (int sent = 1; sent <= 3; sent++) {
        pthread_kill(thread, SIGUSR1);
        AWAIT(handled == sent);
    }
    call->release();
    expect_result(thread, 0);
}

TEST_LOOP(cancel_ends_a_wait_only_at_a_cancellation_point, BLOCKING_CALLS)
{
    pthread_t thread = start_waiting(_i);
    pthread_cancel(thread);
    if (call->traits & CANCELS) {
        expect_result(thread, (long)PTHREAD_CANCELED);
        return;
    }
    call->release();
    long result = (long)finish(thread);
    blocking_calls_clean_up();
    /* From 2.41 on, glibc signals the thread even outside a cancellation point. */
    EXPECT_OF_CALL(result == 0 || (result == EINTR && !(call->traits & RESTARTS)));
}

static int locked_file;

THREAD(sync_under_lock)
{
    int fd = reopen(locked_file);
    EXPECT(flock(fd, LOCK_EX) == 0 && fsync(fd) == 0 && close(fd) == 0);
    return NULL;
}

TEST(a_lock_holder_can_sync_however_many_wait_for_the_lock)
{
    pthread_t waiters[24];
    locked_file = temporary_file();
    EXPECT(flock(locked_file, LOCK_EX) == 0);
    for (int i = 0; i < COUNT(waiters); i++)
        waiters[i] = start(sync_under_lock, NULL);
    sleep_ms(SETTLE_MS);
    EXPECT(fsync(locked_file) == 0 && flock(locked_file, LOCK_UN) == 0);
    for (int i = 0; i < COUNT(waiters); i++)
        finish(waiters[i]);
}

static atomic_int reader_tid;

THREAD(read_byte)
{
    char byte;
    reader_tid = gettid();
    return (void *)(long)(read(*(int *)arg, &byte, 1) == 1 ? byte : -errno);
}

/* True as well for a thread that the kernel does not know. */
static bool reader_is_asleep(void)
{
    char text[64];
    snprintf(text, sizeof text, "/proc/self/task/%d/stat", reader_tid);
    FILE *stat = fopen(text, "r");
    bool asleep = !stat || (fgets(text, sizeof text, stat) && strstr(text, ") S "));
    if (stat)
        fclose(stat);
    return asleep;
}

TEST(a_blocked_read_outlives_close_and_the_reuse_of_its_number)
{
    int old[2], new[2];
    EXPECT(pipe(old) == 0 && pipe(new) == 0);
    pthread_t thread = start(read_byte, old);
    AWAIT(reader_tid && reader_is_asleep());
    sleep_ms(4 * SETTLE_MS);
    EXPECT(close(old[0]) == 0 && dup2(new[0], old[0]) == old[0]);
    EXPECT(write(new[1], "n", 1) == 1 && write(old[1], "o", 1) == 1);
    EXPECT((long)finish(thread) == 'o');
    EXPECT((long)read_byte(old) == 'n');

    signal(SIGPIPE, SIG_IGN);
    EXPECT_ERROR(write(old[1], "o", 1), EPIPE);
}
