/* Waits of a second or more. They run at once, so that the suite pays for that second only once. */
#include "test/differential/scenario.h"

enum { READ, WRITE, ACCEPT, CONNECT, CONNECT_REFUSED, SLEEP, ROLES };

static link_t idle;
static int idle_listener, slow_listener, dying_listener, connects_begun;

/* The listener is full and drops the first SYN. The next comes a second later. */
static int connect_slowly(int listener)
{
    int fd = MUST(socket(AF_INET, SOCK_STREAM, 0));
    count_add(&connects_begun, 1);
    return connect_to(fd, listener);
}

static void sleep_then_end_the_waits(void)
{
    await_count(&connects_begun, 2);
    EXPECT_OK(usleep(SHORT_US));
    MUST(accept(slow_listener, NULL, NULL));
    EXPECT_OK(shutdown(dying_listener, SHUT_RDWR));
    EXPECT_EQ(PARKS_FOR(1000, sleep(1)), 0);
    send_text(idle.out, "late");
    receive_pattern(idle.out, BIG);
    connected_socket(idle_listener);
}

static void play(int role)
{
    if (role == READ)
        receive_text(idle.in, "late");
    else if (role == WRITE)
        EXPECT_EQ(write(idle.in, pattern(), BIG), BIG);
    else if (role == ACCEPT)
        MUST(accept(idle_listener, NULL, NULL));
    else if (role == CONNECT)
        EXPECT_OK(connect_slowly(slow_listener));
    else if (role == CONNECT_REFUSED)
        EXPECT_FAILS(connect_slowly(dying_listener), ECONNREFUSED);
    else
        sleep_then_end_the_waits();
}

SCENARIO(no_hidden_timeout_ends_a_long_wait)
{
    idle = link_open(TCP);
    idle_listener = listening_socket(AF_INET, 1);
    slow_listener = full_listener(AF_INET);
    dying_listener = full_listener(AF_INET);
    actors_run(ROLES, play);
}
