/* Calls that lose data or room to a rival, just after it was there. */
#include "test/differential/scenario.h"

#include <limits.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/wait.h>

enum { MOST_RACES = 4000, MOST_LOSSES = 100 };

static link_t shared;
static bool for_room, for_connection; /* For a connection, `shared.in` is a listener. */
static struct {
    int begun, lost, over;
} *races; /* shared with the rival */

/* A byte to read, a page to write, or a connection to accept. */
static bool prize_try(bool writing)
{
    if (for_connection)
        return !close(writing ? connected_socket(shared.in) : accept(shared.in, NULL, NULL));
    char buffer[PIPE_BUF] = {0};
    size_t size = for_room ? sizeof buffer : 1;
    return (writing ? write(shared.out, buffer, size) : read(shared.in, buffer, size)) > 0;
}

static void prize_move(bool writing)
{
    EXPECT(prize_try(writing));
}

/* Takes at most one prize a race, and ends by itself if the test does not end it. */
static void snatch(int seconds)
{
    EXPECT(signal(SIGALRM, SIG_DFL) != SIG_ERR);
    alarm(seconds);
    struct pollfd prize = {for_room ? shared.out : shared.in, for_room ? POLLOUT : POLLIN, 0};
    /* Asleep in a call it would be too slow, so where it can it has an open file that never waits.
     */
    if (fcntl(prize.fd, F_GETPIPE_SZ) > 0)
        MUST(dup2(reopen(prize.fd, O_RDWR | O_NONBLOCK), prize.fd));
    for (int won = 0;;) {
        int begun = count_add(&races->begun, 0);
        if (begun == won || poll(&prize, 1, 0) <= 0)
            continue;
        for (int handicap = begun % 40; handicap; handicap--)
            getppid();
        if (prize_try(for_room)) {
            won = count_add(&races->begun, 0);
            count_add(&races->lost, 1);
        }
    }
}

/* Actor 0 races for prizes that it has put up. When it loses, only actor 1 can give it another. */
static void race(int number)
{
    for (int given = 0; !count_add(&races->over, 0);) {
        if (!number) {
            count_add(&races->begun, 1);
            prize_move(!for_room);
            prize_move(for_room);
            count_add(&races->over,
                      races->begun == MOST_RACES || count_add(&races->lost, 0) >= MOST_LOSSES);
        } else if (given < count_add(&races->lost, 0)) {
            prize_move(!for_room);
            given++;
        } else {
            usleep(100);
        }
    }
}

static void race_a_process(void)
{
    races = mmap(NULL, sizeof *races, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    EXPECT(races != MAP_FAILED);
    pid_t rival = child_start(snatch, 30);
    /* Until it has won once, it may not even have started. */
    count_add(&races->begun, 1);
    prize_move(!for_room);
    await_count(&races->lost, 1);
    count_add(&races->lost, -1);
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

SCENARIO(accept_that_loses_its_connection_holds_up_nobody)
{
    shared.in = listening_socket(AF_UNIX, 8);
    for_connection = true;
    race_a_process();
}

/* As a daemon does that takes its signals from a signalfd. */
SCENARIO(lost_race_leaves_the_programs_signals_alone)
{
    shared = link_open(FIFO);
    for (int number = SIGRTMIN; number <= SIGRTMAX - 4 * is_emulated(); number++) {
        block_signal(number);
        EXPECT_OK(pthread_sigqueue(pthread_self(), number, (union sigval){0}));
    }
    race_a_process();
    for (int number = SIGRTMIN; number <= SIGRTMAX - 4 * is_emulated(); number++) {
        sigset_t set = block_signal(number);
        EXPECT_EQ(sigtimedwait(&set, NULL, &(struct timespec){0}), number);
    }
}

static void dawdle(int number)
{
    (void)number;
    EXPECT_OK(poll(NULL, 0, 1));
}

SCENARIO(lost_race_is_broken_off_among_slow_handlers)
{
    shared = link_open(FIFO);
    struct sigaction action = {.sa_handler = dawdle, .sa_flags = SA_RESTART};
    sigfillset(&action.sa_mask);
    EXPECT_OK(sigaction(SIGVTALRM, &action, NULL));
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGVTALRM};
    EXPECT_OK(timer_create(CLOCK_MONOTONIC, &event, &timer));
    EXPECT_OK(timer_settime(timer, 0, &(struct itimerspec){{0, 3000000}, {0, 3000000}}, NULL));
    race_a_process();
    EXPECT_OK(timer_delete(timer));
}

static void stay_idle(int fd)
{
    receive_text(fd, "x");
}

/* libc tells its other threads by the signal that also breaks calls off. */
SCENARIO(change_of_ids_reaches_every_thread_after_a_race)
{
    link_t release = link_open(UNIX_STREAM);
    shared = link_open(FIFO);
    pthread_t thread = thread_start(stay_idle, release.in);
    race_a_process();
    EXPECT_OK(setgid(getgid()));
    send_text(release.out, "x");
    thread_join(thread);
}

static void read_from_the_background(int handled)
{
    char line[2];
    EXPECT_OK(setpgid(0, 0));
    if (handled)
        count_signal(SIGTTIN);
    else
        EXPECT(signal(SIGTTIN, SIG_DFL) != SIG_ERR);
    EXPECT_FAILS(read(shared.in, line, sizeof line), EINTR);
    EXPECT_EQ(signals_handled, 1);
}

static void lead_a_session(int handled)
{
    MUST(setsid());
    EXPECT_OK(ioctl(shared.in, TIOCSCTTY, 0));
    send_text(shared.out, "x\n");
    pid_t job = child_start(read_from_the_background, handled);
    int status;
    EXPECT_EQ(waitpid(job, &status, WUNTRACED), job);
    if (WIFSTOPPED(status))
        EXPECT_OK(kill(job, SIGKILL));
    EXPECT(handled ? !status : WIFSTOPPED(status) && WSTOPSIG(status) == SIGTTIN);
}

SCENARIO_LOOP(terminal_read_from_the_background_raises_sigttin, 2)
{
    shared = link_open(PTY_INPUT);
    child_join(child_start(lead_a_session, variant));
}
