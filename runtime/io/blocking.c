#include "io/blocking.h"

bool blocking_start(struct blocking *blocking, enum direction direction)
{
    struct fd_use *use = &blocking->use;
    if (is_nonblocking(use->fd, use->entry))
        return false;
    blocking->deadline = kind_is_socket(load_relaxed(&use->entry->facts.kind))
                             ? deadline_after(socket_timeout(use->fd, use->entry, direction))
                             : NEVER;
    return true;
}

long blocking_failure(const struct blocking *blocking, int error, bool cut_short)
{
    if (wait_timed_out(routine_peek(), error))
        return cut_short ? 0 : -EAGAIN;
    return blocking->deadline == NEVER ? result_of_wait(error) : -error;
}
