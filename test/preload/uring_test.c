/* io_uring_enter with its timeout in memory that is registered with the ring. */
#include "test/preload/support.h"

#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>

/* From Linux 6.13's <linux/io_uring.h>, with each struct as an array of 64-bit words. */
enum { SINGLE_ISSUER = 1 << 12, DEFER_TASKRUN = 1 << 13, DISABLED = 1 << 6 };
enum { REGISTER_ENABLE_RINGS = 12, REGISTER_MEM_REGION = 34, OF_USER = 1, FOR_WAITS = 1 };
enum { GETEVENTS = 1, EXT_ARG = 1 << 3, EXT_ARG_REG = 1 << 6, WAIT_SIZE = 64, HAS_TIMEOUT = 1 };
enum { PAGE = 4096, TIMEOUT_MS = 20 };

static int ring_with_region(uint64_t flags, void *memory)
{
    uint64_t parameters[15] = {0, flags | DISABLED};
    uint64_t region[8] = {(uintptr_t)memory, PAGE, OF_USER};
    uint64_t request[4] = {(uintptr_t)region, FOR_WAITS};
    int ring = (int)syscall(SYS_io_uring_setup, 1, parameters);
    skip_unless(ring >= 0 && !syscall(SYS_io_uring_register, ring, REGISTER_MEM_REGION, request, 1),
                "io_uring's registered waits");
    EXPECT(syscall(SYS_io_uring_register, ring, REGISTER_ENABLE_RINGS, NULL, 0) == 0);
    return ring;
}

THREAD(wait_at_offset)
{
    uint64_t *memory = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    uint64_t wait[] = {0, TIMEOUT_MS * 1000000L, (uint64_t)HAS_TIMEOUT << 32};
    memcpy((char *)memory + WAIT_SIZE, wait, sizeof wait);
    int ring = ring_with_region((uintptr_t)arg, memory);
    double began = seconds_on(CLOCK_MONOTONIC);
    EXPECT_ERROR(syscall(SYS_io_uring_enter, ring, 0, 1, GETEVENTS | EXT_ARG | EXT_ARG_REG,
                         (long)WAIT_SIZE, (long)WAIT_SIZE),
                 ETIME);
    EXPECT(seconds_on(CLOCK_MONOTONIC) - began >= TIMEOUT_MS / 1e3);
    return NULL;
}

TEST_LOOP(a_registered_wait_is_named_by_its_offset, 2)
{
    finish(start(wait_at_offset, (void *)(long)(_i ? SINGLE_ISSUER | DEFER_TASKRUN : 0)));
}
