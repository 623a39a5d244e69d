/* What many waiters cost, in switches and descriptors. */
#include "test/hooks/hooks.h"

#include <poll.h>
#include <sys/mman.h>
#include <sys/resource.h>

enum { CROWD = 200 };
static actor_t crowd[CROWD];
static int receiver, served;
static link_t shared;

static void crowd_start(void (*fn)(int), int number)
{
    for (int i = 0; i < CROWD; i++)
        crowd[i] = actor_start(fn, number);
    await_parked(crowd[CROWD - 1]);
}

static void crowd_join(void)
{
    for (int i = 0; i < CROWD; i++)
        actor_join(crowd[i]);
}

static uint64_t crowd_switches(void)
{
    uint64_t sum = 0;
    for (int i = 0; i < CROWD; i++) {
        co_info_t info;
        EXPECT_OK(co_task_info(crowd[i], &info));
        sum += info.switches;
    }
    return sum;
}

static long reach(int fd, int type, int flags)
{
    address_t to = address_of(receiver);
    return type == SOCK_STREAM ? connect_to(fd, receiver)
                               : sendto(fd, "x", 1, flags, (void *)&to.storage, to.length);
}

static void reach_receiver(int type)
{
    int fd = MUST(socket(AF_UNIX, type, 0));
    MUST(reach(fd, type, 0));
    close_now(fd);
    served++;
}

static void fill_receiver(int type)
{
    receiver = type == SOCK_STREAM ? full_listener(AF_UNIX) : bound_socket(AF_UNIX, type);
    /* A sender's own buffer may fill first, so the last one must have sent nothing. */
    for (int sent = type == SOCK_DGRAM; sent;) {
        int fd = MUST(socket(AF_UNIX, type, 0));
        for (sent = 0; reach(fd, type, MSG_DONTWAIT) > 0;)
            sent++;
    }
}

static void receive_one(int type)
{
    if (type == SOCK_STREAM)
        close_now(MUST(accept(receiver, NULL, NULL)));
    else
        receive_text(receiver, "x");
}

SCENARIO_LOOP(one_waiter_tries_for_all_at_a_full_unix_address, 2)
{
    int type = variant ? SOCK_DGRAM : SOCK_STREAM;
    fill_receiver(type);
    crowd_start(reach_receiver, type);
    usleep(100000);
    EXPECT_LT(crowd_switches(), 8 * CROWD);
    for (int i = 0; i < CROWD; i++)
        receive_one(type);
    crowd_join();
    EXPECT_EQ(served, CROWD);
}

static void connect_until(int fd)
{
    EXPECT_EQ(connect_to(fd, receiver), -1);
    EXPECT(errno == ECANCELED || errno == EBADF);
}

SCENARIO(waiters_at_a_full_unix_address_can_leave_in_any_order)
{
    fill_receiver(SOCK_STREAM);
    int fds[] = {MUST(socket(AF_UNIX, SOCK_STREAM, 0)), MUST(socket(AF_UNIX, SOCK_STREAM, 0))};
    actor_t leader = actor_start(connect_until, fds[0]);
    actor_t follower = actor_start(connect_until, fds[1]);
    actor_t last = actor_start(reach_receiver, SOCK_STREAM);
    await_parked(last);
    close_now(fds[1]);
    actor_join(follower);
    EXPECT_OK(co_cancel(leader));
    actor_join(leader);
    receive_one(SOCK_STREAM);
    actor_join(last);
}

static void take_byte(int unused)
{
    (void)unused;
    receive_text(shared.in, "x");
}

static void *take_byte_on_worker(void *unused)
{
    count_add(&served, 1);
    take_byte(0);
    return unused;
}

SCENARIO(each_loop_serves_its_own_readers_of_one_pipe)
{
    static co_task_t others[CROWD];
    co_workers_t *workers;
    shared = link_open(PIPE);
    EXPECT_OK(co_workers_create(&workers, 2));
    for (int i = 0; i < CROWD; i++) {
        stCoRoutineAttr_t attr = {.flags = CO_PINNED, .worker = i % 2};
        EXPECT_OK(co_workers_spawn(workers, &others[i], &attr, take_byte_on_worker, NULL));
    }
    await_count(&served, CROWD);
    crowd_start(take_byte, 0);
    for (int i = 0; i < CROWD; i++)
        send_text(shared.out, "xx");
    crowd_join();
    for (int i = 0; i < CROWD; i++)
        EXPECT_OK(co_join(others[i], NULL));
    EXPECT_OK(co_workers_destroy(workers));
}

static link_t release;
static char *foreign_frame;

static void *read_for_ever(void *unused)
{
    foreign_frame = __builtin_frame_address(0);
    co_enable_hook_sys();
    take_byte(0);
    return unused;
}

static void hold_a_parked_reader(int unused)
{
    (void)unused;
    stCoRoutine_t *co;
    EXPECT_OK(co_create(&co, NULL, read_for_ever, NULL));
    co_resume(co);
    count_add(&served, 1);
    receive_text(release.in, "x");
    co_release(co);
}

/* A reader's place in the queue is at the top of its stack, just above its first frame. */
static void protect_foreign_reader(int protection)
{
    char *page = (char *)((uintptr_t)foreign_frame & -(uintptr_t)getpagesize());
    EXPECT_OK(mprotect(page, foreign_frame + 256 - page, protection));
}

SCENARIO(an_event_does_not_walk_past_the_readers_of_another_loop)
{
    shared = link_open(PIPE);
    release = link_open(PIPE);
    pthread_t thread = thread_start(hold_a_parked_reader, 0);
    await_count(&served, 1);
    protect_foreign_reader(PROT_NONE);
    cue_write(shared.out, "x");
    EXPECT_EQ(PARKS(read(shared.in, &(char){0}, 1)), 1);
    protect_foreign_reader(PROT_READ | PROT_WRITE);
    send_text(release.out, "x");
    thread_join(thread);
}

static int open_descriptors(void)
{
    int count = 0;
    for (int fd = 0; fd < 2048; fd++)
        count += poll(&(struct pollfd){fd, 0, 0}, 1, 0) == 0;
    return count;
}

static void poll_with_a_mask(int unused)
{
    (void)unused;
    sigset_t none;
    sigemptyset(&none);
    EXPECT_EQ(ppoll(&(struct pollfd){shared.in, POLLIN, 0}, 1, NULL, &none), 1);
}

SCENARIO(masked_waits_share_the_loops_descriptors)
{
    shared = link_open(PIPE);
    block_signal(SIGUSR1);
    int before = open_descriptors();
    crowd_start(poll_with_a_mask, 0);
    EXPECT_LT(open_descriptors() - before, 5);
    send_text(shared.out, "x");
    crowd_join();
}

static void echo(int fd)
{
    for (char byte; read(fd, &byte, 1) == 1;)
        send_text(fd, "x");
}

/* Waiters that had only their timers to wake them would leave the loop asleep in each round. */
SCENARIO(round_trip_needs_no_timer_when_no_descriptor_is_left)
{
    int pair[2];
    EXPECT_OK(socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
    struct rlimit limit;
    EXPECT_OK(getrlimit(RLIMIT_NOFILE, &limit));
    EXPECT_OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){pair[1] + 1, limit.rlim_max}));
    actor_t server = actor_start(echo, pair[1]);
    struct rusage before, after;
    EXPECT_OK(getrusage(RUSAGE_THREAD, &before));
    for (int i = 0; i < CROWD; i++) {
        send_text(pair[0], "x");
        receive_text(pair[0], "x");
    }
    EXPECT_OK(getrusage(RUSAGE_THREAD, &after));
    EXPECT_OK(setrlimit(RLIMIT_NOFILE, &limit));
    EXPECT_LT(after.ru_nvcsw - before.ru_nvcsw, CROWD / 4);
    close_now(pair[0]);
    actor_join(server);
}
