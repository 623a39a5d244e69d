/* Calls that lose data or room to a rival, just after it was there. */
#include "test/differential/scenario.h"

#include <limits.h>
#include <poll.h>
#include <sys/wait.h>

enum { RACES = 200 };

static link_t shared;
static bool for_room;
static int races_run;

/* A byte to read, or a page to write. */
static void prize_move(bool writing)
{
    char buffer[PIPE_BUF] = {0};
    size_t size = for_room ? sizeof buffer : 1;
    EXPECT_EQ(writing ? write(shared.out, buffer, size) : read(shared.in, buffer, size), size);
}

/* Ends by itself if the test does not end it. */
static void snatch(int seconds)
{
    alarm(seconds);
    struct pollfd prize = {for_room ? shared.out : shared.in, for_room ? POLLOUT : POLLIN, 0};
    for (;;)
        if (poll(&prize, 1, 0) > 0)
            prize_move(for_room);
}

/* Actor 0 races for prizes that it has put up. When it loses, only actor 1 can give it another. */
static void race(int number)
{
    while (count_add(&races_run, 0) < RACES) {
        if (number)
            usleep(100);
        prize_move(!for_room);
        if (!number) {
            prize_move(for_room);
            count_add(&races_run, 1);
        }
    }
}

static void race_a_process(void)
{
    pid_t rival = child_start(snatch, 20);
    actors_run(2, race);
    EXPECT_OK(kill(rival, SIGKILL));
    EXPECT_EQ(waitpid(rival, NULL, 0), rival);
}

SCENARIO_LOOP(read_that_loses_its_byte_holds_up_nobody, STREAMS)
{
    shared = link_open(variant);
    race_a_process();
}

SCENARIO_LOOP(write_that_loses_its_room_holds_up_nobody, ENDING_STREAMS - PIPE)
{
    shared = link_open(PIPE + variant);
    for_room = true;
    fill(shared.out);
    race_a_process();
}

/* As a daemon does when it starts. */
SCENARIO(lost_race_survives_a_reset_of_every_signal)
{
    shared = link_open(FIFO);
    send_text(shared.out, "x");
    receive_text(shared.in, "x");
    for (int number = SIGRTMIN; number <= SIGRTMAX; number++)
        (void)signal(number, SIG_DFL);
    sigset_t all;
    sigfillset(&all);
    sigdelset(&all, SIGALRM);
    EXPECT_OK(pthread_sigmask(SIG_BLOCK, &all, NULL));
    race_a_process();
}
