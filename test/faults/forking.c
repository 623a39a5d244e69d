/* A fork while the runtime's other threads are in the middle of something. */
#include "test/api/support.h"

#include <sys/wait.h>

enum { CHANNELS = 8 };

static co_chan_t *chans[CHANNELS];
static bool stopping;

static void *trade_until_stopped(void *sends)
{
    co_case_t cases[CHANNELS];
    for (int i = 0; i < CHANNELS; i++)
        cases[i] = (co_case_t){.op = sends ? CO_SEND : CO_RECV, .chan = chans[i]};
    for (int chosen; !__atomic_load_n(&stopping, __ATOMIC_RELAXED);)
        co_select(cases, CHANNELS, CO_USEC(50), &chosen);
    return NULL;
}

static void *run_traders(void *unused)
{
    for (int i = 0; i < 16; i++)
        EXPECT_OK(co_spawn(NULL, NULL, trade_until_stopped, AS_POINTER(i % 2)));
    run_loop();
    return unused;
}

static void find_no_traders(int unused)
{
    (void)unused;
    for (int i = 0; i < CHANNELS; i++) {
        EXPECT_EQ(co_chan_send(chans[i], NULL, CO_USEC(1)), ETIMEDOUT);
        EXPECT_EQ(co_chan_recv(chans[i], NULL, 0), ETIMEDOUT);
    }
}

NATIVE_TEST(a_child_is_whole_whatever_another_thread_was_doing)
{
    for (int i = 0; i < CHANNELS; i++)
        EXPECT(chans[i] = co_chan_alloc(0, 0));
    EXPECT(co_get_epoll_ct());
    pthread_t traders = start_thread(run_traders, NULL);
    for (int i = 0; i < 100; i++)
        EXPECT_OK(status_of_child(find_no_traders, 0));
    __atomic_store_n(&stopping, true, __ATOMIC_RELAXED);
    join_thread(traders);
}

static int gate[2];

static void *wait_at_gate(void *unused)
{
    EXPECT_EQ(read(gate[0], &(char){0}, 1), 1);
    return unused;
}

static void *offload_the_wait(void *unused)
{
    return AS_POINTER(co_offload(wait_at_gate, unused, NULL));
}

NATIVE_TEST(a_job_that_a_task_waits_for_fails_in_the_child)
{
    EXPECT_OK(pipe(gate));
    co_task_t task = spawn(NULL, offload_the_wait, NULL);
    settle();
    pid_t child = fork();
    if (child == 0)
        _exit((int)join(task));
    int status;
    EXPECT_EQ(waitpid(child, &status, 0), child);
    EXPECT_EQ(status, W_EXITCODE(EINTR, 0));
    EXPECT_EQ(write(gate[1], "x", 1), 1);
    EXPECT_OK(join(task));
}
