#include "io/ring_try.h"

#include "io/io.h"
#include "io/uring.h"

#include <fcntl.h>

/* Only the env's thread uses this. The ring's own pages follow the page that holds it. */
struct try_ring {
    struct uring uring;
    /* A request has been added, and its result not yet taken. If a try ends so, the ring is never
     * entered again, and the kernel therefore never carries that request out. */
    bool unanswered;
};

static size_t mapping_size(void)
{
    return (1 + URING_PRIVATE_PAGES) * sys_page_size();
}

/* Returns the request's result, or NO_RING if that has not come. */
static long answer_take(struct try_ring *ring)
{
    long answer = NO_RING;
    void *tag;
    for (long result; uring_take(&ring->uring, &tag, &result);) {
        if (tag) {
            answer = result;
            ring->unanswered = false;
        }
    }
    return answer;
}

/* Returns the result if the kernel has it at once, or else NO_RING. */
static long request_make(struct try_ring *ring, const struct sys_call *call)
{
    ring->unanswered = true;
    compiler_fence();
    uring_add_call(&ring->uring, call, ring);
    uring_submit(&ring->uring);
    return answer_take(ring);
}

/* A rival has got in since the poll. If the pipe's other end has been closed as well, the request
 * ends on a thread of the kernel's, which also takes its SIGPIPE. So the caller repeats a failure.
 */
static COLD long request_cancel(struct try_ring *ring)
{
    long result = NO_RING;
    for (bool entered = true; entered && result == NO_RING; result = answer_take(ring)) {
        if (uring_room(&ring->uring))
            uring_add_cancel(&ring->uring, ring);
        entered = uring_enter(&ring->uring, 0);
    }
    return result == -ECANCELED || result == -EINTR || result == -EPIPE ? -EAGAIN : result;
}

/* Some kernels hand a pipe that refuses RWF_NOWAIT to a thread of theirs. They do so as deferred
 * work, which this does not let run. After a vmsplice, any pipe refuses that flag. */
static bool tries_pipes_at_once(struct try_ring *ring)
{
    int ends[2];
    if (sys(pipe2, ends, O_CLOEXEC))
        return false;
    struct iovec byte = {"", 1};
    bool at_once = sys(vmsplice, ends[1], &byte, 1, 0) == 1 &&
                   sys(pwritev2, ends[1], &byte, 1, -1, 0, RWF_NOWAIT) == -EOPNOTSUPP &&
                   request_make(ring, &SYS_CALL(writev, ends[1], &byte, 1)) == 1;
    sys(close, ends[0]);
    sys(close, ends[1]);
    return at_once;
}

/* A ring serves one kernel thread, so the child of a fork and an env's next thread need a new one.
 */
static COLD void ring_renew(env_t *env)
{
    env->ring.thread_id = env->thread_id;
    env->ring.is_usable = false;
    if (!uring_is_allowed())
        return;
    if (env->ring_memory)
        sys_unmap(env->ring_memory, mapping_size());
    struct try_ring *ring = env->ring_memory = sys_map(mapping_size());
    env->ring.is_usable = ring &&
                          uring_open_private(&ring->uring, (char *)ring + sys_page_size()) &&
                          tries_pipes_at_once(ring);
}

/* Under a host, poll and the blocking call serve, since that call holds up nobody else. */
bool ring_may_try(void)
{
    const env_t *env = env_peek();
    return !calls_may_block() && (env->ring.is_usable || env->ring.thread_id != env->thread_id);
}

long ring_try(const struct sys_call *call)
{
    if (!ring_may_try())
        return NO_RING;
    env_t *env = env_peek();
    if (unlikely(env->ring.thread_id != env->thread_id))
        ring_renew(env);
    struct try_ring *ring = env->ring_memory;
    /* A signal handler may have jumped out of the last try. */
    if (env->ring.is_usable && unlikely(ring->unanswered))
        answer_take(ring);
    if (!env->ring.is_usable || ring->unanswered || !uring_is_allowed()) {
        env->ring.is_usable = false;
        return NO_RING;
    }
    long result = request_make(ring, call);
    return likely(result != NO_RING) ? result : request_cancel(ring);
}
