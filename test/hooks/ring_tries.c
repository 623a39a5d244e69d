/* FIFOs and shared listeners are tried through the thread's own io_uring where it may have one. */
#include "test/hooks/hooks.h"
#include "test/preload/deny.h"

#include <dlfcn.h>
#include <sys/stat.h>

enum { ROUNDS = 5 };
static link_t fifo;
static int listener;

/* The kernel numbers a process's timers in order. */
static int next_timer_id(void)
{
    int id;
    EXPECT_OK(syscall(SYS_timer_create, CLOCK_MONOTONIC, NULL, &id));
    EXPECT_OK(syscall(SYS_timer_delete, id));
    return id + 1;
}

static void use_fifo_and_listener(int unused)
{
    (void)unused;
    for (int round = 0; round < ROUNDS; round++) {
        send_text(fifo.out, "at once");
        receive_text(fifo.in, "at once");
        cue_write(fifo.out, "x");
        EXPECT_EQ(PARKS(read(fifo.in, &(char){0}, 1)), 1);
        int client = MUST(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0));
        EXPECT_OK(connect_to(client, listener));
        close_now(MUST(accept(listener, NULL, NULL)));
        close_now(client);
    }
}

static void prepare(void)
{
    fifo = link_open(FIFO);
    listener = MUST(dup(listening_socket(AF_UNIX, 1)));
    use_fifo_and_listener(0);
}

static void expect_no_timer(int unused)
{
    int before = next_timer_id();
    use_fifo_and_listener(unused);
    EXPECT_EQ(next_timer_id(), before + 1);
}

static void need_ring(void)
{
    bool offered = !prctl(PR_GET_SECCOMP) && syscall(SYS_io_uring_setup, 1, NULL) < 0 &&
                   errno == EFAULT && linux_is_at_least("6.12");
    skip_unless(offered, "io_uring of Linux 6.12");
    skip_unless(!dlsym(RTLD_DEFAULT, "corun_threads_library_1"),
                "a process without the threads library");
}

SCENARIO(fifo_and_shared_listener_need_no_timer)
{
    need_ring();
    prepare();
    expect_no_timer(0);
    child_join(child_start(expect_no_timer, 0));
    expect_no_timer(0);
}

static void prepare_and_expect_no_timer(int unused)
{
    prepare();
    expect_no_timer(unused);
}

static void play_on_own_loop(int unused)
{
    stage_play(0, prepare_and_expect_no_timer, unused);
}

/* The second thread takes over the first one's env. */
TEST(thread_that_follows_another_gets_a_ring_of_its_own)
{
    need_ring();
    for (int i = 0; i < 2; i++)
        thread_join(thread_start(play_on_own_loop, 0));
}

static int count_threads(void)
{
    struct stat status;
    EXPECT_OK(stat("/proc/self/task", &status));
    return (int)status.st_nlink - 2;
}

SCENARIO(end_of_a_fifo_starts_no_kernel_thread)
{
    link_t empty = link_open(FIFO), full = link_open(FIFO);
    fill(full.out);
    count_signal(SIGPIPE);
    int before = count_threads();
    cue_close(empty.out);
    EXPECT_EQ(PARKS(read(empty.in, &(char){0}, 1)), 0);
    close_now(full.in);
    EXPECT_FAILS(write(full.out, pattern(), BIG), EPIPE);
    EXPECT_EQ(signals_handled, 1);
    EXPECT_EQ(count_threads(), before);
}

SCENARIO_LOOP(filter_that_kills_for_the_ring_is_not_set_off, 2)
{
    skip_unless(!is_emulated(), "seccomp");
    if (variant)
        prepare();
    EXPECT_OK(give_up_new_privileges());
    EXPECT_OK(filter_call(SYS_io_uring_setup, SECCOMP_RET_KILL_PROCESS, 0));
    EXPECT_OK(filter_call(SYS_io_uring_enter, SECCOMP_RET_KILL_PROCESS, 0));
    prepare();
}
