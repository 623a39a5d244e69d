/* Closing a descriptor wakes its waiters with EBADF, where a thread would go on waiting. */
#include "test/hooks/hooks.h"
#include "test/hooks/waits.h"

static link_t shared;

SCENARIO_LOOP(close_ends_a_wait, DESCRIPTOR_WAITS)
{
    cue_close(wait_prepare(variant));
    EXPECT_EQ(PARKS(wait_call(variant)), EBADF);
}

static void close_on_a_thread(int fd)
{
    thread_join(thread_start(close_now, fd));
}

SCENARIO_LOOP(close_on_another_thread_ends_a_wait, DESCRIPTOR_WAITS)
{
    cue(close_on_a_thread, wait_prepare(variant));
    EXPECT_EQ(PARKS(wait_call(variant)), EBADF);
}

/* The number is in use again, with data to read, before the waiter runs. */
static void close_and_reuse(int way)
{
    link_t next = link_open(UNIX_STREAM);
    send_text(next.out, "not yours");
    if (way == 0)
        co_disable_hook_sys();
    if (way <= 1)
        close_now(shared.in);
    else if (way == 2)
        EXPECT_OK(close_range(shared.in, shared.in, 0));
    else if (way == 3)
        EXPECT_OK(fclose(fdopen(shared.in, "r")));
    EXPECT_EQ(dup2(next.in, shared.in), shared.in);
}

SCENARIO_LOOP(waiter_never_reads_from_the_numbers_next_owner, 5)
{
    shared = link_open(TCP);
    cue(close_and_reuse, variant);
    EXPECT_FAILS(PARKS(read(shared.in, &(char){0}, 1)), EBADF);
    receive_text(shared.in, "not yours");
}

static void wait_until_closed(int number)
{
    struct pollfd one = {shared.in, POLLIN, 0};
    if (number < 2)
        EXPECT_FAILS(read(shared.in, &(char){0}, 1), EBADF);
    else if (number == 2)
        EXPECT_FAILS(write(shared.in, "x", 1), EBADF);
    else if (number == 3)
        EXPECT_FAILS(poll_as(SELECT, shared.in, POLLIN, -1, NULL), EBADF);
    else
        EXPECT(poll(&one, 1, -1) == 1 && one.revents == POLLNVAL);
}

SCENARIO(close_wakes_every_waiter)
{
    shared = link_open(UNIX_STREAM);
    fill(shared.in);
    cue_close(shared.in);
    PARKS((actors_run(5, wait_until_closed), 0));
}

SCENARIO(closing_a_copy_wakes_nobody)
{
    shared = link_open(TCP);
    cue_close(MUST(dup(shared.in)));
    cue_write(shared.out, "x");
    EXPECT_EQ(PARKS(read(shared.in, &(char){0}, 1)), 1);
}

SCENARIO(write_keeps_its_count_when_its_descriptor_is_closed)
{
    shared = link_open(UNIX_STREAM);
    cue_close(shared.out);
    receive_pattern(shared.in, MUST(PARKS(write(shared.out, pattern(), BIG))));
    EXPECT_EQ(read(shared.in, &(char){0}, 1), 0);
}
