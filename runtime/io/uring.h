/* This is an io_uring that one kernel thread opens, uses and closes. It holds no descriptor, and
 * the child of a fork inherits nothing of it. It needs Linux 6.7. */
#ifndef IO_URING_H
#define IO_URING_H

#include "base/sys.h"

/* So many requests may be in flight. */
enum { URING_CAPACITY = 4096 };

struct uring {
    unsigned index; /* The ring is registered with its thread under this number. */
    unsigned request_count, result_count;
    char *queues;
    size_t queues_size;
    struct uring_request *requests;
    struct io_uring_cqe *results;
    uint32_t *request_head, *request_tail, *result_head, *result_tail;
};

/* Returns whether the calling thread may use a ring. A seccomp filter may kill for a ring's calls,
 * and does not see its requests; nor does Valgrind. Under the threads library, a thread does not
 * keep to one kernel thread. */
bool uring_is_allowed(void);

/* Returns false if the kernel lacks something or refuses. */
bool uring_open(struct uring *ring);
void uring_close(struct uring *ring);

/* Opens a ring of a few requests in the caller's zeroed pages. The kernel works on them only within
 * uring_enter, and so never interrupts the thread. The ring lasts as long as the thread. In the
 * child of a fork, the pages are plain memory. */
enum { URING_PRIVATE_PAGES = 2 };
bool uring_open_private(struct uring *ring, char *pages);

/* Returns how many more requests can be added before the next uring_enter. */
unsigned uring_room(const struct uring *ring);
/* Adds a readv, writev, preadv, pwritev, fsync or fdatasync; or an accept4 that does not wait. */
void uring_add_call(struct uring *ring, const struct sys_call *call, void *tag);
/* Adds a cancel of the request that has `tag`. Its own tag is NULL. */
void uring_add_cancel(struct uring *ring, void *tag);
/* Adds a wait on a futex that is not private. Its tag is NULL. */
void uring_add_futex_wait(struct uring *ring, const uint32_t *word, uint32_t value);
/* Takes back the last request that the kernel has not seen. Returns false if there is none. */
bool uring_retract(struct uring *ring, void **tag);

/* Submits what was added, and runs no work that the kernel defers. */
void uring_submit(struct uring *ring);
/* Submits what was added, and waits up to `patience` nanoseconds for a result. Returns false if the
 * kernel refuses. */
bool uring_enter(struct uring *ring, int64_t patience);
/* Takes the next result, with no system call. Returns false if there is none. */
bool uring_take(struct uring *ring, void **tag, long *result);

#endif
