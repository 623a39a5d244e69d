/* A cancel that comes at any moment of a call. */
#include "test/preload/support.h"

#include <gnu/libc-version.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

enum { ROUNDS = 1500, MAX_BYTES = 8, MAX_DELAY = 4000 };

static int ends[2];
static atomic_int received;

THREAD(read_for_ever)
{
    for (char byte; read(ends[0], &byte, 1) == 1;)
        received++;
    return NULL;
}

/* Returns how many bytes a reader took and never heard of. A lost cancel hangs. */
static int race(void)
{
    unsigned seed = 1;
    int sent = 0, unread;
    EXPECT(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    for (int round = 0; round < ROUNDS; round++) {
        pthread_t reader = start(read_for_ever, NULL);
        if (rand_r(&seed) % 2)
            usleep(1);
        sent += (int)write(ends[1], (char[MAX_BYTES]){0}, rand_r(&seed) % MAX_BYTES);
        for (volatile int delay = rand_r(&seed) % MAX_DELAY; delay;)
            delay--;
        EXPECT(pthread_cancel(reader) == 0 && finish(reader) == PTHREAD_CANCELED);
    }
    EXPECT(ioctl(ends[0], FIONREAD, &unread) == 0);
    return sent - received - unread;
}

TEST(a_racing_cancel_is_never_lost)
{
    EXPECT(race() >= 0);
}

TEST(a_cancelled_read_took_nothing)
{
    skip_unless(strverscmp(gnu_get_libc_version(), "2.41") >= 0, "glibc 2.41");
    EXPECT(race() == 0);
}
