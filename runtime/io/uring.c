#include "io/uring.h"

#include "base/annotate.h"
#include "base/clock.h"
#include "base/linux.h"

#include <linux/io_uring.h>
#include <string.h>
#include <sys/mman.h>

enum { BATCH = 256, PRIVATE_BATCH = 4, MOST_WORKERS = 1024 };
#define REQUESTS_SIZE (BATCH * sizeof(struct uring_request))

bool uring_is_allowed(void)
{
    return !sys_detour && !annotate_under_valgrind() && !sys(prctl, PR_GET_SECCOMP);
}

static void *map_part(long fd, size_t size, long offset)
{
    long memory = sys(mmap, NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, offset);
    if (sys_failed(memory))
        return NULL;
    sys(madvise, memory, size, MADV_DONTFORK);
    return (void *)memory;
}

static void queues_locate(struct uring *ring, const struct io_uring_params *layout)
{
    ring->request_count = layout->sq_entries;
    ring->result_count = layout->cq_entries;
    ring->request_head = (uint32_t *)(ring->queues + layout->sq_off.head);
    ring->request_tail = (uint32_t *)(ring->queues + layout->sq_off.tail);
    ring->result_head = (uint32_t *)(ring->queues + layout->cq_off.head);
    ring->result_tail = (uint32_t *)(ring->queues + layout->cq_off.tail);
    ring->results = (struct io_uring_cqe *)(ring->queues + layout->cq_off.cqes);
}

static bool uring_map(struct uring *ring, long fd, const struct io_uring_params *layout)
{
    ring->queues_size = layout->cq_off.cqes + URING_CAPACITY * sizeof *ring->results;
    ring->queues = map_part(fd, ring->queues_size, IORING_OFF_SQ_RING);
    ring->requests = map_part(fd, REQUESTS_SIZE, IORING_OFF_SQES);
    if (!ring->queues || !ring->requests)
        return false;
    queues_locate(ring, layout);
    return true;
}

static bool can_wait_on_futex(struct uring *ring)
{
    static uint32_t zero;
    void *tag;
    long result;
    uring_add_futex_wait(ring, &zero, 1);
    return uring_enter(ring, SECOND) && uring_take(ring, &tag, &result) && result == -EAGAIN;
}

bool uring_open(struct uring *ring)
{
    *ring = (struct uring){0};
    struct io_uring_params layout = {.cq_entries = URING_CAPACITY,
                                     .flags = IORING_SETUP_CQSIZE | URING_SETUP_SUBMIT_ALL |
                                              URING_SETUP_COOP_TASKRUN | URING_SETUP_NO_SQARRAY};
    long fd = uring_is_allowed() ? sys(io_uring_setup, BATCH, &layout) : -EPERM;
    if (fd < 0)
        return false;
    struct uring_registration slot = {.index = UINT32_MAX, .fd = fd};
    /* The kernel's threads make the calls that must block. By default there are four to a CPU. */
    uint32_t workers[2] = {MOST_WORKERS, 0};
    bool usable = uring_map(ring, fd, &layout) &&
                  sys(io_uring_register, fd, URING_REGISTER_RING_FDS, &slot, 1) == 1 &&
                  !sys(io_uring_register, fd, URING_REGISTER_IOWQ_MAX_WORKERS, workers, 2);
    sys(close, fd);
    ring->index = slot.index;
    if (usable && can_wait_on_futex(ring))
        return true;
    uring_close(ring);
    return false;
}

bool uring_open_private(struct uring *ring, char *pages)
{
    *ring = (struct uring){.queues = pages, .requests = (void *)(pages + sys_page_size())};
    struct io_uring_params layout = {
        .flags = URING_SETUP_SUBMIT_ALL | URING_SETUP_SINGLE_ISSUER | URING_SETUP_DEFER_TASKRUN |
                 URING_SETUP_NO_MMAP | URING_SETUP_REGISTERED_FD_ONLY | URING_SETUP_NO_SQARRAY};
    /* Each struct of offsets ends with `user_addr`, which older headers call `resv2`. */
    memcpy((char *)(&layout.sq_off + 1) - sizeof(void *), &ring->requests, sizeof(void *));
    memcpy((char *)(&layout.cq_off + 1) - sizeof(void *), &ring->queues, sizeof(void *));
    long index = sys(io_uring_setup, PRIVATE_BATCH, &layout);
    ring->index = index;
    queues_locate(ring, &layout);
    return index >= 0;
}

/* The kernel frees the ring when its thread exits. */
void uring_close(struct uring *ring)
{
    if (ring->queues)
        sys_unmap(ring->queues, ring->queues_size);
    if (ring->requests)
        sys_unmap(ring->requests, REQUESTS_SIZE);
}

static unsigned unsubmitted(const struct uring *ring)
{
    return *ring->request_tail - load_acquire(ring->request_head);
}

unsigned uring_room(const struct uring *ring)
{
    return ring->request_count - unsubmitted(ring);
}

static struct uring_request *request_at(const struct uring *ring, uint32_t position)
{
    return &ring->requests[position & (ring->request_count - 1)];
}

/* The kernel reads the requests only within this thread's uring_enter. */
static struct uring_request *request_add(struct uring *ring, uint8_t opcode, int fd, void *tag)
{
    struct uring_request *request = request_at(ring, (*ring->request_tail)++);
    *request = (struct uring_request){.opcode = opcode, .fd = fd, .tag = (uintptr_t)tag};
    return request;
}

void uring_add_call(struct uring *ring, const struct sys_call *call, void *tag)
{
    struct uring_request *request = request_add(ring, IORING_OP_FSYNC, (int)call->arg[0], tag);
    if (call->number == SYS_fdatasync) {
        request->operation_flags = IORING_FSYNC_DATASYNC;
    } else if (call->number == SYS_accept4) {
        request->opcode = IORING_OP_ACCEPT;
        request->priority = URING_ACCEPT_DONTWAIT;
        request->address = call->arg[1];
        request->offset = call->arg[2];
        request->operation_flags = call->arg[3];
    } else if (call->number != SYS_fsync) {
        bool reads = call->number == SYS_preadv || call->number == SYS_readv;
        bool has_offset = call->number == SYS_preadv || call->number == SYS_pwritev;
        request->opcode = reads ? IORING_OP_READV : IORING_OP_WRITEV;
        request->address = call->arg[1];
        request->length = call->arg[2];
        request->offset = has_offset ? call->arg[3] : -1;
    }
}

void uring_add_cancel(struct uring *ring, void *tag)
{
    request_add(ring, IORING_OP_ASYNC_CANCEL, -1, NULL)->address = (uintptr_t)tag;
}

void uring_add_futex_wait(struct uring *ring, const uint32_t *word, uint32_t value)
{
    enum { FUTEX_OF_32_BITS = 2 };
    struct uring_request *request = request_add(ring, URING_OP_FUTEX_WAIT, FUTEX_OF_32_BITS, NULL);
    request->address = (uintptr_t)word;
    request->offset = value;
    request->mask = FUTEX_BITSET_MATCH_ANY;
}

bool uring_retract(struct uring *ring, void **tag)
{
    if (!unsubmitted(ring))
        return false;
    *tag = (void *)(uintptr_t)request_at(ring, --*ring->request_tail)->tag;
    return true;
}

void uring_submit(struct uring *ring)
{
    sys(io_uring_enter, ring->index, unsubmitted(ring), 0, URING_REGISTERED_RING);
}

bool uring_enter(struct uring *ring, int64_t patience)
{
    struct timespec timeout = timespec_from_ns(patience);
    struct uring_wait_arg wait = {.ts = (uintptr_t)&timeout};
    long result = sys(io_uring_enter, ring->index, unsubmitted(ring), patience > 0,
                      URING_GETEVENTS | URING_EXT_ARG | URING_REGISTERED_RING, &wait, sizeof wait);
    return result >= 0 || result == -ETIME || result == -EINTR;
}

bool uring_take(struct uring *ring, void **tag, long *result)
{
    uint32_t head = *ring->result_head;
    if (head == load_acquire(ring->result_tail))
        return false;
    const struct io_uring_cqe *entry = &ring->results[head & (ring->result_count - 1)];
    *tag = (void *)(uintptr_t)entry->user_data;
    *result = entry->res;
    store_release(ring->result_head, head + 1);
    return true;
}
