/* A call goes on undisturbed, and can be cancelled, while another thread changes its thread's
 * affinity, or installs a seccomp filter. */
#include "test/preload/deny.h"
#include "test/preload/support.h"

#include <linux/futex.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/uio.h>

static void pin(const pthread_t *threads, int count)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    for (int i = 0; i < count; i++)
        EXPECT(!pthread_setaffinity_np(threads[i], sizeof one, &one));
}

static void disturb(int way, const pthread_t *threads, int count)
{
    if (way != 1)
        pin(threads, count);
    if (way)
        EXPECT(!give_up_new_privileges() &&
               !deny_call(SYS_reboot, EPERM, SECCOMP_FILTER_FLAG_TSYNC));
}

enum { DISTURBANCES = 3, WAITS = 5, WAIT_MS = 700, DISTURB_AFTER_MS = 600 };
static atomic_int begun;
static double ended_at[WAITS];

THREAD(wait_for_a_while)
{
    const struct timespec time = {0, WAIT_MS * 1000000L};
    const sigset_t none_sent = set_of(SIGUSR1);
    int epoll = epoll_create1(0);
    double began_at = seconds_on(CLOCK_MONOTONIC);
    begun++;
    switch ((long)arg) {
    case 0:
        EXPECT(!nanosleep(&time, NULL));
        break;
    case 1:
        EXPECT(!poll(NULL, 0, WAIT_MS));
        break;
    case 2:
        EXPECT(!epoll_wait(epoll, &(struct epoll_event){0}, 1, WAIT_MS));
        break;
    case 3:
        EXPECT_ERROR(sigtimedwait(&none_sent, NULL, &time), EAGAIN);
        break;
    default:
        EXPECT_ERROR(syscall(SYS_futex, &(int){0}, FUTEX_WAIT_PRIVATE, 0, &time), ETIMEDOUT);
    }
    ended_at[(long)arg] = seconds_on(CLOCK_MONOTONIC);
    EXPECT(ended_at[(long)arg] >= began_at + WAIT_MS / 1e3);
    return NULL;
}

TEST_LOOP(a_disturbed_wait_keeps_its_deadline, DISTURBANCES)
{
    pthread_t threads[WAITS];
    for (long i = 0; i < WAITS; i++)
        threads[i] = start(wait_for_a_while, (void *)i);
    AWAIT(begun == WAITS);
    sleep_ms(DISTURB_AFTER_MS);
    double disturbed_at = seconds_on(CLOCK_MONOTONIC);
    disturb(_i, threads, WAITS);
    for (int i = 0; i < WAITS; i++) {
        finish(threads[i]);
        EXPECT(ended_at[i] < disturbed_at + WAIT_MS / 1e3);
    }
}

enum { SENDS = 4, SIZE = 1 << 20 };
static unsigned char sent[SIZE];
static int ends[SENDS + 1][2];

THREAD(send_all)
{
    int fd = ends[(long)arg][1];
    struct iovec parts[] = {{sent, 10}, {sent + 10, SIZE - 30}, {sent + SIZE - 20, 20}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = COUNT(parts)};
    long way = (long)arg;
    EXPECT((way == 0   ? write(fd, sent, SIZE)
            : way == 1 ? send(fd, sent, SIZE, MSG_NOSIGNAL)
            : way == 2 ? writev(fd, parts, COUNT(parts))
                       : sendmsg(fd, &message, 0)) == SIZE);
    return NULL;
}

THREAD(receive_all)
{
    unsigned char *received = malloc(SIZE);
    EXPECT(recv(ends[(long)arg][0], received, SIZE, MSG_WAITALL) == SIZE);
    EXPECT(memcmp(received, sent, SIZE) == 0);
    free(received);
    return NULL;
}

TEST_LOOP(a_disturbed_transfer_moves_all_its_bytes, DISTURBANCES)
{
    for (int i = 0; i < SIZE; i++)
        sent[i] = i % 251;
    pthread_t threads[SENDS + 1];
    for (long i = 0; i <= SENDS; i++) {
        EXPECT(!socketpair(AF_UNIX, SOCK_STREAM, 0, ends[i]));
        threads[i] = start(i < SENDS ? send_all : receive_all, (void *)i);
    }
    EXPECT(write(ends[SENDS][1], sent, 1) == 1);
    sleep_ms(SETTLE_MS);
    disturb(_i, threads, SENDS + 1);
    sleep_ms(SETTLE_MS);
    EXPECT(write(ends[SENDS][1], sent + 1, SIZE - 1) == SIZE - 1);
    for (long i = 0; i < SENDS; i++)
        receive_all((void *)i);
    for (int i = 0; i <= SENDS; i++)
        finish(threads[i]);
}

THREAD(wait_for_a_cancel)
{
    int silent[2];
    EXPECT(!pipe(silent));
    begun++;
    if ((long)arg % 4 == 0)
        pause();
    else if ((long)arg % 4 == 1)
        sleep(100);
    else if ((long)arg % 4 == 2)
        EXPECT(read(silent[0], &(char){0}, 1) == 1);
    else
        EXPECT(write(silent[1], sent, SIZE) < SIZE);
    pthread_testcancel();
    return NULL;
}

TEST(a_cancel_right_after_a_sandbox_finds_every_waiting_thread)
{
    pthread_t threads[30];
    for (long i = 0; i < COUNT(threads); i++)
        threads[i] = start(wait_for_a_cancel, (void *)i);
    /* The first cancel loads the unwinder, which takes long. */
    EXPECT(!pthread_cancel(threads[0]) && finish(threads[0]) == PTHREAD_CANCELED);
    AWAIT(begun == COUNT(threads));
    sleep_ms(20);
    disturb(1, threads, 0);
    for (int i = 1; i < COUNT(threads); i++)
        EXPECT(!pthread_cancel(threads[i]));
    for (int i = 1; i < COUNT(threads); i++)
        EXPECT(finish(threads[i]) == PTHREAD_CANCELED);
}
