/* Tasks and libuv's callbacks pass work to each other on one thread, which libuv drives. */
#include "test/api/support.h"

#include <uv.h>

enum { ROUNDS = 50 };

static uv_poll_t watcher;
static uv_timer_t ticker;
static stCoCond_t *tick;
static int ends[2], echoed;

static void step(uv_poll_t *handle, int status, int events)
{
    (void)handle;
    EXPECT(status == 0 && events == UV_READABLE);
    EXPECT_OK(co_eventloop_step(co_get_epoll_ct()));
}

static void *write_later(void *unused)
{
    EXPECT_OK(usleep(500));
    EXPECT_EQ(write(ends[1], "x", 1), 1);
    return unused;
}

static void on_tick(uv_timer_t *handle)
{
    (void)handle;
    if (echoed % 2)
        co_cond_signal(tick);
    else
        EXPECT_OK(co_spawn(NULL, NULL, write_later, NULL));
}

static void *converse(void *unused)
{
    for (char byte; echoed < ROUNDS; echoed++) {
        EXPECT_OK(uv_timer_start(&ticker, on_tick, 1, 0));
        if (echoed % 2)
            EXPECT_OK(co_cond_timedwait(tick, -1));
        else
            EXPECT_EQ(read(ends[0], &byte, 1), 1);
    }
    uv_close((uv_handle_t *)&ticker, NULL);
    uv_close((uv_handle_t *)&watcher, NULL);
    return unused;
}

TEST(libuv_drives_tasks)
{
    uv_loop_t loop;
    int fd;
    tick = co_cond_alloc();
    EXPECT_OK(pipe(ends));
    EXPECT_OK(uv_loop_init(&loop));
    EXPECT_OK(uv_timer_init(&loop, &ticker));
    EXPECT_OK(co_eventloop_fd(co_get_epoll_ct(), &fd));
    EXPECT_OK(uv_poll_init(&loop, &watcher, fd));
    EXPECT_OK(uv_poll_start(&watcher, UV_READABLE, step));
    spawn(NULL, converse, NULL);
    EXPECT_OK(uv_run(&loop, UV_RUN_DEFAULT));
    EXPECT_EQ(echoed, ROUNDS);
    EXPECT_OK(uv_loop_close(&loop));
    co_cond_free(tick);
}
